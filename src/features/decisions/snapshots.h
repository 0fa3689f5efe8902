/* Finding and storing snapshots. fold.c decides whether one may be used. */
#ifndef TALLY_FEATURES_DECISIONS_SNAPSHOTS_H
#define TALLY_FEATURES_DECISIONS_SNAPSHOTS_H

#include "core/store.h"

/* `query` is prepared, and the order of its items does not count. False when memory runs out. */
bool snapshot_identify(const char *name, const tally_query *query, struct snapshot_id *id);

/* Gives the handle's snapshot, the store's, or none. It fails only by being cancelled. */
tally_status snapshot_find(tally_store *store, const struct snapshot_id *id,
                           struct snapshot *snapshot, struct call *call);

/* Stores it if that saves the next process enough reading. False if the store would not take it. */
bool snapshot_store_if_due(tally_store *store, const struct snapshot_id *id,
                           struct snapshot *snapshot, struct call *call);

/* For an erasure that has raised the store's count to `erasures`: removes all snapshots from the
 * handle and the store, and makes the store refuse any that was folded under a lower count. */
tally_status snapshots_remove_all(tally_store *store, uint64_t erasures, struct call *call);

#endif
