#include "internal/internal.h"

#include "core/append.h"
#include "core/store.h"

_Static_assert(INTERNAL_MOST_SHARED_APPENDS <= APPEND_MOST_SHARED, "a group fits one commit");

bool internal_is_local(const tally_store *store)
{
    return store->engine->local;
}

int64_t internal_timeout_us(const tally_store *store)
{
    return store->timeout_us;
}

struct poll_intervals internal_poll_intervals(const tally_store *store)
{
    return (struct poll_intervals){.shortest_us = store->engine->shortest_poll_us,
                                   .longest_us = store->engine->longest_poll_us};
}

tally_status internal_check_name(const char *what, const char *name, tally_call *caller)
{
    struct call call;
    call_init(&call, &host_system, 0);
    return store_leave(&call, name_check(what, name, &call), caller);
}

static tally_status list(tally_store *store, enum register_kind kind, const char *after,
                         tally_visit_fn visit, void *context, tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_list_registers(store, kind, after, visit, context, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status internal_counter_list(tally_store *store, const char *after, tally_visit_fn visit,
                                   void *context, tally_call *call)
{
    return list(store, REGISTER_COUNTER, after, visit, context, call);
}

tally_status internal_checkpoint_list(tally_store *store, const char *after, tally_visit_fn visit,
                                      void *context, tally_call *call)
{
    return list(store, REGISTER_CHECKPOINT, after, visit, context, call);
}
