#include "internal/internal.h"

#include "core/append.h"
#include "core/cursor.h"
#include "core/listing.h"
#include "core/store.h"

_Static_assert(INTERNAL_MOST_SHARED_APPENDS <= APPEND_MOST_SHARED, "a group fits one commit");

bool internal_is_local(const tally_store *store)
{
    return store->engine->local;
}

tally_status internal_status(tally_store *store, struct store_status *status, tally_call *caller)
{
    struct call call;
    struct log_end end = {0};
    tally_status result = store_enter(store, &call, caller);
    if (result == TALLY_OK) {
        result = cursor_find_end(store, &end, &call);
        *status =
            (struct store_status){store->engine->kind, end.head, end.last_position, end.unfinished};
    }
    return store_leave(&call, result, caller);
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

tally_status internal_counter_list(tally_store *store, const char *prefix, const char *after,
                                   tally_visit_fn visit, void *context, tally_call *call)
{
    return listing_visit(store, REGISTER_COUNTER, prefix, after, visit, context, call);
}
