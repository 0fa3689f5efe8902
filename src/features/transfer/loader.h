/* Gathers an import's records and registers into batches and pages for the engine's restore. They
 * must come in its order: see feed.h. */
#ifndef TALLY_FEATURES_TRANSFER_LOADER_H
#define TALLY_FEATURES_TRANSFER_LOADER_H

#include "base/vector.h"
#include "features/erasure/scattered.h"
#include "features/transfer/receipt.h"

/* Starts zeroed but for its engine. */
struct loader {
    struct engine *engine;
    struct restore *restore;

    struct batch_builder batch;
    u64_vector positions;
    struct scatter_finder finder;
    bool has_scattered;

    struct register_page page;
    enum register_kind page_kind;
    bool page_removes;
};

/* For an import into an empty store, and for a continuation. */
tally_status loader_begin(struct loader *loader, struct call *call);
tally_status loader_continue(struct loader *loader, uint64_t after, struct call *call);

tally_status loader_add_record(struct loader *loader, const struct record *record,
                               uint64_t position, struct call *call);
tally_status loader_add_register(struct loader *loader, enum register_kind kind,
                                 const struct named_value *reg, struct call *call);
tally_status loader_remove_register(struct loader *loader, enum register_kind kind,
                                    const char *name, struct call *call);

/* Hands the engine all that it has gathered. */
tally_status loader_flush(struct loader *loader, struct call *call);

/* Stores the receipt, if the store's format has room for it, and commits with its head. */
tally_status loader_commit(struct loader *loader, const struct receipt *receipt, struct call *call);

/* Without a commit, takes back what was loaded, even if the call is cancelled. Keeps its message.
 * It may be called again. */
void loader_close(struct loader *loader, struct call *call);

#endif
