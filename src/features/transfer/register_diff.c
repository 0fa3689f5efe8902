#include "features/transfer/register_diff.h"

static tally_status spool_register(struct register_diff *diff, struct item_spool *spool,
                                   enum register_kind kind, const struct named_value *reg,
                                   struct call *call)
{
    buffer_clear(&diff->scratch);
    buffer_put_string(&diff->scratch, reg->name);
    buffer_put_u64(&diff->scratch, (uint64_t)reg->value);
    buffer_put_u64(&diff->scratch, (uint64_t)reg->delta);
    return diff->scratch.failed ? call_no_memory(call)
                                : item_spool_add(spool, kind, buffer_slice(&diff->scratch), call);
}

/* Gives no name at the end. */
static tally_status next_register(struct item_spool *spool, enum register_kind *kind,
                                  struct named_value *reg, struct call *call)
{
    uint64_t number = 0;
    struct slice bytes;
    tally_status status = item_spool_next(spool, &number, &bytes, call);
    *kind = (enum register_kind)number;
    *reg = (struct named_value){0};
    if (bytes.bytes != NULL) {
        struct decoder fields = decoder_of(bytes);
        reg->name = decode_string(&fields);
        reg->value = (int64_t)decode_u64(&fields);
        reg->delta = (int64_t)decode_u64(&fields);
    }
    return status;
}

tally_status register_diff_want(struct register_diff *diff, enum register_kind kind,
                                const struct named_value *reg, struct call *call)
{
    return spool_register(diff, &diff->wanted, kind, reg, call);
}

static tally_status advance(struct register_diff *diff, struct call *call)
{
    return next_register(&diff->wanted, &diff->next_kind, &diff->next, call);
}

/* The wanted registers of the kind below `name`, or all for NULL, are new. */
static tally_status write_new(struct register_diff *diff, enum register_kind kind, const char *name,
                              struct call *call)
{
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && diff->next.name != NULL && diff->next_kind == kind &&
           (name == NULL || strcmp(diff->next.name, name) < 0)) {
        status = spool_register(diff, &diff->writes, kind, &diff->next, call);
        status = status == TALLY_OK ? advance(diff, call) : status;
    }
    return status;
}

/* A counter's keys come together. */
static void note_key(struct register_diff *diff, const char *name, bool kept)
{
    *(kept ? &diff->keeper : &diff->loser) = register_key_counter(name);
    if (diff->rewound.text[0] == '\0' && strcmp(diff->keeper.text, diff->loser.text) == 0) {
        diff->rewound = diff->keeper;
    }
}

static tally_status compare_stored(struct register_diff *diff, enum register_kind kind,
                                   const struct named_value *stored, struct call *call)
{
    tally_status status = write_new(diff, kind, stored->name, call);
    if (status != TALLY_OK) {
        return status;
    }
    const struct named_value *next = &diff->next;
    bool stays =
        next->name != NULL && diff->next_kind == kind && strcmp(next->name, stored->name) == 0;
    bool differs = !stays || next->value != stored->value ||
                   (kind == REGISTER_KEY && next->delta != stored->delta);
    bool rises = stays && kind == REGISTER_COUNTER && next->value > stored->value;
    diff->stored_digest += receipt_hash_of(kind, stored);
    diff->stored_count++;
    diff->common_count += stays;
    if (differs && !rises && kind != REGISTER_CHECKPOINT && diff->undone.text[0] == '\0') {
        diff->undone = register_key_counter(stored->name);
    }
    if (kind == REGISTER_KEY) {
        note_key(diff, stored->name, !differs);
    }
    if (!stays) {
        return spool_register(diff, &diff->removals, kind, stored, call);
    }
    status = differs ? spool_register(diff, &diff->writes, kind, next, call) : TALLY_OK;
    return status == TALLY_OK ? advance(diff, call) : status;
}

static tally_status compare_kind(struct register_diff *diff, struct restore *restore,
                                 enum register_kind kind, struct call *call)
{
    struct register_range range = {.kind = kind};
    struct register_page page = {0};
    tally_status status = TALLY_OK;
    do {
        page.count = 0;
        arena_clear(&page.names);
        status = restore->engine->ops->restore_list(restore, &range, &page, call);
        for (size_t i = 0; i < page.count && status == TALLY_OK; i++) {
            status = compare_stored(diff, kind, &page.registers[i], call);
        }
        if (status == TALLY_OK && page.count > 0) {
            register_range_skip(&range, page.registers[page.count - 1].name);
        }
    } while (status == TALLY_OK && page.count == REGISTER_PAGE_REGISTERS);
    arena_free(&page.names);
    return status == TALLY_OK ? write_new(diff, kind, NULL, call) : status;
}

tally_status register_diff_compare(struct register_diff *diff, struct restore *restore,
                                   struct call *call)
{
    static const enum register_kind kinds[] = {REGISTER_CHECKPOINT, REGISTER_KEY, REGISTER_COUNTER};
    tally_status status = advance(diff, call);
    for (size_t i = 0; i < COUNT_OF(kinds) && status == TALLY_OK; i++) {
        status = compare_kind(diff, restore, kinds[i], call);
    }
    return status;
}

static tally_status apply_all(struct item_spool *spool, bool removes, struct loader *loader,
                              struct call *call)
{
    enum register_kind kind;
    struct named_value reg;
    tally_status status = next_register(spool, &kind, &reg, call);
    while (status == TALLY_OK && reg.name != NULL) {
        status = removes ? loader_remove_register(loader, kind, reg.name, call)
                         : loader_add_register(loader, kind, &reg, call);
        status = status == TALLY_OK ? next_register(spool, &kind, &reg, call) : status;
    }
    return status;
}

tally_status register_diff_apply(struct register_diff *diff, struct loader *loader,
                                 struct call *call)
{
    tally_status status = apply_all(&diff->removals, true, loader, call);
    return status == TALLY_OK ? apply_all(&diff->writes, false, loader, call) : status;
}

void register_diff_free(struct register_diff *diff)
{
    item_spool_free(&diff->wanted);
    item_spool_free(&diff->removals);
    item_spool_free(&diff->writes);
    buffer_free(&diff->scratch);
}
