#include "core/batch.h"

bool batch_add_record(struct batch_builder *builder, struct slice encoded)
{
    struct decoder copy = {.at = arena_copy(&builder->arena, encoded.bytes, encoded.size),
                           .left = encoded.size};
    struct record record;
    if (copy.at == NULL || !record_decode(&copy, &record)) {
        return false;
    }
    vector_push(&builder->records, record);
    builder->record_bytes += record.encoded.size;
    return !builder->records.failed;
}

bool batch_replace_last_record(struct batch_builder *builder, struct slice encoded)
{
    assert(builder->records.count > 0);
    builder->record_bytes -= builder->records.items[--builder->records.count].encoded.size;
    return batch_add_record(builder, encoded);
}

bool batch_add_condition(struct batch_builder *builder, const struct condition *condition)
{
    vector_push(&builder->conditions, *condition);
    return !builder->conditions.failed;
}

struct batch batch_of(const struct batch_builder *builder)
{
    return (struct batch){
        .records = builder->records.items,
        .record_count = builder->records.count,
        .conditions = builder->conditions.items,
        .condition_count = builder->conditions.count,
        .record_bytes = builder->record_bytes,
    };
}

bool batch_is_full(const struct batch_builder *builder)
{
    return builder->arena.size >= BATCH_FULL_BYTES || builder->records.count >= BATCH_FULL_RECORDS;
}

void batch_clear(struct batch_builder *builder)
{
    arena_clear(&builder->arena);
    vector_clear(&builder->records);
    vector_clear(&builder->conditions);
    builder->record_bytes = 0;
}

void batch_free(struct batch_builder *builder)
{
    arena_free(&builder->arena);
    vector_free(&builder->records);
    vector_free(&builder->conditions);
    builder->record_bytes = 0;
}
