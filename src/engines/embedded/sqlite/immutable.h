/* A closed store that this process may not write to, such as a backup on a read-only or full disk.
 *
 * To read a file in WAL mode SQLite makes two more beside it. In a read-only folder it cannot, and
 * beside a read-only file they would stay behind, read-only or another user's, and lock the owner
 * out. So such a store is read as an immutable file, for as long as it proves to be one. */
#ifndef TALLY_ENGINES_EMBEDDED_SQLITE_IMMUTABLE_H
#define TALLY_ENGINES_EMBEDDED_SQLITE_IMMUTABLE_H

#include <limits.h>

#include "base/buffer.h"
#include "base/call.h"

struct immutable {
    char path[PATH_MAX];
    int64_t changed_ns;
};

/* Fills in `immutable`. False if the store cannot be read so, since its -wal file may hold commits.
 */
bool immutable_start(struct immutable *immutable, const char *path);

/* The same, if the store is closed and its permissions call for it: then says which, else NULL. */
const char *immutable_detect(struct immutable *immutable, const char *path);

/* Adds the URI by which SQLite opens it. */
void immutable_put_uri(const struct immutable *immutable, struct buffer *uri);

/* TALLY_IO if anybody has written to it since. */
tally_status immutable_confirm(const struct immutable *immutable, struct call *call);

#endif
