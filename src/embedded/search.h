/* Finding the events that match a query, for reads and for conditions alike. */
#ifndef TALLY_EMBEDDED_SEARCH_H
#define TALLY_EMBEDDED_SEARCH_H

#include "embedded/index.h"

/* Memory that one connection's searches share. Starts zeroed. */
struct search_scratch {
    struct arena lists;
    struct buffer candidates;
};

/* Visits the matching events of `range`, which ends at or below the log's head, in its order.
 * `expected` is about how many the visitor will take. */
tally_status search(struct index *index, struct search_scratch *scratch, const tally_query *query,
                    struct range range, size_t expected, struct visitor *visitor);

void search_scratch_free(struct search_scratch *scratch);

#endif
