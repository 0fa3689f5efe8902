#include "features/subscription.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/cursor.h"
#include "query/prepare.h"

struct tally_subscription {
    tally_store *store;
    tally_subscribe_options options;
    tally_query query;
    struct arena arena;

    uint64_t position;
    tally_cursor cursor;
    bool reading;
    bool has_read; /* a read has ended */
    uint64_t goal; /* the log's last position when the first read began */
    bool caught_up;
    uint64_t generation; /* the watch's, from just before the last read began */

    struct listener listener;
    struct parker parker;
};

static void on_change(void *context)
{
    tally_subscription *subscription = context;
    const struct host *host = subscription->store->host;
    host->unpark(host, &subscription->parker);
    if (subscription->options.notify != NULL) {
        subscription->options.notify(subscription->options.context);
    }
}

static void discard(tally_subscription *subscription)
{
    cursor_stop(&subscription->cursor);
    arena_free(&subscription->arena);
    free(subscription);
}

tally_status subscription_open(tally_store *store, const tally_query *query,
                               const tally_subscribe_options *options,
                               tally_subscription **subscription, struct call *call)
{
    tally_subscription *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        return call_no_memory(call);
    }
    fresh->store = store;
    fresh->options = *options;
    fresh->position = options->after;
    fresh->listener = (struct listener){.notify = on_change, .context = fresh};
    tally_status status = query_prepare(query, &fresh->arena, &fresh->query, call);
    if (status == TALLY_OK) {
        status = watch_add(&store->watch, &fresh->listener, call);
    }
    if (status != TALLY_OK) {
        discard(fresh);
        return status;
    }
    *subscription = fresh;
    return TALLY_OK;
}

static tally_status start_read_if_due(tally_subscription *subscription, struct call *call)
{
    uint64_t generation = atomic_load(&subscription->store->watch.generation);
    if (subscription->reading ||
        (subscription->has_read && generation == subscription->generation)) {
        return TALLY_OK;
    }
    tally_cursor *cursor = &subscription->cursor;
    tally_read_options options = {.after = subscription->position, .no_wait = true};
    tally_status status =
        cursor_start(cursor, subscription->store, &subscription->query, &options, call);
    if (status == TALLY_OK) {
        status = position_check("the position to follow from", subscription->position,
                                cursor->last_position, call);
    }
    if (status != TALLY_OK) {
        cursor_stop(cursor);
        return status;
    }
    subscription->goal = subscription->has_read ? subscription->goal : cursor->last_position;
    subscription->reading = true;
    subscription->generation = generation;
    return TALLY_OK;
}

/* Takes one step of the read that is open or due. */
static tally_status take(tally_subscription *subscription, const tally_event **event,
                         struct call *call)
{
    tally_status status = start_read_if_due(subscription, call);
    if (status != TALLY_OK || !subscription->reading) {
        return status;
    }
    status = cursor_next(&subscription->cursor, event, call);
    if (*event != NULL) {
        subscription->position = (*event)->position;
    } else if (status == TALLY_OK) {
        subscription->position = GREATER(subscription->position, subscription->cursor.head);
        subscription->reading = false;
        subscription->has_read = true;
        subscription->caught_up = subscription->position >= subscription->goal;
    }
    return status;
}

static int64_t end_of_wait_us(uint64_t wait_ms, const struct call *call)
{
    bool endless = wait_ms > (uint64_t)(NEVER_US / 2 / MILLISECOND_US);
    return endless ? NEVER_US : call_now_us(call) + (int64_t)wait_ms * MILLISECOND_US;
}

