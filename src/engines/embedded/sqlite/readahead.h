/* A layer over SQLite's files that turns a row of reads of neighbouring pages into one. SQLite asks
 * the kernel for every page by itself, which is most of what a replay would cost. */
#ifndef TALLY_ENGINES_EMBEDDED_SQLITE_READAHEAD_H
#define TALLY_ENGINES_EMBEDDED_SQLITE_READAHEAD_H

#include <sqlite3.h>

/* The name of the VFS to open databases with. It stands on that of vfs.h. NULL if SQLite could
 * not start. */
const char *readahead_vfs(void);

/* Call these at the start and the end of a transaction that only reads. While that lasts, no page
 * that it takes from the main file can change; the other pages in the buffer may. */
void readahead_start(sqlite3 *handle);
void readahead_stop(sqlite3 *handle);

#endif
