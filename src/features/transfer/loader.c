#include "features/transfer/loader.h"

#include <inttypes.h>

tally_status loader_begin(struct loader *loader, struct call *call)
{
    struct restore *restore = NULL;
    tally_status status = loader->engine->ops->restore_begin(loader->engine, &restore, call);
    loader->restore = status == TALLY_OK ? restore : NULL;
    return status;
}

static tally_status flush_events(struct loader *loader, struct call *call)
{
    struct batch batch = batch_of(&loader->batch);
    if (batch.record_count == 0) {
        return TALLY_OK;
    }
    tally_status status = loader->engine->ops->restore_records(loader->restore, &batch,
                                                               loader->positions.items, call);
    batch_clear(&loader->batch);
    vector_clear(&loader->positions);
    return status;
}

tally_status loader_add_event(struct loader *loader, const tally_event *event, const char *key,
                              const uint8_t *request_digest, struct call *call)
{
    if (event->position <= loader->last_position || event->position > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID, "position %" PRIu64 " cannot follow %" PRIu64,
                         event->position, loader->last_position);
    }
    loader->last_position = event->position;

    buffer_clear(&loader->encoded);
    record_encode(&loader->encoded, event, key, request_digest);
    vector_push(&loader->positions, event->position);
    if (loader->encoded.failed || loader->positions.failed ||
        !batch_add_record(&loader->batch, buffer_slice(&loader->encoded))) {
        return call_no_memory(call);
    }
    return batch_is_full(&loader->batch) ? flush_events(loader, call) : TALLY_OK;
}

static tally_status flush_registers(struct loader *loader, struct call *call)
{
    struct register_page *page = &loader->page;
    if (page->count == 0) {
        return TALLY_OK;
    }
    tally_status status =
        loader->engine->ops->restore_registers(loader->restore, loader->page_kind, page, call);
    page->count = 0;
    arena_clear(&page->names);
    return status;
}

tally_status loader_add_register(struct loader *loader, enum register_kind kind,
                                 const struct named_value *reg, struct call *call)
{
    bool same_kind = kind == loader->page_kind;
    if (same_kind && strcmp(reg->name, loader->last_name.text) <= 0) {
        return call_fail(call, TALLY_INVALID, "the name \"%s\" is repeated or out of order",
                         reg->name);
    }
    tally_status status = TALLY_OK;
    if (!same_kind || loader->page.count == REGISTER_PAGE_REGISTERS) {
        status = flush_registers(loader, call);
    }
    struct slice name = slice_of_text(reg->name);
    assert(name.size < sizeof loader->last_name.text);
    memcpy(loader->last_name.text, reg->name, name.size + 1);
    loader->page_kind = kind;
    return status == TALLY_OK ? register_page_add(&loader->page, *reg, call) : status;
}

tally_status loader_commit(struct loader *loader, uint64_t head, struct call *call)
{
    if (head < loader->last_position || head > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID,
                         "a head of %" PRIu64 " cannot follow position %" PRIu64, head,
                         loader->last_position);
    }
    tally_status status = flush_events(loader, call);
    if (status == TALLY_OK) {
        status = flush_registers(loader, call);
    }
    return status == TALLY_OK ? loader->engine->ops->restore_commit(loader->restore, head, call)
                              : status;
}

void loader_close(struct loader *loader, struct call *call)
{
    if (loader->restore != NULL) {
        struct call cleanup;
        call_init(&cleanup, call->host, call->timeout_us);
        loader->engine->ops->restore_close(loader->restore, &cleanup);
        cost_add(&call->cost, &cleanup.cost);
    }
    batch_free(&loader->batch);
    vector_free(&loader->positions);
    buffer_free(&loader->encoded);
    arena_free(&loader->page.names);
}
