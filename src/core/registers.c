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

static tally_status change(tally_store *store, struct register_change wanted, int64_t *value,
                           tally_call *caller)
{
    struct call call;
    struct write write = {.call = &call, .change = &wanted};
    tally_status status = enter(store, wanted.kind, wanted.name, &call, caller);
    if (status == TALLY_OK && wanted.verb == REGISTER_ADD) {
        status = store_require(value != NULL, "value", &call);
    }
    if (status == TALLY_OK && wanted.kind == REGISTER_CHECKPOINT) {
        status = cursor_check_position(store, "the checkpoint's position", (uint64_t)wanted.operand,
                                       &call);
    }
    if (status == TALLY_OK) {
        status = commit_write(store->engine, &write);
    }
    if (status == TALLY_OK && value != NULL) {
        *value = write.value;
    }
    return store_leave(&call, status, caller);
}

tally_status store_list_registers(tally_store *store, enum register_kind kind,
                                  const char *start_after, tally_visit_fn visit, void *context,
                                  struct call *call)
{
    struct register_page page = {0};
    char after[TALLY_MAX_NAME_BYTES + 1];
    memcpy(after, start_after, strlen(start_after) + 1);
    tally_status status = TALLY_OK;
    do {
        page.count = 0;
        arena_clear(&page.names);
        status = store->engine->ops->register_list(store->engine, kind, after, &page, call);
        for (size_t i = 0; i < page.count && status == TALLY_OK; i++) {
            const struct named_value *reg = &page.registers[i];
            if (name_check("name", reg->name, call) != TALLY_OK) {
                status = call_wrap(call, TALLY_DAMAGED, "a stored counter or checkpoint");
                break;
            }
            memcpy(after, reg->name, strlen(reg->name) + 1);
            status = store_callback_result(visit(context, reg->name, reg->value), "visit", call);
        }
    } while (status == TALLY_OK && page.count > 0);
    arena_free(&page.names);
    return status;
}

static tally_status list(tally_store *store, enum register_kind kind, tally_visit_fn visit,
                         void *context, tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(visit != NULL, "visit", &call);
    }
    if (status == TALLY_OK) {
        status = store_list_registers(store, kind, "", visit, context, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_counter_next(tally_store *store, const char *name, int64_t delta, int64_t *value,
                                tally_call *call)
{
    return change(
        store,
        (struct register_change){
            .kind = REGISTER_COUNTER, .name = name, .verb = REGISTER_ADD, .operand = delta},
        value, call);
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

tally_status tally_counter_list(tally_store *store, tally_visit_fn visit, void *context,
                                tally_call *call)
{
    return list(store, REGISTER_COUNTER, visit, context, call);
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

tally_status tally_checkpoint_reset(tally_store *store, const char *name, uint64_t position,
                                    tally_call *call)
{
    return change(store,
                  (struct register_change){.kind = REGISTER_CHECKPOINT,
                                           .name = name,
                                           .verb = REGISTER_SET,
                                           .operand = (int64_t)position},
                  NULL, call);
}

tally_status tally_checkpoint_list(tally_store *store, tally_visit_fn visit, void *context,
                                   tally_call *call)
{
    return list(store, REGISTER_CHECKPOINT, visit, context, call);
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
