#include "core/cursor.h"

tally_status cursor_start(tally_cursor *cursor, tally_store *store, const tally_query *query,
                          const tally_read_options *options, struct call *call)
{
    uint64_t limit = options->limit == 0 ? UINT64_MAX : options->limit;
    struct scan_request request = {
        .query = *query,
        .after = LESSER(options->after, TALLY_MAX_POSITION),
        .through = LESSER(options->before - 1, TALLY_MAX_POSITION), /* 0 wraps round to no bound */
        .limit = options->head_only ? 0 : limit,
        .backwards = options->backwards,
        .no_wait = options->no_wait,
    };
    struct scan *scan = NULL;
    int64_t start_us = call->host->coarse_us(call->host);
    tally_status status = store->engine->ops->scan_open(store->engine, &request, &scan, call);
    if (status != TALLY_OK) {
        return status;
    }
    assert(scan->head <= request.through);
    cursor->store = store;
    cursor->scan = scan;
    cursor->head = scan->head;
    cursor->last_position = GREATER(scan->head, scan->reserved);
    cursor->erasures = cursor->scan_erasures = scan->erasures;
    cursor->looked_us = start_us;
    cursor->rest = request;
    cursor->rest.through = scan->head;
    cursor->rest.no_wait = false;
    if (request.limit == 0 && !request.backwards) {
        cursor->head = LESSER(cursor->head, request.after);
    }
    return TALLY_OK;
}

tally_status cursor_count_erasures(tally_store *store, uint64_t *erasures, struct call *call)
{
    struct scan *scan = NULL;
    struct scan_request nothing = {.no_wait = true};
    tally_status status = store->engine->ops->scan_open(store->engine, &nothing, &scan, call);
    if (status == TALLY_OK) {
        *erasures = scan->erasures;
        store->engine->ops->scan_close(scan);
    }
    return status;
}

/* Replaces the scan with a new one. After a failure the cursor is as it was. */
static tally_status rescan(tally_cursor *cursor, struct scan_request rest, struct call *call)
{
    struct engine *engine = cursor->store->engine;
    struct scan *scan = NULL;
    tally_status status = engine->ops->scan_open(engine, &rest, &scan, call);
    if (status == TALLY_OK) {
        cursor_stop(cursor);
        cursor->scan = scan;
        cursor->scan_erasures = scan->erasures;
        cursor->rest = rest;
    }
    return status;
}

tally_status cursor_narrow(tally_cursor *cursor, uint64_t after, uint64_t through,
                           struct call *call)
{
    struct scan_request rest = cursor->rest;
    if (after == rest.after && through == rest.through) {
        return TALLY_OK;
    }
    assert(after >= rest.after);
    assert(through <= rest.through);
    if (after >= through) {
        cursor_stop(cursor);
        return TALLY_OK;
    }
    rest.after = after;
    rest.through = through;
    return rescan(cursor, rest, call);
}

tally_status cursor_set_limit(tally_cursor *cursor, uint64_t limit, struct call *call)
{
    struct scan_request rest = cursor->rest;
    rest.limit = limit;
    return rescan(cursor, rest, call);
}

/* Makes sure that the scan holds nothing that a finished erasure has removed. */
static tally_status renew_trust(tally_cursor *cursor, struct call *call)
{
    int64_t now_us = call->host->coarse_us(call->host);
    if (cursor_trust_left_us(cursor, now_us) > 0 || cursor->rest.after >= cursor->rest.through) {
        return TALLY_OK;
    }
    uint64_t erasures = cursor->scan_erasures;
    tally_status status = cursor_count_erasures(cursor->store, &erasures, call);

    /* Damage that hides the count also stops erasures, and the events below it can be saved. */
    status = status == TALLY_DAMAGED ? TALLY_OK : status;
    if (status == TALLY_OK && erasures != cursor->scan_erasures) {
        status = rescan(cursor, cursor->rest, call);
    }
    if (status == TALLY_OK) {
        cursor->looked_us = now_us;
    }
    return status;
}

tally_status cursor_next(tally_cursor *cursor, const tally_event **event, struct call *call)
{
    *event = NULL;
    uint64_t position = 0;
    if (cursor->scan != NULL && cursor->rest.limit > 0) {
        tally_status status = renew_trust(cursor, call);
        if (status == TALLY_OK) {
            status = cursor->store->engine->ops->scan_next(cursor->scan, &cursor->record, &position,
                                                           call);
        }
        if (status != TALLY_OK) {
            return status;
        }
    }
    if (position == 0) {
        cursor_stop(cursor);
        return TALLY_OK;
    }
    assert(position <= cursor->head);
    if (cursor->rest.backwards) {
        cursor->rest.through = position - 1;
    } else {
        cursor->rest.after = position;
    }
    if (--cursor->rest.limit == 0 && !cursor->rest.backwards) {
        cursor->head = position;
    }
    record_view(&cursor->record, position, &cursor->view);
    *event = &cursor->view.event;
    return TALLY_OK;
}

void cursor_stop(tally_cursor *cursor)
{
    if (cursor->scan != NULL) {
        cursor->store->engine->ops->scan_close(cursor->scan);
        cursor->scan = NULL;
    }
}

bool tally_event_erased(const tally_event *event)
{
    return event != NULL && (event_flags(event) & RECORD_ERASED) != 0;
}

uint64_t tally_cursor_head(const tally_cursor *cursor)
{
    return cursor == NULL ? 0 : cursor->head;
}

tally_status cursor_find_end(tally_store *store, struct log_end *end, struct call *call)
{
    const tally_read_options options = {.head_only = true, .backwards = true, .no_wait = true};
    tally_cursor cursor = {0};
    tally_status status = cursor_start(&cursor, store, &(tally_query){0}, &options, call);
    *end = (struct log_end){.head = cursor.head,
                            .last_position = cursor.last_position,
                            .erasures = cursor.erasures,
                            .unfinished = status == TALLY_OK ? cursor.scan->unfinished : 0};
    cursor_stop(&cursor);
    return status;
}

tally_status cursor_check_position(tally_store *store, const char *what, uint64_t position,
                                   struct call *call)
{
    struct log_end end = {0};
    tally_status status = position == 0 ? TALLY_OK : cursor_find_end(store, &end, call);
    return status == TALLY_OK ? position_check(what, position, end.last_position, call) : status;
}

static tally_status give_end(tally_store *store, bool final, uint64_t *position, tally_call *caller)
{
    struct call call;
    struct log_end end;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(position != NULL, final ? "head" : "position", &call);
    }
    if (status == TALLY_OK) {
        status = cursor_find_end(store, &end, &call);
    }
    if (status == TALLY_OK) {
        *position = final ? end.head : end.last_position;
    }
    return store_leave(&call, status, caller);
}

tally_status tally_head(tally_store *store, uint64_t *head, tally_call *caller)
{
    return give_end(store, true, head, caller);
}

tally_status tally_last_position(tally_store *store, uint64_t *position, tally_call *caller)
{
    return give_end(store, false, position, caller);
}
