/* The committed events of a range that match a query. It is exact once every writer that overlaps
 * the query has finished. Before that it may miss events, but yields none that is uncommitted. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_ITERATOR_H
#define TALLY_ENGINES_DYNAMODB_READ_ITERATOR_H

#include "engines/dynamodb/read/buckets.h"
#include "engines/dynamodb/read/missing.h"

/* It must not be moved once it is open. */
struct iterator {
    struct scan_range range;
    tally_query query;
    struct candidates candidates;
    struct bucket_scan *bucket_scan; /* instead, to go through every chunk */

    posting_vector queue; /*  loading sets their `visible` */
    size_t at;
    size_t loaded; /* the chunk set serves the queue up to here */
    struct chunk_set chunk_set;
    uint64_t yielded;
    uint64_t wasted;

    /* The ranges of the small appends that were open, which may be half there. */
    struct position_range open[MAX_OPEN_RESERVATIONS];
    size_t open_count;
};

/* Sends nothing. The query outlives the iterator, which is to be freed even after a failure. */
tally_status iterator_open(struct iterator *iter, const struct scan_range *range,
                           const tally_query *query, const struct sequencer_state *sequencer,
                           struct call *call);

/* Lends the next record; `*position` is 0 at the end. After a failure it may be repeated, and
 * goes on from where it was. Errors: also TALLY_BUSY if it finds nothing within the timeout. */
tally_status iterator_next(struct iterator *iter, const struct record **record, uint64_t *position,
                           struct call *call);

/* Lends the chunk of the record that was just lent, and fetches it if that came from a copy. */
tally_status iterator_chunk(struct iterator *iter, const struct loaded_chunk **chunk,
                            struct call *call);

/* Sets `positions` to the first of each new iterator, or 0, in few round trips. */
tally_status iterator_firsts(struct iterator *iters, size_t count, uint64_t *positions,
                             struct call *call);

void iterator_free(struct iterator *iter);

#endif
