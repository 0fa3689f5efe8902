/* Lets the child of a fork open a store that its parent has open. */
#ifndef TALLY_EMBEDDED_FORK_H
#define TALLY_EMBEDDED_FORK_H

#include <sqlite3.h>

/* sqlite3_open_v2, for a connection that shares nothing with those of an ancestor process. */
int fork_safe_open(const char *path, sqlite3 **handle, int flags, const char *vfs);

#endif
