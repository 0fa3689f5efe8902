#include "core/subscription.h"

#include <stdlib.h>

#include "core/cursor.h"
#include "core/query.h"

struct tally_subscription {
    tally_store *store;
    tally_subscribe_options options;
    tally_query query;
    struct arena arena;

    uint64_t position;
    tally_cursor cursor;
    bool reading;
    bool caught_up;
    uint64_t generation; /* the watch's, from just before the last read began */

    struct listener listener;
    struct bell bell;
};

static void on_change(void *context)
{
    tally_subscription *subscription = context;
    const struct host *host = subscription->store->host;
    host->ring(host, &subscription->bell);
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
    fresh->position = LESSER(options->after, TALLY_MAX_POSITION);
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
        (subscription->caught_up && generation == subscription->generation)) {
        return TALLY_OK;
    }
    tally_read_options options = {.after = subscription->position, .no_wait = true};
    tally_status status = cursor_start(&subscription->cursor, subscription->store,
                                       &subscription->query, &options, call);
    if (status == TALLY_OK) {
        subscription->reading = true;
        subscription->generation = generation;
    }
    return status;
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
        subscription->caught_up = true;
    }
    return status;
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

    int64_t until_us = call_now_us(call);
    if (was_caught_up) {
        bool endless = wait_ms > (uint64_t)(NEVER_US / 2 / MILLISECOND_US);
        until_us = endless ? NEVER_US : until_us + (int64_t)wait_ms * MILLISECOND_US;
    }
    while (status == TALLY_OK && *event == NULL) {
        if (!watch_arm(&subscription->store->watch, &subscription->listener,
                       subscription->generation)) {
            on_change(subscription);
        }
        if (call_now_us(call) >= until_us) {
            break;
        }
        /* A stream of events that do not match can keep the bell ringing for ever. */
        status = call_check_cancelled(call);
        if (status == TALLY_OK) {
            status = call_wait(call, &subscription->bell, until_us);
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
        status = subscription_next(subscription, wait_ms, event, &call);
    }
    return store_leave(&call, status, caller);
}

uint64_t tally_subscription_position(const tally_subscription *subscription)
{
    return subscription == NULL ? 0 : subscription->position;
}

void tally_subscription_close(tally_subscription *subscription)
{
    if (subscription != NULL) {
        watch_remove(&subscription->store->watch, &subscription->listener);
        discard(subscription);
    }
}
