/* Finding the events that fail conditions, among what other appends have stored, or may yet store,
 * below a head. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_CONDITIONS_H
#define TALLY_ENGINES_DYNAMODB_WRITE_CONDITIONS_H

#include "core/conditions.h"
#include "engines/dynamodb/sequencer/overlap.h"

struct ddb_finder {
    struct finder finder;
    struct read_view view;
    int64_t patience_us;
    int64_t txn_patience_us; /* unless 0, a large writer leaves an append `blocked` after this */
};

/* A finder that waits for the writers that overlap, until each append has failed or holds.
 *
 * A small writer has no heartbeat and may carry other appends, so it passes its `patience_us`. An
 * append is then left `blocked` when that is over, and at once if a large writer overlaps it.
 * Others pass 0, and get TALLY_BUSY at the timeout. */
struct ddb_finder ddb_finder_of(struct read_view view, int64_t patience_us, struct call *call);

/* The highest `after` of the batch's conditions, or 0. */
uint64_t conditions_highest_after(const struct batch *batch);

#endif
