/* The whole log, for a query that the posting blocks would not help: chunks, bucket after bucket.
 */
#ifndef TALLY_ENGINES_DYNAMODB_READ_BUCKETS_H
#define TALLY_ENGINES_DYNAMODB_READ_BUCKETS_H

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/read/chunk_set.h"
#include "engines/dynamodb/read/scan_range.h"

#define WIDEST_WAVE 16

/* An import notes each run of unused positions this long in a gap item, which a walk can jump. Its
 * data is the run's first position as a u64, and its key has the last. */
#define SHORTEST_NOTED_GAP (WIDEST_WAVE * BUCKET_POSITIONS)

/* Starts zeroed. Buckets are fetched in waves, each wider than the last. */
struct buckets {
    struct pager wave[WIDEST_WAVE + 1];
    size_t count;
    size_t at;
    size_t width;
    bool found;       /* anything, in this wave */
    uint64_t planned; /* the rank up to which waves have been planned */
};

bool buckets_at_end(const struct buckets *buckets, const struct scan_range *range);

/* Fills the empty `postings` with the next events that count, perhaps none, and puts their chunks
 * on the chunk set. After a failure it may be repeated. */
tally_status buckets_step(struct buckets *buckets, const struct scan_range *range,
                          struct chunk_set *chunk_set, posting_vector *postings, struct call *call);

void buckets_free(struct buckets *buckets);

#endif
