/* Checking a user's query, and putting it in the form that engines get. */
#ifndef TALLY_QUERY_PREPARE_H
#define TALLY_QUERY_PREPARE_H

#include "base/arena.h"
#include "base/call.h"

/* Checks `given` (NULL for all) and copies it into `arena`. In the copy each list is sorted and
 * free of repeats, and every item restricts something, so it matches every event exactly when it
 * has no items. A large query (see match.h) is also indexed, and so can only be made here. */
tally_status query_prepare(const tally_query *given, struct arena *arena, tally_query *query,
                           struct call *call);

#endif
