/* Handing events to a runner's handler: one at a time, in batches, or for a reaction. */
#ifndef TALLY_FEATURES_RUNNER_DELIVERY_H
#define TALLY_FEATURES_RUNNER_DELIVERY_H

#include "base/vector.h"
#include "features/subscription.h"

/* The events of one call of the handler. It starts zeroed. */
struct delivery {
    VECTOR(const tally_event *) events;
    struct arena copies;
    bool drained; /* the subscription had no more */
};

/* Replaces the events with the next `most`, or fewer, of the subscription. It waits up to `wait_ms`
 * for the first only. They last until the subscription is used again. */
tally_status delivery_gather(struct delivery *delivery, tally_subscription *subscription,
                             size_t most, uint64_t wait_ms, struct call *call);

/* Calls whichever handler the runner has. `*handler_failed` tells its failure, or that of what it
 * proposed, from the store's. */
tally_status delivery_hand_over(const struct delivery *delivery, tally_store *store,
                                const tally_runner *runner, bool *handler_failed,
                                struct call *call);

void delivery_free(struct delivery *delivery);

#endif
