/* Finding the request digests that cover events. A digest is a hash of all the events of an append
 * with a key, and lies in the last of them. */
#ifndef TALLY_FEATURES_ERASURE_DIGESTS_H
#define TALLY_FEATURES_ERASURE_DIGESTS_H

#include "core/cursor.h"
#include "features/erasure/scattered.h"

/* Starts zeroed but for the first two fields. */
struct digest_search {
    tally_store *store;
    uint64_t head; /* of the read that gives the events */

    VECTOR(struct keyless_event {
        uint64_t position;
        int64_t time_us;
    })
    keyless;
    uint64_t known_end; /* the last that the engine named */
    bool has_scattered;
    span_vector scattered;
};

/* Takes the event that the cursor has lent. Events come in rising order.
 * Errors: TALLY_BUSY  it cannot be erased yet. */
tally_status digest_search_add(struct digest_search *search, const tally_cursor *cursor,
                               u64_vector *found, struct call *call);

/* Ends the search for the events so far. By then `found` has, in any order, the position of each
 * digest that covers one of them, lies in another event, and is not erased. */
tally_status digest_search_run(struct digest_search *search, u64_vector *found, struct call *call);

void digest_search_free(struct digest_search *search);

#endif
