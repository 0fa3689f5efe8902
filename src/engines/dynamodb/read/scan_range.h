/* The positions that a scan covers, and whose events it sees. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_SCAN_RANGE_H
#define TALLY_ENGINES_DYNAMODB_READ_SCAN_RANGE_H

#include "engines/dynamodb/sequencer/sequence.h"

struct scan_range {
    struct dynamodb *db;
    uint64_t generation;
    uint64_t after;
    uint64_t head;             /* nothing above it is ever yielded */
    uint64_t ceiling;          /* where a reservation is known to end: at or above `head` */
    uint64_t limit;            /* the most events that will be taken, which sizes the first pages */
    uint64_t overflow_through; /* iterator_open takes it from the sequence item */
    bool backwards;
    uint64_t own; /* an uncommitted transaction whose events are visible all the same, or 0 */
};

static inline uint64_t scan_range_length(const struct scan_range *range)
{
    return range->head > range->after ? range->head - range->after : 0;
}

static inline bool scan_range_holds(const struct scan_range *range, uint64_t position)
{
    return position > range->after && position <= range->head;
}

/* How far along the scan a position comes: from 1 to the length. */
static inline uint64_t scan_range_rank(const struct scan_range *range, uint64_t position)
{
    return range->backwards ? range->head + 1 - position : position - range->after;
}

static inline uint64_t scan_range_position(const struct scan_range *range, uint64_t rank)
{
    return range->backwards ? range->head + 1 - rank : range->after + rank;
}

/* Whether an item that carries `txn` is visible. `txns` has been looked up. */
static inline bool scan_range_sees(const struct scan_range *range, const txn_status_vector *txns,
                                   uint64_t txn)
{
    return txn == range->own || txn_table_committed(txns, txn);
}

#endif
