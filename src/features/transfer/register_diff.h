/* The changes that turn a store's registers into a continuation's. */
#ifndef TALLY_FEATURES_TRANSFER_REGISTER_DIFF_H
#define TALLY_FEATURES_TRANSFER_REGISTER_DIFF_H

#include "features/transfer/item_spool.h"
#include "features/transfer/loader.h"

/* Starts zeroed. */
struct register_diff {
    /* Set by the comparison. */
    uint64_t stored_digest; /* see receipt.h */
    uint64_t stored_count;
    uint64_t common_count;       /* of the names that both have */
    struct register_name undone; /* the first counter that would go down, or lose a key; or "" */

    /* The first counter that would lose only some of its keys, as no deletion does; or "". */
    struct register_name rewound;

    /* Private. */
    struct item_spool wanted;
    struct item_spool removals;
    struct item_spool writes;
    struct buffer scratch;
    struct register_name keeper; /* the last counter that keeps a key... */
    struct register_name loser;  /* ...and the last that loses one */
    enum register_kind next_kind;
    struct named_value next; /* the first of `wanted` that is not compared; no name at the end */
};

/* Takes the continuation's registers, in the order of an export. */
tally_status register_diff_want(struct register_diff *diff, enum register_kind kind,
                                const struct named_value *reg, struct call *call);

/* Reads the store's registers, once, through a continuation's restore. */
tally_status register_diff_compare(struct register_diff *diff, struct restore *restore,
                                   struct call *call);

/* Gives the loader only what differs. */
tally_status register_diff_apply(struct register_diff *diff, struct loader *loader,
                                 struct call *call);

void register_diff_free(struct register_diff *diff);

#endif
