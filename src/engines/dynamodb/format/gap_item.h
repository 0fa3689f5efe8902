/* A gap item notes a run of positions that will never have an event, so that a scan of the buckets
 * can pass over it. Imports and aborted large appends write them, and no two overlap. One that is
 * missing costs only requests. Its key has the last position, and its data is:
 *
 *     u64  the first position
 *     u64  XXH3-64 of that, seeded with the last; format 1 lacks it */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_GAP_ITEM_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_GAP_ITEM_H

#include "engines/dynamodb/format/layout.h"

struct gap {
    uint64_t first;
    uint64_t last;
};

typedef VECTOR(struct gap) gap_vector;

static inline struct address address_of_gap(uint64_t generation, uint64_t last)
{
    return (struct address){.kind = ITEM_GAP, .generation = generation, .minor = last};
}

/* Adds the gap's item, unless it is shorter than a bucket. False when memory runs out. */
bool gap_item_add(struct layout *layout, struct gap gap);

tally_status gap_item_parse(const struct node *node, struct gap *gap, struct call *call);

#endif
