/* A subscription is a series of reads, each from the head of the one before. The watch only says
 * when another is worth making, so nothing it does can lose or repeat an event. */
#ifndef TALLY_FEATURES_SUBSCRIPTION_H
#define TALLY_FEATURES_SUBSCRIPTION_H

#include "core/cursor.h"

/* tally_subscribe and tally_subscription_next, inside a call. `options` is whole. As with
 * `notify`, a NULL event does not mean that the subscription has caught up. */
tally_status subscription_open(tally_store *store, const tally_query *query,
                               const tally_subscribe_options *options,
                               tally_subscription **subscription, struct call *call);
tally_status subscription_next(tally_subscription *subscription, uint64_t wait_ms,
                               const tally_event **event, struct call *call);

/* Its latest read, which has the record of the event last lent. */
const tally_cursor *subscription_cursor(const tally_subscription *subscription);

/* TALLY_BUSY, for a subscription that has waited too long to catch up. */
tally_status subscription_fail_held_up(const tally_subscription *subscription, struct call *call);

#endif
