/* Gathers an import's events and registers into batches and pages for the engine's restore, and
 * holds them to the order that it needs. */
#ifndef TALLY_FEATURES_TRANSFER_LOADER_H
#define TALLY_FEATURES_TRANSFER_LOADER_H

#include "base/vector.h"
#include "core/engine.h"

/* Starts zeroed but for its engine. */
struct loader {
    struct engine *engine;
    struct restore *restore;

    struct batch_builder batch;
    u64_vector positions;
    struct buffer encoded;
    uint64_t last_position;

    struct register_page page;
    enum register_kind page_kind;
    struct register_name last_name; /* of that kind */
};

tally_status loader_begin(struct loader *loader, struct call *call);

/* Takes a clean event with its position and time. `key` and `request_digest` may be NULL. */
tally_status loader_add_event(struct loader *loader, const tally_event *event, const char *key,
                              const uint8_t *request_digest, struct call *call);

/* Takes a register with a valid name. All of one kind must come together. */
tally_status loader_add_register(struct loader *loader, enum register_kind kind,
                                 const struct named_value *reg, struct call *call);

tally_status loader_commit(struct loader *loader, uint64_t head, struct call *call);

/* Without a commit, takes back what was loaded, even if the call is cancelled. Keeps its message.
 */
void loader_close(struct loader *loader, struct call *call);

#endif
