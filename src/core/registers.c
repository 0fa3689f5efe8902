/* Counters and checkpoints: the public faces of an engine's registers. */
#include <inttypes.h>

#include "base/backoff.h"
#include "core/commit.h"
#include "core/cursor.h"
#include "format/event.h"

static tally_status enter(const tally_store *store, enum register_kind kind, const char *name,
                          struct call *call, const tally_call *caller)
{
    tally_status status = store_enter(store, call, caller);
    if (status == TALLY_OK) {
        status =
            name_check(kind == REGISTER_COUNTER ? "counter name" : "checkpoint name", name, call);
    }
    return status;
}

static tally_status check_position(uint64_t position, struct call *call)
{
    return position <= TALLY_MAX_POSITION
               ? TALLY_OK
               : call_fail(call, TALLY_INVALID, "a position is at most %" PRIu64,
                           TALLY_MAX_POSITION);
}

/* Checkpoints pass through here as int64_t, which may alias their uint64_t. */
static tally_status get(tally_store *store, enum register_kind kind, const char *name,
                        int64_t *value, tally_call *caller)
{
    struct call call;
    int64_t found = 0;
    tally_status status = enter(store, kind, name, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(value != NULL, "the place for the result", &call);
    }
    if (status == TALLY_OK) {
        status = store->engine->ops->register_get(store->engine, kind, name, &found, &call);
    }
    if (status == TALLY_OK) {
        *value = found;
    }
    return store_leave(&call, status, caller);
}

static tally_status apply(tally_store *store, const struct register_change *wanted, int64_t *value,
                          struct call *call)
{
    struct write write = {.call = call, .change = wanted};
    tally_status status = commit_write(store->engine, &write);
    *value = write.value;
    return status;
}

static tally_status change(tally_store *store, struct register_change wanted, int64_t *value,
                           tally_call *caller)
{
    struct call call;
    int64_t result = 0;
    tally_status status = enter(store, wanted.kind, wanted.name, &call, caller);
    if (status == TALLY_OK && wanted.kind == REGISTER_CHECKPOINT) {
        status = cursor_check_position(store, "the checkpoint's position", (uint64_t)wanted.operand,
                                       &call);
    }
    if (status == TALLY_OK) {
        status = apply(store, &wanted, &result, &call);
    }
    if (status == TALLY_OK && value != NULL) {
        *value = result;
    }
    return store_leave(&call, status, caller);
}

tally_status register_change_of_add(const char *name, int64_t delta,
                                    const tally_counter_options *options,
                                    struct register_change *change, struct call *call)
{
    tally_counter_options whole = {0};
    tally_status status =
        store_take_sized("tally_counter_options", options, &whole, sizeof whole, call);
    *change = (struct register_change){.kind = REGISTER_COUNTER,
                                       .name = name,
                                       .verb = REGISTER_ADD,
                                       .operand = delta,
                                       .key = whole.key,
                                       .has_min = whole.has_min,
                                       .has_max = whole.has_max,
                                       .min = whole.min,
                                       .max = whole.max};
    if (status != TALLY_OK) {
        return status;
    }
    if ((!whole.has_min && whole.min != 0) || (!whole.has_max && whole.max != 0)) {
        return call_fail(call, TALLY_INVALID, "a bound is set without has_min or has_max");
    }
    if (whole.has_min && whole.has_max && whole.min > whole.max) {
        return call_fail(call, TALLY_INVALID,
                         "the minimum, %" PRId64 ", is above the maximum, %" PRId64, whole.min,
                         whole.max);
    }
    return whole.key != NULL ? register_key_check(name, whole.key, call)
                             : name_check("counter name", name, call);
}

/* An increment with a key is safe to repeat, and the repeat tells what became of the first. If that
 * fails too, the first may still be on its way, so the outcome stays unknown. */
