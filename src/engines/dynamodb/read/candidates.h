/* The events that the posting blocks name for a query, in order. They include every match, and may
 * include others, committed or not. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_CANDIDATES_H
#define TALLY_ENGINES_DYNAMODB_READ_CANDIDATES_H

#include "engines/dynamodb/read/term_pager.h"

/* The search of one kind of posting block. */
struct block_search {
    struct intersection intersection;
    struct term_pager *terms; /* one for each of its cursors */
    posting_vector found;     /* only where two searches are merged... */
    size_t taken;             /* ...and how many of those have been given */
    bool ended;
};

/* Starts zeroed, and must not be moved once it is open. */
struct candidates {
    bool ended;

    /* Private. The second search is of overflow blocks, for the query's items that have no tags. */
    struct block_search searches[2];
    size_t search_count;
    VECTOR(tally_query_item) by_type;
    tally_query overflow_query;
};

/* The query has items, and outlives the candidates. It sends nothing. */
tally_status candidates_open(struct candidates *candidates, const struct scan_range *range,
                             const tally_query *query, struct call *call);

/* Adds the pagers that the next step would fetch, so that queries can share a round trip. */
void candidates_list_due(struct candidates *candidates, const struct scan_range *range,
                         pager_vector *pagers);

/* Fills the empty `postings` with the next, perhaps none, in a bounded number of requests. After a
 * failure it may be repeated. Their copies last until the next step. */
tally_status candidates_step(struct candidates *candidates, const struct scan_range *range,
                             posting_vector *postings, struct call *call);

/* Leaves it zeroed. */
void candidates_free(struct candidates *candidates);

#endif
