/* A scan of all chunks, bucket by bucket, for a query that posting blocks would not help. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_BUCKETS_H
#define TALLY_ENGINES_DYNAMODB_READ_BUCKETS_H

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/read/chunk_set.h"
#include "engines/dynamodb/read/gaps.h"

#define WIDEST_WINDOW 16

/* A page has up to 1 MB. Beyond the one that each is reading, all the scans of a handle together
 * hold at most this many. A scan that can claim none fetches its pages one at a time. */
#define MOST_PAGES_AHEAD 64

/* Starts zeroed. The buckets of a window are fetched together, and windows grow. */
struct buckets {
    struct pager window[WIDEST_WINDOW + 1];
    size_t count;
    size_t at;
    size_t taken;   /* how many items of the page at hand are done */
    size_t claimed; /* pages, for the pagers that were fetched before their turn */
    size_t width;
    bool found;       /* anything, in this window */
    bool found_empty; /* a bucket, in this window */
    uint64_t planned; /* the rank up to which windows have been planned */
    struct gaps gaps;
};

bool buckets_at_end(const struct buckets *buckets, const struct scan_range *range);

/* Fills the empty `postings` with the next visible events, perhaps none, and `chunk_set` with
 * their chunks. After a failure it may be repeated. */
tally_status buckets_step(struct buckets *buckets, const struct scan_range *range,
                          struct chunk_set *chunk_set, posting_vector *postings, struct call *call);

void buckets_free(struct buckets *buckets, const struct scan_range *range);

#endif
