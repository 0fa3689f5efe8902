/* The file is a series of frames, one for each batch: a u64 size, then the conditions and records,
 * then a checksum. */
#include "core/spool.h"

#include <errno.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/temporary.h"
#include "query/prepare.h"

struct spool {
    struct stream stream;
    FILE *file;
    uint64_t written; /* frames */
    uint64_t replayed;
    uint64_t record_bytes;
    struct buffer frame;
    struct batch_builder builder;
    struct batch batch;
};

tally_status spool_begin(struct engine *engine, struct stream **stream, struct call *call)
{
    struct spool *spool = calloc(1, sizeof *spool);
    if (spool == NULL) {
        return call_no_memory(call);
    }
    tally_status status = temporary_open(&spool->file, call);
    if (status != TALLY_OK) {
        free(spool);
        return status;
    }
    spool->stream.engine = engine;
    *stream = &spool->stream;
    return TALLY_OK;
}

static void put_names(struct buffer *frame, const char *const *names, size_t count)
{
    buffer_put_varint(frame, count);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(frame, names[i]);
    }
}

static void put_condition(struct buffer *frame, const struct condition *condition)
{
    buffer_put_varint(frame, condition->after);
    buffer_put_varint(frame, condition->at);
    buffer_put_varint(frame, condition->command);
    buffer_put_byte(frame, condition->ignore_own);
    buffer_put_varint(frame, condition->query.item_count);
    for (size_t i = 0; i < condition->query.item_count; i++) {
        const tally_query_item *item = &condition->query.items[i];
        put_names(frame, item->types, item->type_count);
        put_names(frame, item->tags, item->tag_count);
    }
}

tally_status spool_stage(struct stream *stream, const struct batch *batch, struct outcome *outcome,
                         struct call *call)
{
    struct spool *spool = CONTAINER_OF(stream, struct spool, stream);
    struct buffer *frame = &spool->frame;
    buffer_clear(frame);
    buffer_put_varint(frame, batch->condition_count);
    for (size_t i = 0; i < batch->condition_count; i++) {
        put_condition(frame, &batch->conditions[i]);
    }
    for (size_t i = 0; i < batch->record_count; i++) {
        buffer_put(frame, batch->records[i].encoded.bytes, batch->records[i].encoded.size);
    }
    checksum_put(frame, spool->written++);
    spool->record_bytes += batch->record_bytes;
    if (frame->failed) {
        return call_no_memory(call);
    }
    if (fwrite(&frame->size, sizeof frame->size, 1, spool->file) != 1 ||
        fwrite(frame->bytes, frame->size, 1, spool->file) != 1) {
        return temporary_fail("write", call);
    }
    return TALLY_OK;
}

uint64_t spool_record_bytes(struct stream *stream)
{
    return CONTAINER_OF(stream, struct spool, stream)->record_bytes;
}

void spool_rewind(struct stream *stream)
{
    CONTAINER_OF(stream, struct spool, stream)->replayed = 0;
}

/* These read only what has passed its checksum, so they fail only for lack of memory. */
static bool take_names(struct decoder *frame, struct arena *arena, const char *const **names,
                       size_t *count)
{
    *count = (size_t)decode_varint(frame);
    const char **list = arena_array(arena, *count, sizeof *list);
    for (size_t i = 0; list != NULL && i < *count; i++) {
        list[i] = decode_string(frame);
    }
    *names = list;
    return list != NULL;
}

static bool take_condition(struct decoder *frame, struct batch_builder *builder, struct call *call)
{
    struct condition condition;
    condition.after = decode_varint(frame);
    condition.at = (size_t)decode_varint(frame);
    condition.command = decode_varint(frame);
    condition.ignore_own = decode_byte(frame);
    size_t count = (size_t)decode_varint(frame);
    tally_query_item *items = arena_array(&builder->arena, count, sizeof *items);
    bool taken = items != NULL;
    for (size_t i = 0; taken && i < count; i++) {
        taken = take_names(frame, &builder->arena, &items[i].types, &items[i].type_count) &&
                take_names(frame, &builder->arena, &items[i].tags, &items[i].tag_count);
    }

    /* One item is as prepared already, and may hold a key's hidden tag, which would be refused. */
    tally_query given = {.items = items, .item_count = count};
    condition.query = given;
    if (taken && count > 1) {
        taken = query_prepare(&given, &builder->arena, &condition.query, call) == TALLY_OK;
    }
    return taken && batch_add_condition(builder, &condition);
}

static tally_status read_frame(struct spool *spool, struct slice *frame, struct call *call)
{
    size_t size = 0;
    errno = EIO;
    if ((spool->replayed == 0 && fseek(spool->file, 0, SEEK_SET) != 0) ||
        fread(&size, sizeof size, 1, spool->file) != 1 || size > spool->frame.capacity ||
        fread(spool->frame.bytes, size, 1, spool->file) != 1) {
        return temporary_fail("read", call);
    }
    *frame = (struct slice){spool->frame.bytes, size};
    return checksum_take(frame, spool->replayed++) ? TALLY_OK : temporary_fail("read", call);
}

tally_status spool_next(struct stream *stream, const struct batch **batch, struct call *call)
{
    struct spool *spool = CONTAINER_OF(stream, struct spool, stream);
    *batch = NULL;
    if (spool->replayed == spool->written) {
        return TALLY_OK;
    }
    struct slice bytes = {0};
    tally_status status = read_frame(spool, &bytes, call);
    if (status != TALLY_OK) {
        return status;
    }
    batch_clear(&spool->builder);
    struct decoder frame = decoder_of(bytes);
    bool taken = true;
    for (uint64_t conditions = decode_varint(&frame); taken && conditions > 0; conditions--) {
        taken = take_condition(&frame, &spool->builder, call);
    }
    while (taken && frame.left > 0) {
        taken = batch_add_record(&spool->builder, record_skip(&frame));
    }
    if (!taken) {
        return call_no_memory(call);
    }
    spool->batch = batch_of(&spool->builder);
    *batch = &spool->batch;
    return TALLY_OK;
}

void spool_close(struct stream *stream, struct call *call)
{
    struct spool *spool = CONTAINER_OF(stream, struct spool, stream);
    fclose(spool->file);
    buffer_free(&spool->frame);
    batch_free(&spool->builder);
    free(spool);
}
