/* Tally through its public header. */
#include "driver/store.h"
#include "support/measure.h"

struct handle {
    tally_store *store;
    tally_encoding encoding;
};

static void *open_store(const char *url, tally_encoding encoding)
{
    tally_call call = TALLY_CALL();
    struct handle *handle = malloc(sizeof *handle);
    REQUIRE(handle != NULL);
    handle->encoding = encoding;
    require_ok(tally_open(url, &TALLY_OPEN_OPTIONS(.initialize = true), &handle->store, &call),
               &call);
    return handle;
}

static void *open_for_bytes(const char *url)
{
    return open_store(url, TALLY_BYTES);
}

static void *open_for_json(const char *url)
{
    return open_store(url, TALLY_JSON);
}

static void close_store(void *handle)
{
    tally_close(((struct handle *)handle)->store);
    free(handle);
}

static void *share(void *handle)
{
    return handle;
}

static void unshare_handle(void *handle)
{
}

static tally_query query_of(const struct bench_query *query, tally_query_item *item)
{
    *item = (tally_query_item){&query->type, 1, &query->tag, 1};
    return (tally_query){item, query->type != NULL};
}

static uint64_t append(void *client, const struct bench_event *events, size_t count,
                       const struct bench_query *guard)
{
    struct handle *handle = client;
    tally_event converted[BATCH_EVENTS];
    for (size_t i = 0; i < count; i++) {
        converted[i] = (tally_event){events[i].type,    events[i].tags, 2,
                                     events[i].payload, PAYLOAD_BYTES,  handle->encoding};
    }
    tally_query_item item;
    tally_condition condition;
    tally_command command = {converted, count};
    if (guard != NULL) {
        condition = (tally_condition){query_of(guard, &item), guard->after};
        command.condition = &condition;
    }
    tally_call call = TALLY_CALL();
    tally_receipt receipt;
    tally_status status = tally_append(handle->store, &command, 1, NULL, &receipt, &call);
    if (status == TALLY_CONFLICT) {
        return 0;
    }
    require_ok(status, &call);
    return receipt.last;
}

static uint64_t read_events(void *client, const struct bench_query *wanted, bench_visit_fn *visit,
                            void *context)
{
    tally_query_item item;
    tally_query query = query_of(wanted, &item);
    tally_call call = TALLY_CALL();
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    tally_status status = tally_read(((struct handle *)client)->store, &query,
                                     &TALLY_READ_OPTIONS(.after = wanted->after), &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, &call)) == TALLY_OK &&
           event != NULL) {
        visit(context, event->position, event->data, event->data_size);
    }
    require_ok(status, &call);
    uint64_t head = tally_cursor_head(cursor);
    tally_cursor_close(cursor);
    return head;
}

const struct bench_store tally_bytes = {open_for_bytes, close_store, share,
                                        unshare_handle, append,      read_events};
const struct bench_store tally_json = {open_for_json,  close_store, share,
                                       unshare_handle, append,      read_events};
