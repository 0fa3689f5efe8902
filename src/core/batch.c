#include "core/batch.h"

bool batch_add_record(struct batch_builder *builder, struct slice encoded)
{
    struct decoder copy = {arena_copy(&builder->arena, encoded.bytes, encoded.size), encoded.size,
                           false};
    struct record record;
    if (copy.at == NULL || !record_decode(&copy, &record)) {
        return false;
    }
    buffer_put(&builder->records, &record, sizeof record);
    builder->record_bytes += record.encoded.size;
    return !builder->records.failed;
}

bool batch_replace_last_record(struct batch_builder *builder, struct slice encoded)
{
    struct batch batch = batch_of(builder);
    assert(batch.record_count > 0);
    builder->record_bytes -= batch.records[batch.record_count - 1].encoded.size;
    builder->records.size -= sizeof(struct record);
    return batch_add_record(builder, encoded);
}

bool batch_add_condition(struct batch_builder *builder, const struct condition *condition)
{
    buffer_put(&builder->conditions, condition, sizeof *condition);
    return !builder->conditions.failed;
}

struct batch batch_of(const struct batch_builder *builder)
{
    return (struct batch){
        .records = (const void *)builder->records.bytes,
        .record_count = builder->records.size / sizeof(struct record),
        .conditions = (const void *)builder->conditions.bytes,
        .condition_count = builder->conditions.size / sizeof(struct condition),
        .record_bytes = builder->record_bytes,
    };
}

bool batch_is_full(const struct batch_builder *builder)
{
    return builder->arena.size >= BATCH_FULL_BYTES ||
           batch_of(builder).record_count >= BATCH_FULL_RECORDS;
}

void batch_clear(struct batch_builder *builder)
{
    arena_clear(&builder->arena);
    buffer_clear(&builder->records);
    buffer_clear(&builder->conditions);
    builder->record_bytes = 0;
}

void batch_free(struct batch_builder *builder)
{
    arena_free(&builder->arena);
    buffer_free(&builder->records);
    buffer_free(&builder->conditions);
    builder->record_bytes = 0;
}
