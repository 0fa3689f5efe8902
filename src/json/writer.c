#include "json/writer.h"

#include <inttypes.h>

#include "base/base64.h"
#include "base/host.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "format/record.h"

/* Spares the strlen of text that is known when compiling. */
#define PUT_LITERAL(out, text) buffer_put(out, "" text, sizeof(text) - 1)

static void put_escape(struct buffer *out, unsigned code_point)
{
    buffer_printf(out, "\\u%04x", code_point);
}

/* Escapes the character at the start of `text`, and returns its length. */
static size_t put_unfit_character(struct buffer *out, const uint8_t *text)
{
    if (text[0] == '"' || text[0] == '\\') {
        buffer_put_byte(out, '\\');
        buffer_put_byte(out, text[0]);
        return 1;
    }
    bool is_c1 = text[0] == 0xc2 && text[1] >= 0x80 && text[1] < 0xa0;
    if (is_c1) {
        put_escape(out, text[1]);
        return 2;
    }
    put_escape(out, text[0] < 0x80 ? text[0] : 0xfffd);
    return 1;
}

static bool is_plain(char character)
{
    return character >= ' ' && character < 0x7f && character != '"' && character != '\\';
}

static void put_escaped_string(struct buffer *out, const char *text)
{
    buffer_put_byte(out, '"');
    while (*text != '\0') {
        struct slice run = {(const uint8_t *)text, strcspn(text, "\"\\")};
        size_t size = text_printable_prefix(run);
        buffer_put(out, text, size);
        text += size;
        if (*text != '\0') {
            text += put_unfit_character(out, (const uint8_t *)text);
        }
    }
    buffer_put_byte(out, '"');
}

void json_put_string(struct buffer *out, const char *text)
{
    size_t size = 0;
    while (is_plain(text[size])) {
        size++;
    }
    uint8_t *room = text[size] == '\0' ? buffer_extend(out, size + 2) : NULL;
    if (room == NULL) {
        put_escaped_string(out, text);
        return;
    }
    room[0] = room[size + 1] = '"';
    memcpy(room + 1, text, size);
}

void json_put_unsigned(struct buffer *out, uint64_t value)
{
    char digits[sizeof "18446744073709551615"];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    buffer_put(out, digits + start, sizeof digits - start);
}

static void put_payload(struct buffer *out, const tally_event *event)
{
    if (event->data != NULL && event->data_encoding == TALLY_BYTES) {
        PUT_LITERAL(out, ",\"data_base64\":\"");
        base64_encode(out, (struct slice){event->data, event->data_size});
        buffer_put_byte(out, '"');
    } else if (event->data != NULL) {
        PUT_LITERAL(out, ",\"data\":");
        buffer_put(out, event->data, event->data_size);
    }
    if (event->metadata != NULL) {
        PUT_LITERAL(out, ",\"metadata\":");
        buffer_put(out, event->metadata, event->metadata_size);
    }
}

void json_put_event_fields(struct buffer *out, const tally_event *event)
{
    char time[TIMESTAMP_BYTES];
    timestamp_format(event->time_us, time);
    PUT_LITERAL(out, "\"position\":");
    json_put_unsigned(out, event->position);
    PUT_LITERAL(out, ",\"time\":\"");
    buffer_put(out, time, sizeof time - 1);
    PUT_LITERAL(out, "\",\"type\":");
    json_put_string(out, event->type);
    PUT_LITERAL(out, ",\"tags\":[");
    for (size_t i = 0; i < event->tag_count; i++) {
        if (i > 0) {
            buffer_put_byte(out, ',');
        }
        json_put_string(out, event->tags[i]);
    }
    buffer_put_byte(out, ']');
    put_payload(out, event);
    if (event_flags(event) & RECORD_ERASED) {
        PUT_LITERAL(out, ",\"erased\":true");
    }
}

void json_put_event(struct buffer *out, const tally_event *event)
{
    buffer_put_byte(out, '{');
    json_put_event_fields(out, event);
    buffer_put_byte(out, '}');
}

void json_put_receipt(struct buffer *out, const tally_receipt *receipt)
{
    PUT_LITERAL(out, "{\"first\":");
    json_put_unsigned(out, receipt->first);
    PUT_LITERAL(out, ",\"last\":");
    json_put_unsigned(out, receipt->last);
    buffer_put_byte(out, '}');
}

void json_put_counter(struct buffer *out, const char *name, int64_t value)
{
    PUT_LITERAL(out, "{\"name\":");
    json_put_string(out, name);
    buffer_printf(out, ",\"value\":%" PRId64 "}", value);
}

