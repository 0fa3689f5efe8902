#include "internal/freshness.h"

#include "core/cursor.h"

struct freshness freshness_of(const tally_event *event)
{
    const tally_cursor *cursor = CONTAINER_OF(event, tally_cursor, view.event);
    const struct host *host = cursor->store->host;
    return (struct freshness){.erasures = cursor->scan_erasures,
                              .trust_us = cursor_trust_left_us(cursor, host->coarse_us(host))};
}

tally_status freshness_renew(tally_store *store, struct freshness *freshness, tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        freshness->trust_us = cursor_trust_us(store);
        status = cursor_count_erasures(store, &freshness->erasures, &call);
    }
    return store_leave(&call, status, caller);
}
