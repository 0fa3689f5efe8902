/* Events that have positions but are not yet in storage, and that conditions must see all the same:
 * the earlier commands of one batch, and the appends ahead in a commit group. */
#ifndef TALLY_CORE_PENDING_H
#define TALLY_CORE_PENDING_H

#include "base/call.h"
#include "core/batch.h"
#include "query/intersect.h"
#include "query/postings.h"

struct pending_event {
    const struct record *record;
    uint64_t position;
};

/* Starts zeroed. It borrows the records that it is given. */
struct pending {
    VECTOR(struct pending_event) events;
    struct postings postings; /* over the first `indexed` events; built only for a big search */
    size_t indexed;
    struct intersection search;
};

/* Adds a batch whose first record is at `first`, above all added before. */
tally_status pending_add(struct pending *pending, const struct batch *batch, uint64_t first,
                         struct call *call);

/* Sets `*match` to the position of a matching event between `after` and `before`, or to 0. */
tally_status pending_find(struct pending *pending, const tally_query *query, uint64_t after,
                          uint64_t before, uint64_t *match, struct call *call);

void pending_free(struct pending *pending);

#endif
