/* Footprints: small, approximate pictures of queries and events, for telling which decisions bear
 * on each other. A mistake costs a wait or an attempt, never a result. */
#ifndef TALLY_CORE_DECIDERS_FOOTPRINT_H
#define TALLY_CORE_DECIDERS_FOOTPRINT_H

#include "core/batch.h"

#define FOOTPRINT_MOST_SHAPES 32

/* A query item or an event, as Bloom filters of its types and of its tags. */
struct shape {
    uint64_t types; /* all bits for an item that takes any */
    uint64_t tags[2];
};

struct footprint {
    struct shape shapes[FOOTPRINT_MOST_SHAPES];
    size_t count;
    bool partial; /* there were more shapes than fit */
};

/* `query` is prepared. */
void footprint_of_query(struct footprint *footprint, const tally_query *query);
void footprint_of_events(struct footprint *footprint, const struct batch *batch);

/* Whether `wide` has a type of `narrow`, and no tag that `narrow` lacks. So it is true of an item
 * and an event that it matches. */
static inline bool shape_covers(const struct shape *wide, const struct shape *narrow)
{
    return (wide->types & narrow->types) != 0 && (wide->tags[0] & ~narrow->tags[0]) == 0 &&
           (wide->tags[1] & ~narrow->tags[1]) == 0;
}

/* Whether the item, or any item of the query, may match one of the events. */
bool shape_may_match(const struct shape *item, const struct footprint *events);
bool footprint_may_match(const struct footprint *query, const struct footprint *events);

/* A byte for `partial`, then three u64 for each shape. */
void footprint_encode(struct buffer *out, const struct footprint *footprint);
bool footprint_decode(struct slice bytes, struct footprint *footprint);

#endif
