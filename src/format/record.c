#include "format/record.h"

enum { HAS_DATA = 1, DATA_IS_BYTES = 2, HAS_METADATA = 4, HAS_DIGEST = 8, KNOWN_FLAGS = 63 };

#define TYPE_AT (1 + sizeof(uint64_t)) /* after the flags and the time */

const uint8_t record_erased_digest[RECORD_DIGEST_BYTES] = {0};

static size_t field_size(const void *bytes, size_t size)
{
    uint8_t prefix[VARINT_MAX_BYTES];
    return bytes == NULL ? 0 : store_varint(prefix, size) + size;
}

static uint8_t *put_field(uint8_t *at, const void *bytes, size_t size)
{
    return bytes == NULL ? at : store_bytes(at + store_varint(at, size), bytes, size);
}

static uint8_t *put_string(uint8_t *at, const char *text)
{
    return store_bytes(at, text, strlen(text) + 1);
}

static uint8_t flags_of(const tally_event *event, const uint8_t *request_digest)
{
    bool has_data = event->data != NULL;
    return (uint8_t)((has_data ? HAS_DATA : 0) |
                     (has_data && event->data_encoding == TALLY_BYTES ? DATA_IS_BYTES : 0) |
                     (event->metadata != NULL ? HAS_METADATA : 0) |
                     (request_digest != NULL ? HAS_DIGEST : 0));
}

void record_encode(struct buffer *out, const tally_event *event, const char *key,
                   const uint8_t *request_digest)
{
    record_encode_flagged(out, event, key, request_digest, 0);
}

void record_encode_flagged(struct buffer *out, const tally_event *event, const char *key,
                           const uint8_t *request_digest, unsigned flags)
{
    assert(event->tag_count <= TALLY_MAX_TAGS);

    size_t size = 1 + sizeof(uint64_t) + strlen(event->type) + 1 + 1;
    for (size_t i = 0; i < event->tag_count; i++) {
        size += strlen(event->tags[i]) + 1;
    }
    size += key == NULL ? 0 : 1 + strlen(key) + 1;
    size += field_size(event->data, event->data_size);
    size += field_size(event->metadata, event->metadata_size);
    size += request_digest == NULL ? 0 : RECORD_DIGEST_BYTES;

    buffer_put_varint(out, size);
    uint8_t *at = buffer_extend(out, size);
    if (at == NULL) {
        return;
    }
    *at++ = (uint8_t)(flags_of(event, request_digest) | flags);
    store_u64(at, (uint64_t)event->time_us);
    at = put_string(at + sizeof(uint64_t), event->type);
    *at++ = (uint8_t)(event->tag_count + (key != NULL));
    for (size_t i = 0; i < event->tag_count; i++) {
        at = put_string(at, event->tags[i]);
    }
    if (key != NULL) {
        *at++ = RECORD_KEY_MARK;
        at = put_string(at, key);
    }
    at = put_field(at, event->data, event->data_size);
    at = put_field(at, event->metadata, event->metadata_size);
    if (request_digest != NULL) {
        at = store_bytes(at, request_digest, RECORD_DIGEST_BYTES);
    }
    assert(at == out->bytes + out->size);
}

static inline struct slice take_field(struct decoder *input, bool present)
{
    return present ? decode_bytes(input, decode_varint(input)) : (struct slice){0};
}

/* Where the last of `count` strings ends, or NULL if that is not before `end`. */
static inline const uint8_t *skip_strings(const uint8_t *at, const uint8_t *end, size_t count)
{
    for (; count > 0; count--, at++) {
        at = memchr(at, 0, (size_t)(end - at));
        if (at == NULL) {
            return NULL;
        }
    }
    return at;
}

bool record_decode(struct decoder *input, struct record *record)
{
    record->encoded.bytes = input->at;
    struct slice body = take_field(input, true);
    if (input->failed || body.size <= TYPE_AT) {
        return false;
    }
    const uint8_t *end = body.bytes + body.size;
    uint8_t flags = body.bytes[0];
    record->encoded.size = (size_t)(end - record->encoded.bytes);
    record->flags = flags & (RECORD_ERASED | RECORD_ERASURE);
    record->data_encoding = flags & DATA_IS_BYTES ? TALLY_BYTES : TALLY_JSON;
    record->time_us = (int64_t)load_u64(body.bytes + 1);
    record->type = (const char *)body.bytes + TYPE_AT;

    const uint8_t *at = skip_strings(body.bytes + TYPE_AT, end, 1);
    if (at == NULL || at == end) {
        return false;
    }
    record->tag_count = *at++;
    record->tags = (const char *)at;
    at = skip_strings(at, end, record->tag_count);
    if (at == NULL) {
        return false;
    }
    struct decoder rest = decoder_of((struct slice){at, (size_t)(end - at)});
    record->data = take_field(&rest, flags & HAS_DATA);
    record->metadata = take_field(&rest, flags & HAS_METADATA);
    record->request_digest =
        flags & HAS_DIGEST ? decode_bytes(&rest, RECORD_DIGEST_BYTES).bytes : NULL;

    return decoder_done(&rest) && flags <= KNOWN_FLAGS &&
           (record->tag_count <= TALLY_MAX_TAGS ||
            (record->tag_count == RECORD_MAX_TAGS && record_key(record) != NULL));
}

struct slice record_skip(struct decoder *input)
{
    struct slice rest = {input->at, input->left};
    take_field(input, true);
    return (struct slice){rest.bytes, rest.size - input->left};
}

const char *record_key(const struct record *record)
{
    const char *tag = record->tags;
    for (size_t i = 1; i < record->tag_count; i++) {
        tag = record_next_tag(tag);
    }
    return record->tag_count > 0 && tag[0] == RECORD_KEY_MARK ? tag + 1 : NULL;
}

void record_view(const struct record *record, uint64_t position, struct event_view *view)
{
    size_t count = record->tag_count;
    for (size_t i = 0; i < count; i++) {
        view->tags[i] = i == 0 ? record->tags : record_next_tag(view->tags[i - 1]);
    }
    view->flags = record->flags;
    view->event = (tally_event){
        .type = record->type,
        .tags = view->tags,
        .tag_count = count - (count > 0 && view->tags[count - 1][0] == RECORD_KEY_MARK),
        .data = record->data.bytes,
        .data_size = record->data.size,
        .data_encoding = record->data_encoding,
        .metadata = (const char *)record->metadata.bytes,
        .metadata_size = record->metadata.size,
        .position = position,
        .time_us = record->time_us,
    };
}
