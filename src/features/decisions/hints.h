/* Entries that only save time. Reading or writing one waits briefly at most, and a failure leaves
 * the call's message alone: callers go on as if the entry were not there. */
#ifndef TALLY_FEATURES_DECISIONS_HINTS_H
#define TALLY_FEATURES_DECISIONS_HINTS_H

#include "core/store.h"

/* Starts a call for them, which ends when `call` is cancelled. */
static inline void hint_call_begin(struct call *aside, const struct call *call)
{
    call_init(aside, call->host, LESSER(call->timeout_us, 2 * SECOND_US));
    aside->cancelled = call->cancelled;
    aside->context = call->context;
}

/* Charges `call`. Of all failures it passes on only a cancellation. */
static inline tally_status hint_call_end(const struct call *aside, tally_status status,
                                         struct call *call)
{
    cost_add(&call->cost, &aside->cost);
    return status == TALLY_CANCELLED ? call_fail(call, status, "cancelled") : TALLY_OK;
}

/* Replaces `*read`, which is zeroed or an earlier one, with that of the entry `name`. */
static inline tally_status hint_read(tally_store *store, const char *name, struct entry_read *read,
                                     struct call *call)
{
    buffer_free(&read->bytes);
    *read = (struct entry_read){.kind = REGISTER_SNAPSHOT, .name = name};
    return store->engine->ops->entry_read(store->engine, read, call);
}

static inline tally_status hint_write(tally_store *store, struct entry_write write,
                                      struct call *call)
{
    write.kind = REGISTER_SNAPSHOT;
    return store->engine->ops->entry_write(store->engine, &write, call);
}

#endif
