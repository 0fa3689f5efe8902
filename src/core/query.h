/* Queries: checking them, keeping them, and matching records against them. */
#ifndef TALLY_CORE_QUERY_H
#define TALLY_CORE_QUERY_H

#include "base/arena.h"
#include "base/call.h"
#include "core/record.h"

/* Checks a user's query (NULL for all) and copies it into `arena` in the form that engines get:
 * each list is sorted and free of repeats, and every item restricts something. So a query matches
 * every event exactly when it has no items. */
tally_status query_prepare(const tally_query *given, struct arena *arena, tally_query *query,
                           struct call *call);

bool query_item_matches(const tally_query_item *item, const struct record *record);
bool query_matches(const tally_query *query, const struct record *record);

#endif
