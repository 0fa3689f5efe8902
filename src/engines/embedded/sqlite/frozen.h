/* A closed store that this process may not write to, such as a backup on a read-only or full disk.
 *
 * To read a file in WAL mode SQLite makes two more beside it. In a read-only folder it cannot, and
 * beside a read-only file they would stay behind, read-only or another user's, and lock the owner
 * out. So such a store is read as an immutable file, for as long as it proves to be one. */
#ifndef TALLY_ENGINES_EMBEDDED_SQLITE_FROZEN_H
#define TALLY_ENGINES_EMBEDDED_SQLITE_FROZEN_H

#include <limits.h>

#include "base/buffer.h"
#include "base/call.h"

struct frozen {
    char path[PATH_MAX];
    int64_t changed_ns;
};

/* Fills in `frozen`. False if the store cannot be read so, since its -wal file may hold commits. */
bool frozen_start(struct frozen *frozen, const char *path);

/* The same, if the store is closed and its permissions call for it: then says which, else NULL. */
const char *frozen_detect(struct frozen *frozen, const char *path);

/* Adds the URI by which SQLite opens it. */
void frozen_put_uri(const struct frozen *frozen, struct buffer *uri);

/* TALLY_IO if anybody has written to it since. */
tally_status frozen_confirm(const struct frozen *frozen, struct call *call);

#endif
