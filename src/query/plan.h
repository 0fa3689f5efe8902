/* From a query to the lists of postings that a search must combine.
 *
 * A plan is a union of conjunctions. A conjunction is an intersection of clauses: one for each of
 * an item's tags, and one for the union of its types. It yields candidates, which include every
 * match; the events themselves decide. So a plan may leave clauses out, and does so to bound its
 * cost. */
#ifndef TALLY_QUERY_PLAN_H
#define TALLY_QUERY_PLAN_H

#include <stdbool.h>
#include <stdint.h>
#include <tally/tally.h>

#include "base/arena.h"

#define PLAN_MOST_CLAUSES 9

struct plan_term {
    uint64_t term;
    uint32_t uses; /* by items */
    bool alone;    /* it is a conjunction by itself */
};

struct clause {
    const uint32_t *terms; /* indexes into the plan's */
    uint32_t count;
    bool of_types; /* beside tags, which are nearly always rarer */
};

struct conjunction {
    const struct clause *clauses;
    uint32_t count;

    /* Many items share one of its other clauses, so the first must drive the intersection. */
    bool anchored;

    const tally_query_item *item; /* NULL if it stands for several */
};

struct plan {
    struct plan_term *terms;
    size_t term_count;
    struct conjunction *conjunctions;
    size_t count;
};

/* The query is prepared and has items. Without `filter_by_types`, an item that has tags is searched
 * by those alone. False when memory runs out. */
bool plan_build(struct plan *plan, const tally_query *query, bool filter_by_types,
                struct arena *arena);

/* Whether to read all of `length` positions rather than look up the query's terms. It keeps a large
 * query's cost for a few new events, as in a subscription, from growing with its items. */
bool plan_prefers_scan(const tally_query *query, uint64_t length);

#endif