static tally_status add(tally_store *store, const struct register_change *wanted, int64_t *value,
                        struct call *call)
{
    if (wanted->key == NULL) {
        return apply(store, wanted, value, call);
    }
    struct backoff backoff = backoff_start(call, MILLISECOND_US, 200 * MILLISECOND_US);
    tally_status status = apply(store, wanted, value, call);
    if (status != TALLY_OUTCOME_UNKNOWN) {
        return status;
    }
    while (status == TALLY_OUTCOME_UNKNOWN && backoff_pause(&backoff, call) == TALLY_OK) {
        status = apply(store, wanted, value, call);
    }
    return status == TALLY_OK ? TALLY_OK
                              : call_wrap(call, TALLY_OUTCOME_UNKNOWN,
                                          "key \"%s\" may have been counted", wanted->key);
}

tally_status tally_counter_add(tally_store *store, const char *name, int64_t delta,
                               const tally_counter_options *options, int64_t *value,
                               tally_call *caller)
{
    struct call call;
    struct register_change wanted;
    int64_t result = 0;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = register_change_of_add(name, delta, options, &wanted, &call);
    }
    if (status == TALLY_OK) {
        status = store_require(value != NULL, "value", &call);
    }
    if (status == TALLY_OK) {
        status = add(store, &wanted, &result, &call);
    }
    if (status == TALLY_OK) {
        *value = result;
    }
    return store_leave(&call, status, caller);
}

tally_status tally_counter_next(tally_store *store, const char *name, int64_t delta, int64_t *value,
                                tally_call *call)
{
    return tally_counter_add(store, name, delta, NULL, value, call);
}

tally_status tally_counter_current(tally_store *store, const char *name, int64_t *value,
                                   tally_call *call)
{
    return get(store, REGISTER_COUNTER, name, value, call);
}

tally_status tally_counter_reset(tally_store *store, const char *name, int64_t value,
                                 tally_call *call)
{
    return change(
        store,
        (struct register_change){
            .kind = REGISTER_COUNTER, .name = name, .verb = REGISTER_SET, .operand = value},
        NULL, call);
}

tally_status tally_counter_delete(tally_store *store, const char *name, tally_call *call)
{
    return change(
        store,
        (struct register_change){.kind = REGISTER_COUNTER, .name = name, .verb = REGISTER_DELETE},
        NULL, call);
}

tally_status tally_checkpoint_get(tally_store *store, const char *name, uint64_t *position,
                                  tally_call *call)
{
    return get(store, REGISTER_CHECKPOINT, name, (int64_t *)position, call);
}

tally_status tally_checkpoint_advance(tally_store *store, const char *name, uint64_t position,
                                      uint64_t *current, tally_call *call)
{
    return change(store,
                  (struct register_change){.kind = REGISTER_CHECKPOINT,
                                           .name = name,
                                           .verb = REGISTER_RAISE,
                                           .operand = (int64_t)position},
                  (int64_t *)current, call);
}

static tally_status await_checkpoint(struct engine *engine, const char *name, uint64_t position,
                                     struct call *call)
{
    struct backoff backoff = backoff_start(call, engine->shortest_poll_us,
                                           LESSER(engine->longest_poll_us, 2 * CALL_POLL_US));
    tally_status status = check_position(position, call);
    while (status == TALLY_OK) {
        int64_t reached = 0;
        status = engine->ops->register_get(engine, REGISTER_CHECKPOINT, name, &reached, call);
        if (status != TALLY_OK || (uint64_t)reached >= position) {
            break;
        }
        call_fail(call, TALLY_BUSY, "checkpoint \"%s\" is at %" PRId64 ", short of %" PRIu64, name,
                  reached, position);
        status = backoff_pause(&backoff, call);
    }
    return status;
}

tally_status tally_checkpoint_wait(tally_store *store, const char *name, uint64_t position,
                                   tally_call *caller)
{
    struct call call;
    tally_status status = enter(store, REGISTER_CHECKPOINT, name, &call, caller);
    if (status == TALLY_OK) {
        status = await_checkpoint(store->engine, name, position, &call);
    }
    return store_leave(&call, status, caller);
}
