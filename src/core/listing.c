#include "core/listing.h"

#include "core/store.h"
#include "format/event.h"

static tally_status check_stored_name(enum register_kind kind, const char *name, struct call *call)
{
    const char *separator = strchr(name, REGISTER_KEY_SEPARATOR);
    tally_status status = kind != REGISTER_KEY
                              ? name_check("name", name, call)
                              : register_key_check(register_key_counter(name).text,
                                                   separator == NULL ? "" : separator + 1, call);
    return status == TALLY_OK ? TALLY_OK
                              : call_wrap(call, TALLY_DAMAGED, "a stored counter or checkpoint");
}

tally_status listing_walk(struct engine *engine, struct register_range range, listing_take_fn *take,
                          void *context, struct call *call)
{
    struct register_page page = {0};
    tally_status status = TALLY_OK;
    bool more = true;
    while (status == TALLY_OK && more && !register_range_ends_by(&range, range.from.text)) {
        page.count = 0;
        arena_clear(&page.names);
        status = engine->ops->register_list(engine, &range, &page, call);
        for (size_t i = 0; i < page.count && status == TALLY_OK; i++) {
            status = check_stored_name(range.kind, page.registers[i].name, call);
            if (status == TALLY_OK) {
                status = take(context, &page.registers[i], call);
            }
        }
        more = page.count == REGISTER_PAGE_REGISTERS;
        if (status == TALLY_OK && more) {
            register_range_skip(&range, page.registers[page.count - 1].name);
        }
    }
    arena_free(&page.names);
    return status;
}

struct visiting {
    tally_visit_fn visit;
    void *context;
};

static tally_status visit_one(void *context, const struct named_value *reg, struct call *call)
{
    const struct visiting *visiting = context;
    return store_callback_result(visiting->visit(visiting->context, reg->name, reg->value), "visit",
                                 call);
}

tally_status listing_visit(tally_store *store, enum register_kind kind, const char *prefix,
                           const char *after, tally_visit_fn visit, void *context,
                           tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(visit != NULL, "visit", &call);
    }
    if (status == TALLY_OK) {
        status = store_require(prefix != NULL, "prefix", &call);
    }
    if (status == TALLY_OK && prefix[0] != '\0') {
        status = name_check("prefix", prefix, &call);
    }
    if (status == TALLY_OK) {
        struct register_range range = register_range_of_prefix(kind, prefix);
        register_range_skip(&range, after);
        status = listing_walk(store->engine, range, visit_one,
                              &(struct visiting){.visit = visit, .context = context}, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_counter_list(tally_store *store, tally_visit_fn visit, void *context,
                                tally_call *call)
{
    return listing_visit(store, REGISTER_COUNTER, "", "", visit, context, call);
}

tally_status tally_counter_list_prefix(tally_store *store, const char *prefix, tally_visit_fn visit,
                                       void *context, tally_call *call)
{
    return listing_visit(store, REGISTER_COUNTER, prefix, "", visit, context, call);
}

tally_status tally_checkpoint_list(tally_store *store, tally_visit_fn visit, void *context,
                                   tally_call *call)
{
    return listing_visit(store, REGISTER_CHECKPOINT, "", "", visit, context, call);
}
