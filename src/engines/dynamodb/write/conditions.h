/* Checking conditions against what other appends have stored, or may yet store, below a head. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_CONDITIONS_H
#define TALLY_ENGINES_DYNAMODB_WRITE_CONDITIONS_H

#include "engines/dynamodb/sequencer/overlap.h"

/* The conditions of one batch. */
struct condition_set {
    const struct condition *conditions;
    size_t condition_count;
    uint64_t cleared; /* they are known to hold up to this position */

    /* Out. With neither a match nor blockers, they hold. */
    const struct condition *failed;
    uint64_t match;
    reservation_set blockers; /* the open writers that could still make them fail */
};

/* Waits for the writers that overlap, until each condition set has failed or holds.
 *
 * A small writer has no heartbeat and may carry other appends, so it passes its `patience_us`. Its
 * condition sets are then left undecided when that is over, and at once if a large writer overlaps.
 * Others pass 0, and get TALLY_BUSY at the timeout. */
tally_status conditions_check(const struct read_view *view, struct condition_set *sets,
                              size_t count, int64_t patience_us, struct call *call);

/* The highest `after` of the batch's guards, or 0. */
uint64_t conditions_highest_after(const struct batch *batch);

/* Records a failure, unless one of an earlier condition is known. */
void conditions_fail(struct condition_set *set, const struct condition *condition, uint64_t match);

/* Judges a condition set of all the batch's guards by its own records, were the first at `first`.
 */
tally_status conditions_check_own(struct condition_set *set, const struct batch *batch,
                                  uint64_t first, struct call *call);

/* TALLY_CONFLICT with its outcome if the condition set has failed, else TALLY_OK. */
tally_status conditions_verdict(const struct condition_set *set, struct outcome *outcome);

#endif
