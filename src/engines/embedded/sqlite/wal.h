/* Care of SQLite's write-ahead log: syncing what a recovery found in it, keeping it short, and
 * noticing when another process writes to it. */
#ifndef TALLY_ENGINES_EMBEDDED_SQLITE_WAL_H
#define TALLY_ENGINES_EMBEDDED_SQLITE_WAL_H

#include "engines/embedded/sqlite/database.h"

/* Starts zeroed, with its location set. */
struct wal {
    const struct location *location; /* NULL in memory, and for a frozen store */

    /* The writer's. */
    struct database checkpointer;
    int frames_left; /* at the last checkpoint, until the log starts over */

    /* The watcher's. */
    int notifier;
    bool has_notifier;
};

/* A process killed in mid-commit can leave a whole transaction that was never synced. The VFS syncs
 * it for the first opener; this does for one whose predecessor left while it was opening. */
tally_status wal_sync(struct database *db);

/* Copies the log into the main file if it has grown long. Call it between `writer`'s transactions.
 * A failure loses nothing, and the next call tries again. */
void wal_checkpoint_if_due(struct wal *wal, struct database *writer);

/* The engine's await_notification. */
bool wal_await_write(struct wal *wal, int64_t until_us, struct call *call);

void wal_close(struct wal *wal);

#endif
