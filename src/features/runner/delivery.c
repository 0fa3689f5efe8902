#include "features/runner/delivery.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "features/decisions/proposal.h"
#include "features/erasure/erasure.h"

#define BATCH_MOST_BYTES (4 * MIB)

/* NULL when memory runs out. */
static const tally_event *copy_of(const struct record *lent, uint64_t position, struct arena *arena)
{
    struct event_view *view = arena_array(arena, 1, sizeof *view);
    const uint8_t *bytes = arena_copy(arena, lent->encoded.bytes, lent->encoded.size);
    struct decoder input = decoder_of((struct slice){bytes, lent->encoded.size});
    struct record record;
    if (view == NULL || bytes == NULL || !record_decode(&input, &record)) {
        return NULL;
    }
    record_view(&record, position, view);
    return &view->event;
}

tally_status delivery_gather(struct delivery *delivery, tally_subscription *subscription,
                             size_t most, uint64_t wait_ms, struct call *call)
{
    vector_clear(&delivery->events);
    arena_clear(&delivery->copies);
    for (size_t bytes = 0; delivery->events.count < most && bytes < BATCH_MOST_BYTES; wait_ms = 0) {
        const tally_event *event = NULL;
        tally_status status = subscription_next(subscription, wait_ms, &event, call);
        delivery->drained = event == NULL;
        if (event == NULL) {
            return status;
        }
        const struct record *record = &subscription_cursor(subscription)->record;
        bytes += record->encoded.size;
        event = most == 1 ? event : copy_of(record, event->position, &delivery->copies);
        vector_push(&delivery->events, event);
        if (event == NULL || delivery->events.failed) {
            return call_no_memory(call);
        }
    }
    return TALLY_OK;
}

/* A reaction is an append with a key made of the checkpoint's name and the event's position. The
 * key travels with the events, so neither a crash, a rival, a reset nor an import repeats it. */
static tally_status react(tally_store *store, const tally_runner *runner, const tally_event *event,
                          bool *handler_failed, struct call *call)
{
    uint8_t digest[HASH128_BYTES];
    hash128(slice_of_text(runner->checkpoint), digest);
    char key[80];
    snprintf(key, sizeof key, "tally.reaction:%016" PRIx64 "%016" PRIx64 ":%" PRIu64,
             load_u64(digest), load_u64(digest + 8), event->position);

    tally_proposal proposal = {.call = call};
    struct append *append = &proposal.append;
    tally_status status = append_begin(append, store, &TALLY_APPEND_OPTIONS(.key = key), call);
    append->first_outcome_stands = true;
    if (status == TALLY_OK) {
        status = append_find_outcome(append, call);
    }
    if (status == TALLY_OK && !append->receipt.repeated) {
        status = runner->react(runner->context, event, &proposal);
        *handler_failed =
            proposal.status == TALLY_OK ? status != TALLY_OK : proposal.status == TALLY_INVALID;
        status = proposal.status != TALLY_OK ? proposal.status
                                             : store_callback_result(status, "react", call);
        if (status == TALLY_OK && append->event_count > 0) {
            status = append_commit(append, call);
            *handler_failed = status == TALLY_INVALID;
        }
    }
    append_end(append, call);
    return status;
}

/* An erasure is recorded before it is carried out. A handler that reads its events again on seeing
 * the record must find them erased. */
static tally_status finish_erasures(const struct delivery *delivery, tally_store *store,
                                    struct call *call)
{
    for (size_t i = 0; i < delivery->events.count; i++) {
        if (event_flags(delivery->events.items[i]) & RECORD_ERASURE) {
            return call_wrap(call, erasure_finish(store, call), "finish an erasure");
        }
    }
    return TALLY_OK;
}

tally_status delivery_hand_over(const struct delivery *delivery, tally_store *store,
                                const tally_runner *runner, bool *handler_failed, struct call *call)
{
    const tally_event *const *events = delivery->events.items;
    *handler_failed = false;
    tally_status status = finish_erasures(delivery, store, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (runner->react != NULL) {
        return react(store, runner, events[0], handler_failed, call);
    }
    status = runner->handle != NULL
                 ? runner->handle(runner->context, events[0])
                 : runner->handle_batch(runner->context, events, delivery->events.count);
    *handler_failed = status != TALLY_OK;
    return store_callback_result(status, runner->handle != NULL ? "handle" : "handle_batch", call);
}

void delivery_free(struct delivery *delivery)
{
    vector_free(&delivery->events);
    arena_free(&delivery->copies);
}
