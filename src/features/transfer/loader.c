#include "features/transfer/loader.h"

#include "format/version.h"

tally_status loader_begin(struct loader *loader, struct call *call)
{
    struct restore *restore = NULL;
    tally_status status = loader->engine->ops->restore_begin(loader->engine, &restore, call);
    loader->restore = status == TALLY_OK ? restore : NULL;
    return status;
}

tally_status loader_continue(struct loader *loader, uint64_t after, struct call *call)
{
    struct restore *restore = NULL;
    tally_status status =
        loader->engine->ops->restore_continue(loader->engine, after, &restore, call);
    loader->restore = status == TALLY_OK ? restore : NULL;
    return status;
}

static tally_status flush_records(struct loader *loader, struct call *call)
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

tally_status loader_add_record(struct loader *loader, const struct record *record,
                               uint64_t position, struct call *call)
{
    if (record->flags != 0 && loader->restore->format == 1) {
        return format_require_newest(loader->restore->format, "an erased event", call);
    }
    vector_push(&loader->positions, position);
    loader->has_scattered |= scatter_finder_add(&loader->finder, record, position) != 0;
    if (loader->positions.failed || loader->finder.open.failed ||
        !batch_add_record(&loader->batch, record->encoded)) {
        return call_no_memory(call);
    }
    return batch_is_full(&loader->batch) ? flush_records(loader, call) : TALLY_OK;
}

static tally_status flush_registers(struct loader *loader, struct call *call)
{
    const struct engine_ops *ops = loader->engine->ops;
    struct register_page *page = &loader->page;
    if (page->count == 0) {
        return TALLY_OK;
    }
    tally_status status = (loader->page_removes ? ops->restore_remove : ops->restore_registers)(
        loader->restore, loader->page_kind, page, call);
    page->count = 0;
    arena_clear(&page->names);
    return status;
}

static tally_status add_to_page(struct loader *loader, enum register_kind kind, bool removes,
                                struct named_value reg, struct call *call)
{
    bool fits = kind == loader->page_kind && removes == loader->page_removes &&
                loader->page.count < REGISTER_PAGE_REGISTERS;
    tally_status status = fits ? TALLY_OK : flush_registers(loader, call);
    loader->page_kind = kind;
    loader->page_removes = removes;
    return status == TALLY_OK ? register_page_add(&loader->page, reg, call) : status;
}

tally_status loader_add_register(struct loader *loader, enum register_kind kind,
                                 const struct named_value *reg, struct call *call)
{
    return add_to_page(loader, kind, false, *reg, call);
}

tally_status loader_remove_register(struct loader *loader, enum register_kind kind,
                                    const char *name, struct call *call)
{
    return add_to_page(loader, kind, true, (struct named_value){.name = name}, call);
}

tally_status loader_flush(struct loader *loader, struct call *call)
{
    tally_status status = flush_records(loader, call);
    return status == TALLY_OK ? flush_registers(loader, call) : status;
}

tally_status loader_commit(struct loader *loader, const struct receipt *receipt, struct call *call)
{
    struct restore *restore = loader->restore;
    tally_status status = loader_flush(loader, call);
    if (status == TALLY_OK && restore->format > 1 && loader->has_scattered) {
        struct register_page page = {
            .registers = {{.name = SCATTERED_ENTRY, .value = (int64_t)receipt->head}}, .count = 1};
        status = loader->engine->ops->restore_registers(restore, REGISTER_RECEIPT, &page, call);
    }
    if (status == TALLY_OK && restore->format > 1) {
        status = receipt_write(restore, receipt, call);
    }
    return status == TALLY_OK ? loader->engine->ops->restore_commit(restore, receipt->head, call)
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
    vector_free(&loader->finder.open);
    arena_free(&loader->page.names);
    *loader = (struct loader){.engine = loader->engine};
}
