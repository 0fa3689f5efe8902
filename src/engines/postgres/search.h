/* Finds the events that match a query, for reads and for conditions. It works in steps of bounded
 * work and at most one round trip, each on any connection: what lies at or below the head changes
 * only by erasures. */
#ifndef TALLY_ENGINES_POSTGRES_SEARCH_H
#define TALLY_ENGINES_POSTGRES_SEARCH_H

#include "base/vector.h"
#include "engines/postgres/index.h"
#include "format/record.h"

struct sql_hit {
    uint64_t position;
    struct record record;
};

/* Set the first five fields, and zero the rest. */
struct sql_search {
    const tally_query *query;
    struct position_range left; /* what has not been fetched yet */
    bool backwards;
    uint64_t wanted;   /* about how many hits will be taken */
    bool finds_head;   /* the first step is to lower `left.through` to the head... */
    uint64_t through;  /* ...and to leave that here */
    uint64_t erasures; /* their count, as of that step */

    /* Private. */
    size_t steps;
    bool indexed; /* the intersection is open */
    bool dense;   /* but the hits lie so close that the next chunks are read in order */
    struct intersection intersection;
    u64_vector candidates; /* in the order of the search */
    size_t candidates_done;
    size_t most_posting_rows; /* for each term, once a page of them has been large; else 0 */
    struct sql_page page;
    VECTOR(struct sql_hit) hits;
    size_t hits_taken;
};

/* The next hit of the last step, lent until the next step, or NULL. */
const struct sql_hit *sql_search_take(struct sql_search *search);

/* Whether there is nothing more to fetch. */
bool sql_search_is_over(const struct sql_search *search);

/* Fetches more, once all hits are taken. A failed step may be repeated. */
tally_status sql_search_step(struct sql_search *search, const struct sql_source *source);

void sql_search_free(struct sql_search *search);

#endif
