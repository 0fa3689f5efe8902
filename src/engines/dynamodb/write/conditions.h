/* Checking conditions against what other appends have stored, or may yet store, below a head. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_CONDITIONS_H
#define TALLY_ENGINES_DYNAMODB_WRITE_CONDITIONS_H

#include "engines/dynamodb/sequencer/overlap.h"

/* The conditions of one batch. */
struct trial {
    const struct guard *guards;
    size_t guard_count;
    uint64_t cleared; /* they are known to hold up to this position */

    /* Out. With neither a match nor blockers, they hold. */
    const struct guard *failed;
    uint64_t match;
    entry_set blockers; /* the open writers that could still make them fail */
};

/* Waits for the writers that overlap, until each trial has failed or holds.
 *
 * A small writer has no heartbeat and may carry other appends, so it passes its `patience_us`. Its
 * trials are then left undecided when that is over, and at once if a large writer overlaps. Others
 * pass 0, and get TALLY_BUSY at the timeout. */
tally_status guards_check(const struct view *view, struct trial *trials, size_t count,
                          int64_t patience_us, struct call *call);

/* The highest `after` of the batch's guards, or 0. */
uint64_t guards_highest_after(const struct batch *batch);

/* Records a failure, unless one of an earlier guard is known. */
void guards_fail(struct trial *trial, const struct guard *guard, uint64_t match);

/* Judges a trial of all the batch's guards by its own records, were the first at `first`. */
tally_status guards_check_own(struct trial *trial, const struct batch *batch, uint64_t first,
                              struct call *call);

/* TALLY_CONFLICT with its outcome if the trial has failed, else TALLY_OK. */
tally_status guards_verdict(const struct trial *trial, struct outcome *outcome);

#endif
