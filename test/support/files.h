/* The files of an embedded store, handled from outside while it is closed. */
#ifndef TALLY_TEST_SUPPORT_FILES_H
#define TALLY_TEST_SUPPORT_FILES_H

#include <sqlite3.h>

#include "base/buffer.h"
#include "support/test.h"

#define WAL_HEADER_BYTES 32
#define FRAME_BYTES (24 + 4096)

/* Those that hold data. */
#define STORE_FILES 3
extern const char *const store_suffixes[STORE_FILES];

/* A missing file is empty. */
void file_load(const char *path, const char *suffix, struct buffer *contents);
void file_save(const char *path, const char *suffix, struct slice contents);

/* The size of the -wal without the zeros that it has grown by. */
size_t store_wal_bytes(const char *path);

void store_remove(const char *path);
void store_copy(const char *from, const char *to);

/* Runs SQL on the file, as `sqlite3` would, and gives the number in its last row, or 0. The store
 * may be open for this one. */
int64_t store_sql(const char *path, const char *sql);

/* Runs SQL on a connection that keeps its locks until sqlite3_close. SQLite keeps connections apart
 * within a process as it does between processes. */
sqlite3 *store_hold(const char *path, const char *sql);

#endif
