/* Care of SQLite's -wal file: syncing what a recovery found in it, keeping it short, and
 * noticing when another process writes to it. */
#ifndef TALLY_ENGINES_EMBEDDED_SQLITE_WAL_H
#define TALLY_ENGINES_EMBEDDED_SQLITE_WAL_H

#include "engines/embedded/sqlite/database.h"

/* Starts zeroed, with its location set. */
struct wal {
    const struct location *location; /* NULL in memory, and for an immutable store */

    /* The writer's. */
    struct database checkpointer;
    int frames_at_checkpoint; /* 0 once the -wal has started over */

    /* The watcher's. */
    int notifier;
    bool has_notifier;
    int64_t notified_us;
};

/* A process killed in mid-commit can leave a whole transaction that was never synced. The VFS syncs
 * it for the first opener; this does for one whose predecessor left while it was opening. */
tally_status wal_sync(struct database *db);

/* Checkpoints the -wal, which copies it into the main file, if it has grown long. Call it between
 * `writer`'s transactions. A failure loses nothing, and the next call tries again. */
void wal_checkpoint_if_due(struct wal *wal, struct database *writer);

/* Checkpoints all of the -wal and cuts it to nothing, unless others are in the way for more than a
 * moment. Call it between `writer`'s transactions. */
tally_status wal_try_to_empty(struct wal *wal, struct database *writer, bool *emptied);

/* The engine's await_notification. */
bool wal_await_write(struct wal *wal, int64_t until_us, struct call *call);

void wal_close(struct wal *wal);

#endif
