/* How many events each type has. */
#ifndef TALLY_FEATURES_SUMMARY_TYPE_COUNTS_H
#define TALLY_FEATURES_SUMMARY_TYPE_COUNTS_H

#include <tally/tally.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"

/* Starts zeroed. */
struct type_counts {
    VECTOR(tally_type_count) all; /* in the order in which they were first met */

    /* Private. */
    struct arena names;
    size_t *slots; /* a hash table of indexes into `all`, counted from 1 */
    size_t slot_count;
};

/* False when memory runs out, or what is decoded is malformed. */
bool type_counts_add(struct type_counts *types, const char *type, uint64_t events);
bool type_counts_decode(struct type_counts *types, struct decoder *input);

void type_counts_encode(const struct type_counts *types, struct buffer *out);
void type_counts_free(struct type_counts *types);

#endif
