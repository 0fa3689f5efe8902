/* The noted gaps that lie ahead of a scan of the buckets, fetched a page at a time. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_GAPS_H
#define TALLY_ENGINES_DYNAMODB_READ_GAPS_H

#include "engines/dynamodb/format/gap_item.h"
#include "engines/dynamodb/read/scan_range.h"

/* Starts zeroed. */
struct gaps {
    gap_vector ahead; /* in the order of the scan */
    size_t at;
    bool complete; /* the range has no others */
};

/* Fetches those beyond the rank `passed`, unless some are still at hand. After a failure it may be
 * repeated. */
tally_status gaps_fetch(struct gaps *gaps, const struct scan_range *range, uint64_t passed,
                        struct call *call);

/* Gives `passed`, raised to the end of any gaps at hand that follow it directly. */
uint64_t gaps_skip(struct gaps *gaps, const struct scan_range *range, uint64_t passed);

static inline void gaps_free(struct gaps *gaps)
{
    vector_free(&gaps->ahead);
}

#endif