tally_status subscription_next(tally_subscription *subscription, uint64_t wait_ms,
                               const tally_event **event, struct call *call)
{
    *event = NULL;
    bool was_caught_up = subscription->caught_up;
    bool was_reading = subscription->reading;
    tally_status status = take(subscription, event, call);
    if (status == TALLY_OK && *event == NULL && was_caught_up && was_reading) {
        status = take(subscription, event, call); /* an old read ended; a new one may be due */
    }
    if (status != TALLY_OK || *event != NULL) {
        return status;
    }

    int64_t until_us = end_of_wait_us(wait_ms, call);
    while (status == TALLY_OK && *event == NULL) {
        if (!watch_arm(&subscription->store->watch, &subscription->listener,
                       subscription->generation)) {
            on_change(subscription);
        }
        if (subscription->caught_up != was_caught_up || call_now_us(call) >= until_us) {
            break;
        }
        /* A stream of events that do not match can keep waking this thread for ever. */
        status = call_check_cancelled(call);
        if (status == TALLY_OK) {
            status = call_wait(call, &subscription->parker, until_us);
        }
        if (status == TALLY_BUSY) {
            return TALLY_OK;
        }
        if (status == TALLY_OK) {
            status = take(subscription, event, call);
        }
    }
    return status;
}

const tally_cursor *subscription_cursor(const tally_subscription *subscription)
{
    return &subscription->cursor;
}

tally_status subscription_fail_held_up(const tally_subscription *subscription, struct call *call)
{
    return call_fail(call, TALLY_BUSY,
                     "not caught up: an append that is unfinished just above position %" PRIu64
                     " is in the way, and the log reaches %" PRIu64,
                     subscription->position, subscription->goal);
}

/* For callers who take the first NULL to mean "caught up". */
static tally_status next_or_catch_up(tally_subscription *subscription, uint64_t wait_ms,
                                     const tally_event **event, struct call *call)
{
    uint64_t timeout_ms = (uint64_t)(call->timeout_us / MILLISECOND_US);
    tally_status status =
        subscription_next(subscription, GREATER(wait_ms, timeout_ms), event, call);
    return status == TALLY_OK && *event == NULL && !subscription->caught_up
               ? subscription_fail_held_up(subscription, call)
               : status;
}

tally_status tally_subscribe(tally_store *store, const tally_query *query,
                             const tally_subscribe_options *options,
                             tally_subscription **subscription, tally_call *caller)
{
    struct call call;
    tally_subscribe_options whole;
    tally_status status = store_enter(store, &call, caller);
    if (subscription != NULL) {
        *subscription = NULL;
    }
    if (status == TALLY_OK) {
        status = store_require(subscription != NULL, "subscription", &call);
    }
    if (status == TALLY_OK) {
        status = store_take_sized("tally_subscribe_options", options, &whole, sizeof whole, &call);
    }
    if (status == TALLY_OK) {
        status = cursor_check_position(store, "the position to follow from", whole.after, &call);
    }
    if (status == TALLY_OK) {
        status = subscription_open(store, query, &whole, subscription, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_subscription_next(tally_subscription *subscription, uint64_t wait_ms,
                                     const tally_event **event, tally_call *caller)
{
    struct call call;
    tally_status status =
        store_enter(subscription == NULL ? NULL : subscription->store, &call, caller);
    if (event != NULL) {
        *event = NULL;
    }
    if (status == TALLY_OK) {
        status = store_require(event != NULL, "event", &call);
    }
    if (status == TALLY_OK) {
        status = subscription->caught_up || subscription->options.notify != NULL
                     ? subscription_next(subscription, wait_ms, event, &call)
                     : next_or_catch_up(subscription, wait_ms, event, &call);
    }
    return store_leave(&call, status, caller);
}

uint64_t tally_subscription_position(const tally_subscription *subscription)
{
    return subscription == NULL ? 0 : subscription->position;
}

bool tally_subscription_caught_up(const tally_subscription *subscription)
{
    return subscription != NULL && subscription->caught_up;
}

void tally_subscription_close(tally_subscription *subscription)
{
    if (subscription != NULL && !store_is_inherited(subscription->store)) {
        watch_remove(&subscription->store->watch, &subscription->listener);
        discard(subscription);
    }
}
