/* Finds the items of one store by Query, so that a namespace reads none but its own. Each function
 * lends `take` every item of some partitions, in no order. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_WALK_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_WALK_H

#include "engines/dynamodb/client/bulk.h"
#include "format/record.h"

struct walk {
    struct client *client;
    uint64_t generation;
    bulk_take_fn *take;
    void *context;
};

/* The chunks through `head`, and those above it that would make a repair raise the head. */
tally_status walk_chunks(const struct walk *walk, uint64_t head, struct call *call);

/* The terms whose posting blocks are wanted. Starts zeroed, and its owner frees `terms`. */
struct term_set {
    u64_vector terms;
    size_t distinct; /* its size when repeats were last dropped */
};

void term_set_add(struct term_set *set, const struct record *record);

/* Adds those of the posting blocks that a fence lists, which name its append's lost chunks too.
 * Those of overflow blocks go to a set of their own. */
tally_status term_set_add_listed(struct term_set *set, struct term_set *overflow,
                                 const struct item *fence, struct call *call);

tally_status walk_posting_blocks(const struct walk *walk, enum item_kind kind, struct term_set *set,
                                 struct call *call);

/* Counters, checkpoints and entries. */
tally_status walk_registers(const struct walk *walk, struct call *call);

#endif
