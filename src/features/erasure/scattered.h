/* Scattered appends: those with a key whose end cannot be found from their middle by reading a
 * little further. Release 0.1.0 timed each command apart, and on DynamoDB other appends may lie
 * between the batches of a stream. So they can be in a store that was upgraded or imported into,
 * and the first erasure there lists them, in the entry SCATTERED_ENTRY. This format is permanent.
 *
 *     value   the position up to which the list is whole
 *     detail  1 from an upgrade until the list has reached the head
 *     bytes   for each append, in the order of their ends, varints of its last position less the
 *             one before, and of its last less its first
 *
 * An import that has loaded one says so in its receipt, under the same name. */
#ifndef TALLY_FEATURES_ERASURE_SCATTERED_H
#define TALLY_FEATURES_ERASURE_SCATTERED_H

#include "core/store.h"

/* The end of any other append is within this many positions of an event that has its time. */
#define SCATTER_MARGIN 128

struct span {
    uint64_t first;
    uint64_t last;
};

typedef VECTOR(struct span) span_vector;

/* Follows a log's records, from between two appends. Starts zeroed. */
struct scatter_finder {
    VECTOR(struct open_append {
        uint64_t key_hash;
        uint64_t first;
    })
    open;
    uint64_t position;
    int64_t time_us;
    uint64_t last_break; /* the last position that followed a gap, or had a new time */
    uint64_t last_keyed;
};

/* If the record ends a scattered append, gives that one's first position, and otherwise 0. A lack
 * of memory shows in `open`, which the caller frees. */
uint64_t scatter_finder_add(struct scatter_finder *finder, const struct record *record,
                            uint64_t position);

/* Fills the empty `spans` with the store's scattered appends, in the order of their ends. */
tally_status scattered_list(tally_store *store, span_vector *spans, struct call *call);

#endif