static void open_checkpoint(struct buffer *out, const char *name, uint64_t position,
                            const uint64_t *last_position)
{
    PUT_LITERAL(out, "{\"name\":");
    json_put_string(out, name);
    PUT_LITERAL(out, ",\"position\":");
    json_put_unsigned(out, position);
    if (last_position != NULL) {
        PUT_LITERAL(out, ",\"lag\":");
        json_put_unsigned(out, *last_position > position ? *last_position - position : 0);
    }
}

void json_put_checkpoint(struct buffer *out, const char *name, uint64_t position,
                         const uint64_t *last_position)
{
    open_checkpoint(out, name, position, last_position);
    buffer_put_byte(out, '}');
}

void json_put_listed_checkpoint(struct buffer *out, const tally_checkpoint *checkpoint,
                                uint64_t last_position)
{
    open_checkpoint(out, checkpoint->name, checkpoint->position, &last_position);
    if (checkpoint->owner != NULL) {
        PUT_LITERAL(out, ",\"owner\":");
        json_put_string(out, checkpoint->owner);
    }
    if (checkpoint->error != NULL) {
        PUT_LITERAL(out, ",\"error\":{");
        if (checkpoint->error_position != 0) {
            buffer_printf(out, "\"position\":%" PRIu64 ",", checkpoint->error_position);
        }
        PUT_LITERAL(out, "\"message\":");
        json_put_string(out, checkpoint->error);
        buffer_put_byte(out, '}');
    }
    buffer_put_byte(out, '}');
}

void json_put_erasure_report(struct buffer *out, const tally_erasure_report *report)
{
    buffer_printf(out, "{\"matched\":%" PRIu64 ",\"erased\":%" PRIu64 "}", report->matched,
                  report->erased);
}

void json_put_totals(struct buffer *out, const tally_totals *totals)
{
    buffer_printf(out,
                  "{\"events\":%" PRIu64 ",\"counters\":%" PRIu64 ",\"checkpoints\":%" PRIu64
                  ",\"head\":%" PRIu64 "}",
                  totals->events, totals->counters, totals->checkpoints, totals->head);
}

static void put_time(struct buffer *out, const char *before, int64_t time_us)
{
    char time[TIMESTAMP_BYTES];
    timestamp_format(time_us, time);
    buffer_printf(out, "%s\"%s\"", before, time);
}

void json_put_summary(struct buffer *out, const tally_summary *summary)
{
    buffer_printf(out, "{\"events\":%" PRIu64 ",\"head\":%" PRIu64 ",\"types\":{", summary->events,
                  summary->head);
    for (size_t i = 0; i < summary->type_count; i++) {
        buffer_put_text(out, i == 0 ? "" : ",");
        json_put_string(out, summary->types[i].type);
        buffer_printf(out, ":%" PRIu64, summary->types[i].events);
    }
    buffer_printf(out, "},\"bytes\":%" PRIu64, summary->bytes);
    if (summary->events > 0) {
        put_time(out, ",\"earliest\":", summary->earliest_us);
        put_time(out, ",\"latest\":", summary->latest_us);
    }
    buffer_printf(out, ",\"period_seconds\":%" PRId64 ",\"activity\":{",
                  summary->period_us / SECOND_US);
    for (size_t i = 0; i < summary->period_count; i++) {
        put_time(out, i == 0 ? "" : ",", summary->periods[i].start_us);
        buffer_printf(out, ":%" PRIu64, summary->periods[i].events);
    }
    PUT_LITERAL(out, "}}");
}

/* The length of the character at `bytes` if a terminal would obey it, or 0. */
static size_t commanding_size(const uint8_t *bytes, size_t left, unsigned *code_point)
{
    if (bytes[0] == 0x7f) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] == 0xc2 && left >= 2 && bytes[1] < 0xa0) {
        *code_point = bytes[1];
        return 2;
    }
    if (bytes[0] != 0xe2 || left < 3) {
        return 0;
    }
    *code_point = 0x2000U | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
    bool embeds = *code_point >= 0x202a && *code_point <= 0x202e;
    bool isolates = *code_point >= 0x2066 && *code_point <= 0x2069;
    return embeds || isolates ? 3 : 0;
}

void json_put_for_terminal(struct buffer *out, struct slice json)
{
    size_t copied = 0;
    for (size_t at = 0; at < json.size;) {
        unsigned code_point = 0;
        size_t size = commanding_size(json.bytes + at, json.size - at, &code_point);
        if (size > 0) {
            buffer_put(out, json.bytes + copied, at - copied);
            put_escape(out, code_point);
            copied = at + size;
        }
        at += GREATER(size, 1);
    }
    if (copied < json.size) {
        buffer_put(out, json.bytes + copied, json.size - copied);
    }
}
