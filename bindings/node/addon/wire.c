#include "wire.h"

#include "base/timestamp.h"

#define PAGE_BYTES (64 * KIB)

static void *allocate(struct request *request, size_t count, size_t item_size)
{
    void *items = count == 0 ? NULL : arena_array(&request->arena, count, item_size);
    if (items == NULL && count > 0) {
        decoder_fail(&request->decoder);
    }
    return items;
}

void *wire_list(struct request *request, size_t item_size, size_t *count)
{
    size_t wanted = wire_number(request);
    void *items = allocate(request, wanted, item_size);
    *count = items == NULL ? 0 : wanted;
    return items;
}

const char *const *wire_strings(struct request *request, size_t *count)
{
    const char **strings = wire_list(request, sizeof *strings, count);
    for (size_t i = 0; i < *count; i++) {
        strings[i] = wire_string(request);
    }
    return strings;
}

static const void *take_payload(struct request *request, size_t *size, tally_encoding *encoding)
{
    uint64_t kind = wire_number(request);
    if (kind == WIRE_NONE) {
        return NULL;
    }
    struct slice payload = decode_bytes(&request->decoder, wire_number(request));
    *size = payload.size;
    *encoding = kind == WIRE_BYTES ? TALLY_BYTES : TALLY_JSON;
    return payload.bytes;
}

const tally_event *wire_events(struct request *request, size_t *count)
{
    tally_event *events = wire_list(request, sizeof *events, count);
    for (size_t i = 0; i < *count; i++) {
        tally_event *event = &events[i];
        tally_encoding always_json;
        event->type = wire_string(request);
        event->tags = wire_strings(request, &event->tag_count);
        event->data = take_payload(request, &event->data_size, &event->data_encoding);
        event->metadata = take_payload(request, &event->metadata_size, &always_json);
    }
    return events;
}

tally_query wire_query(struct request *request)
{
    size_t count;
    tally_query_item *items = wire_list(request, sizeof *items, &count);
    for (size_t i = 0; i < count; i++) {
        items[i].types = wire_strings(request, &items[i].type_count);
        items[i].tags = wire_strings(request, &items[i].tag_count);
    }
    return (tally_query){items, count};
}

static const tally_condition *take_condition(struct request *request)
{
    tally_condition *condition = allocate(request, wire_flag(request), sizeof *condition);
    if (condition != NULL) {
        condition->query = wire_query(request);
        condition->after = wire_number(request);
    }
    return condition;
}

const tally_command *wire_commands(struct request *request, size_t *count)
{
    tally_command *commands = wire_list(request, sizeof *commands, count);
    for (size_t i = 0; i < *count; i++) {
        commands[i].condition = take_condition(request);
        commands[i].events = wire_events(request, &commands[i].event_count);
    }
    return commands;
}

tally_append_options wire_append_options(struct request *request)
{
    tally_append_options options = TALLY_APPEND_OPTIONS();
    options.key = wire_optional_string(request);
    options.condition = take_condition(request);
    options.ignore_own_events = wire_flag(request);
    return options;
}

tally_counter_options wire_increment(struct request *request, int64_t *delta)
{
    tally_counter_options options = TALLY_COUNTER_OPTIONS();
    *delta = (int64_t)decode_u64(&request->decoder);
    options.key = wire_optional_string(request);
    options.has_min = wire_flag(request);
    options.min = options.has_min ? (int64_t)decode_u64(&request->decoder) : 0;
    options.has_max = wire_flag(request);
    options.max = options.has_max ? (int64_t)decode_u64(&request->decoder) : 0;
    return options;
}

static void put_payload(struct buffer *out, enum wire_payload kind, const void *bytes, size_t size)
{
    buffer_put_varint(out, bytes == NULL ? WIRE_NONE : kind);
    if (bytes != NULL) {
        buffer_put_varint(out, size);
        buffer_put(out, bytes, size);
    }
}

void wire_put_stored(struct buffer *out, const tally_event *event)
{
    char time[TIMESTAMP_BYTES];
    timestamp_format(event->time_us, time);
    buffer_put_varint(out, event->position);
    buffer_put_string(out, time);
    buffer_put_string(out, event->type);
    buffer_put_varint(out, event->tag_count);
    for (size_t i = 0; i < event->tag_count; i++) {
        buffer_put_string(out, event->tags[i]);
    }
    put_payload(out, event->data_encoding == TALLY_BYTES ? WIRE_BYTES : WIRE_JSON, event->data,
                event->data_size);
    put_payload(out, WIRE_JSON, event->metadata, event->metadata_size);
    buffer_put_varint(out, tally_event_erased(event));
}

void wire_put_receipt(struct buffer *out, const tally_receipt *receipt)
{
    buffer_put_varint(out, receipt->first);
    buffer_put_varint(out, receipt->last);
    buffer_put_varint(out, receipt->repeated);
    buffer_put_varint(out, receipt->conflict_command);
    buffer_put_varint(out, receipt->conflict_position);
}

bool wire_page_is_full(const struct buffer *page)
{
    return page->failed || page->size >= PAGE_BYTES;
}

tally_status wire_propose(struct decoder answer, tally_proposal *proposal)
{
    struct request request = {.decoder = answer};
    size_t count;
    const tally_event *events = wire_events(&request, &count);
    tally_status status = request.decoder.failed ? TALLY_NO_MEMORY : TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = tally_proposal_add(proposal, &events[i]);
    }
    arena_free(&request.arena);
    return status;
}
