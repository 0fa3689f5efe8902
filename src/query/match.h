/* Matching records against prepared queries, at a cost that does not grow with their items. */
#ifndef TALLY_QUERY_MATCH_H
#define TALLY_QUERY_MATCH_H

#include "base/arena.h"
#include "base/call.h"
#include "format/record.h"

/* Up to here, trying each item is quicker than an index of them. */
#define QUERY_FEW_ITEMS 16

static inline bool query_is_large(const tally_query *query)
{
    return query->item_count > QUERY_FEW_ITEMS;
}

bool query_matches(const tally_query *query, const struct record *record);

/* For query_prepare. A large query's index is stored just before its items, so the first leaves
 * room for it and the second, once the items are final, builds it. Both fail only for lack of
 * memory. */
tally_query_item *query_copy_items(const tally_query *given, struct arena *arena);
bool query_index_items(tally_query_item *items, size_t count, struct arena *arena);

/* Several queries, such as a decision's projections, for finding which of them a record matches. */
struct query_set;

/* The queries are prepared, and outlive the set. NULL when memory runs out. */
struct query_set *query_set_build(const tally_query *queries, size_t count, struct arena *arena);

/* Returns how many of the queries match, and lends their rising indexes until the next call. */
size_t query_set_match(struct query_set *set, const struct record *record, const size_t **indexes);

#endif
