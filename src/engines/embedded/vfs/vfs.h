/* Our SQLite VFS. It stands over the system's, which does the reading, writing and syncing, and
 * guards a store's three files against what can be done to them from outside.
 *
 *     methods.c     SQLite's methods, and what they are routed to
 *     lock.c        locks on the main file; all who hold one share the same -wal and -shm
 *     shm.c         the -shm file and its locks
 *     frames.h      the format of the -wal
 *     stamp.c       the stamp, by which the main file names the -wal that it needs
 *     commit.c      what a commit and a checkpoint of the -wal do to the stamp
 *     recover.c     the first opener's verification of the -wal, and accepting a loss
 *     confirm.c     whether an open store's files are still in place
 *     descriptor.c  the descriptors that hold locks and mappings
 *     fork.c        what a forked child must not keep
 *     wipe.c        the unallocated space of pages
 *     readahead.c   larger reads for a replay
 *     pages.c       reading a page without SQLite
 *
 * Locks are at SQLite's own offsets, so any other SQLite program can have the store open too. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_VFS_H
#define TALLY_ENGINES_EMBEDDED_VFS_VFS_H

#include <sqlite3.h>

#include "base/call.h"
#include "platform/files.h"

/* The result code of a failure that vfs_explain describes. */
#define VFS_REFUSED SQLITE_IOERR_VNODE

/* The result code of a write that failed, and whose commit a recovery may yet find. */
#define VFS_WRITE_UNKNOWN SQLITE_IOERR_FSYNC

/* A -wal file of this many frames is due for a checkpoint. */
#define VFS_CHECKPOINT_FRAMES 2000

/* A connection's main file. */
struct vfs_file;

/* The name to open databases with. The VFS stands on what was SQLite's default at the first call.
 * NULL if SQLite could not start. */
const char *vfs_name(void);

/* NULL for a database in memory. */
struct vfs_file *vfs_file_of(sqlite3 *handle);

struct file_id vfs_id(const struct vfs_file *file);

/* Turn it on for the length of a transaction that only reads. While that lasts, no page that it
 * takes from the main file can change; the others that are read ahead may. `file` may be NULL. */
void vfs_read_ahead(struct vfs_file *file, bool enabled);

/* While it is on, a checkpoint that lacks the write lock copies nothing. */
void vfs_backfill_needs_write_lock(struct vfs_file *file, bool enabled);

/* Call it before the first statement. See tally_open_options. */
void vfs_accept_loss(struct vfs_file *file);

/* Verifies the -wal of a store that nobody else has open. Taking the first lock does this, so call
 * it only for an immutable file, on which SQLite takes none. */
int vfs_recover(struct vfs_file *file);

/* Gives the status and message of the last VFS_REFUSED, or of an SQLITE_BUSY that has a cause other
 * than a writer. TALLY_OK if there is none. */
tally_status vfs_explain(const struct vfs_file *file, struct call *call);

/* The errno with which the -wal or -shm file could not be made or written, or 0. */
int vfs_side_file_error(const struct vfs_file *file);

/* VFS_REFUSED if one of the store's files was moved, deleted, replaced or overwritten. It costs
 * three stats and a small read or two. */
int vfs_confirm(struct vfs_file *file);

/* After vfs_confirm has refused: whether the open files still belong together, and the -wal has
 * commits that a checkpoint would save in the main file. */
bool vfs_needs_rescue(struct vfs_file *file);

/* Whether the writing transaction must change page 1, if it changes anything. It rests on what
 * vfs_confirm saw under the write lock. */
bool vfs_needs_page_one(const struct vfs_file *file);

#endif
