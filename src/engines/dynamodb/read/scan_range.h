/* The positions that a walk covers, and whose events it counts. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_SCAN_RANGE_H
#define TALLY_ENGINES_DYNAMODB_READ_SCAN_RANGE_H

#include "engines/dynamodb/sequencer/sequence.h"

struct stretch {
    struct dynamodb *db;
    uint64_t generation;
    uint64_t after;
    uint64_t head;    /* nothing above it is ever yielded */
    uint64_t ceiling; /* where a reservation is known to end: at or above `head` */
    uint64_t limit;   /* the most events that will be taken, which sizes the first pages */
    bool backwards;
    uint64_t own; /* an uncommitted transaction whose events count all the same, or 0 */
};

static inline uint64_t stretch_length(const struct stretch *stretch)
{
    return stretch->head > stretch->after ? stretch->head - stretch->after : 0;
}

static inline bool stretch_holds(const struct stretch *stretch, uint64_t position)
{
    return position > stretch->after && position <= stretch->head;
}

/* How far along the walk a position comes: from 1 to the length. */
static inline uint64_t stretch_rank(const struct stretch *stretch, uint64_t position)
{
    return stretch->backwards ? stretch->head + 1 - position : position - stretch->after;
}

/* Whether an item that carries `txn` counts. `fates` has been looked up. */
static inline bool stretch_counts(const struct stretch *stretch, const struct fates *fates,
                                  uint64_t txn)
{
    return txn == stretch->own || ledger_committed(fates, txn);
}

#endif
