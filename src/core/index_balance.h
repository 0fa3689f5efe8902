/* Verifies that an index holds exactly the (term, position) pairs of the log, in bounded memory and
 * whatever order each is read in. The hash of each pair is added for the log, and subtracted for
 * the index, in a sum for its range of positions. Where the two agree, the sum ends at zero. */
#ifndef TALLY_CORE_INDEX_BALANCE_H
#define TALLY_CORE_INDEX_BALANCE_H

#include "core/engine.h"

struct index_balance {
    uint64_t after;
    uint64_t through;
    uint64_t span; /* the positions that share a sum */
    uint64_t *sums;
    size_t count;
};

/* For the positions in (after, through]. Any other counts as the nearest of those. */
tally_status index_balance_init(struct index_balance *balance, uint64_t after, uint64_t through,
                                struct call *call);
void index_balance_free(struct index_balance *balance);

/* `detail` is a hash of whatever else the index says of the event, or 0. */
void index_balance_add_record(struct index_balance *balance, const struct record *record,
                              uint64_t position, uint64_t detail);
void index_balance_subtract(struct index_balance *balance, uint64_t term, uint64_t position,
                            uint64_t detail);

/* For any other `fact` about a position: the log counts it up, and the index down. */
void index_balance_count(struct index_balance *balance, uint64_t fact, uint64_t position,
                         int64_t count);

/* Reports each run of positions at which the two disagree. */
void index_balance_report(const struct index_balance *balance, struct audit *audit);

/* Makes a finding of a disagreement that was deferred. */
void index_balance_report_range(uint64_t first, uint64_t last, struct audit *audit);

#endif
