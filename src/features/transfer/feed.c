#include "features/transfer/feed.h"

#include <inttypes.h>

#include "base/timestamp.h"
#include "core/store.h"

#define YEAR_10000_US (INT64_C(253402300800) * SECOND_US)

tally_status feed_parse(struct feed *feed, struct call *call)
{
    for (;;) {
        size_t size = 0;
        tally_status status = call_check_cancelled(call);
        if (status == TALLY_OK) {
            status = feed->read(feed->context, feed->piece, sizeof feed->piece, &size);
            status = store_callback_result(status, "read", call);
        }
        if (status != TALLY_OK) {
            return status;
        }
        assert(size <= sizeof feed->piece);
        status = size > 0 ? json_parser_feed(&feed->parser, (struct slice){feed->piece, size}, call)
                          : json_parser_finish(&feed->parser, call);
        feed->malformed = status == TALLY_INVALID;
        if (status != TALLY_OK || size == 0) {
            return status;
        }
    }
}

tally_status feed_take_event(struct feed *feed, const struct event_view *view, const char *key,
                             const uint8_t *request_digest, struct record *record,
                             struct call *call)
{
    const tally_event *event = &view->event;
    if (event->position <= feed->last_position || event->position > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID,
                         "position %" PRIu64 " cannot follow %" PRIu64
                         "; positions must rise, from 1 to %" PRIu64 " at most",
                         event->position, feed->last_position, TALLY_MAX_POSITION);
    }
    feed->last_position = event->position;
    buffer_clear(&feed->encoded);
    record_encode_flagged(&feed->encoded, event, key, request_digest, view->flags);
    struct decoder encoded = decoder_of(buffer_slice(&feed->encoded));
    return !feed->encoded.failed && record_decode(&encoded, record) ? TALLY_OK
                                                                    : call_no_memory(call);
}

tally_status feed_take_name(struct feed *feed, enum register_kind kind, const char *name,
                            struct call *call)
{
    if (kind == feed->last_kind && strcmp(name, feed->last_name.text) <= 0) {
        return call_fail(call, TALLY_INVALID, "the name \"%s\" is repeated or out of order", name);
    }
    assert(strlen(name) < sizeof feed->last_name.text);
    memcpy(feed->last_name.text, name, strlen(name) + 1);
    feed->last_kind = kind;
    return TALLY_OK;
}

tally_status feed_take_head(struct feed *feed, uint64_t head, struct call *call)
{
    if (head < feed->last_position || head > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID,
                         "a head of %" PRIu64 " cannot follow position %" PRIu64, head,
                         feed->last_position);
    }
    feed->last_position = head;
    return TALLY_OK;
}

tally_status feed_take_time(void *target, const struct json_value *value, struct call *call)
{
    int64_t *time_us = target;
    if (!timestamp_parse(value->text, time_us)) {
        return call_fail(call, TALLY_INVALID,
                         "\"%.64s\" is not a time in RFC 3339, such as 2026-01-31T23:59:59Z",
                         value->text);
    }
    if (*time_us < 0 || *time_us >= YEAR_10000_US) {
        return call_fail(call, TALLY_INVALID, "the time \"%.64s\" is not in the years 1970 to 9999",
                         value->text);
    }
    return TALLY_OK;
}

static tally_status take_erased(void *target, const struct json_value *value, struct call *call)
{
    *(unsigned *)target |= strcmp(value->text, "true") == 0 ? RECORD_ERASED : 0;
    return TALLY_OK;
}

static tally_status take_erasure(void *target, const struct json_value *value, struct call *call)
{
    *(unsigned *)target |= strcmp(value->text, "true") == 0 ? RECORD_ERASURE : 0;
    return TALLY_OK;
}

const struct json_rule feed_time = {JSON_STRING, "a string", .take = feed_take_time};
const struct json_rule feed_erased = {JSON_BOOLEAN, "true or false", .take = take_erased};
const struct json_rule feed_erasure = {JSON_BOOLEAN, "true or false", .take = take_erasure};

void feed_free(struct feed *feed)
{
    json_parser_free(&feed->parser);
    buffer_free(&feed->encoded);
}
