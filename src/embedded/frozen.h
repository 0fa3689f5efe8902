/* A closed store that this process may not write to, such as a backup on a read-only disk.
 *
 * To read a file in WAL mode SQLite makes two more beside it. In a read-only folder it cannot, and
 * elsewhere they would stay behind, read-only or another user's, and lock the owner out. So such a
 * store is read as an immutable file, for as long as it proves to be one. */
#ifndef TALLY_EMBEDDED_FROZEN_H
#define TALLY_EMBEDDED_FROZEN_H

#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/call.h"

struct frozen {
    char path[PATH_MAX];
    struct stat seen;
};

/* Whether the store at `path` is one, in which case `frozen` is filled in. */
bool frozen_detect(struct frozen *frozen, const char *path);

/* Adds the URI by which SQLite opens it. */
void frozen_put_uri(const struct frozen *frozen, struct buffer *uri);

/* TALLY_IO if anybody has opened it for writing since. */
tally_status frozen_confirm(const struct frozen *frozen, struct call *call);

#endif
