/* tally_read and tally_count. The cursor that a caller gets is that of a selection. */
#include "features/summary/selection.h"
#include "query/prepare.h"

static struct selection *selection_of(tally_cursor *cursor)
{
    return CONTAINER_OF(cursor, struct selection, cursor);
}

static tally_status open_cursor(tally_store *store, const tally_query *query,
                                const tally_read_options *options, bool counts,
                                tally_cursor **opened, struct call *call)
{
    tally_read_options whole;
    tally_status status =
        store_take_sized("tally_read_options", options, &whole, sizeof whole, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct selection *selection = calloc(1, sizeof *selection);
    if (selection == NULL) {
        return call_no_memory(call);
    }
    tally_cursor *cursor = &selection->cursor;
    cursor->store = store;
    tally_query prepared;
    status = query_prepare(query, &cursor->query, &prepared, call);
    if (status == TALLY_OK) {
        status = selection_start(selection, store, &prepared, &whole, counts, call);
    }
    if (status != TALLY_OK) {
        tally_cursor_close(cursor);
        return status;
    }
    *opened = cursor;
    return TALLY_OK;
}

tally_status tally_read(tally_store *store, const tally_query *query,
                        const tally_read_options *options, tally_cursor **cursor,
                        tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (cursor != NULL) {
        *cursor = NULL;
    }
    if (status == TALLY_OK) {
        status = store_require(cursor != NULL, "cursor", &call);
    }
    if (status == TALLY_OK) {
        status = open_cursor(store, query, options, false, cursor, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_cursor_next(tally_cursor *cursor, const tally_event **event, tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(cursor == NULL ? NULL : cursor->store, &call, caller);
    if (event != NULL) {
        *event = NULL;
    }
    if (status == TALLY_OK) {
        status = store_require(event != NULL, "event", &call);
    }
    if (status == TALLY_OK) {
        status = selection_next(selection_of(cursor), event, &call);
    }
    return store_leave(&call, status, caller);
}

void tally_cursor_close(tally_cursor *cursor)
{
    if (cursor != NULL && !store_is_inherited(cursor->store)) {
        selection_stop(selection_of(cursor));
        arena_free(&cursor->query);
        free(selection_of(cursor));
    }
}

tally_status tally_count(tally_store *store, const tally_query *query,
                         const tally_read_options *options, uint64_t *count, tally_call *caller)
{
    struct call call;
    tally_cursor *cursor = NULL;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(count != NULL, "count", &call);
    }
    if (status == TALLY_OK) {
        status = open_cursor(store, query, options, true, &cursor, &call);
    }
    if (status == TALLY_OK) {
        status = selection_count(selection_of(cursor), &call);
    }
    if (status == TALLY_OK) {
        *count = selection_of(cursor)->found;
    }
    tally_cursor_close(cursor);
    return store_leave(&call, status, caller);
}
