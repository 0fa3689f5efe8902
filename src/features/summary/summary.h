/* The summary of a log: a projection of all its events, cached as a snapshot like any other, under
 * the invariants of decisions/fold.c. Unlike tally_fold it can be used as far as it has come, and
 * brought on in steps, none of which is lost when a call gives up. */
#ifndef TALLY_FEATURES_SUMMARY_SUMMARY_H
#define TALLY_FEATURES_SUMMARY_SUMMARY_H

#include "features/decisions/folding.h"
#include "features/summary/activity.h"
#include "features/summary/spans.h"
#include "features/summary/type_counts.h"

struct summary {
    /* Of the events up to `head`. */
    uint64_t bytes;
    struct type_counts types;
    struct activity activity;
    struct spans spans;
    uint64_t head;

    /* Private. */
    tally_store *store;
    struct folding folding;
    struct arena arena;
    struct buffer encoded;
    int64_t saved_us;
};

/* Gives the summary that the handle or the store has, or else an empty one. It reads one event. */
tally_status summary_open(tally_store *store, struct summary **summary, struct call *call);

/* Reads on, with the `before`, `limit` and `no_wait` of `bounds`.
 * Errors: TALLY_BUSY  also when `until_us` has come, with no message. */
tally_status summary_extend(struct summary *summary, tally_read_options bounds, int64_t until_us,
                            struct call *call);

/* Leaves what it has read to the handle. It accepts NULL. */
void summary_close(struct summary *summary);

#endif
