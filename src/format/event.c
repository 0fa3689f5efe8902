#include "format/event.h"

#include "base/syntax.h"
#include "base/text.h"

tally_status name_check(const char *what, const char *name, struct call *call)
{
    if (name == NULL || name[0] == '\0') {
        return call_fail(call, TALLY_INVALID, "a %s must not be empty", what);
    }
    struct slice text = {(const uint8_t *)name, strnlen(name, TALLY_MAX_NAME_BYTES + 1)};
    if (text.size > TALLY_MAX_NAME_BYTES) {
        return call_fail(call, TALLY_INVALID, "%s \"%.32s...\" is longer than %d bytes", what, name,
                         TALLY_MAX_NAME_BYTES);
    }
    if (text_printable_prefix(text) < text.size) {
        return call_fail(call, TALLY_INVALID, "%s \"%s\" %s", what, name,
                         text_is_utf8(text) ? "has a control character" : "is not valid UTF-8");
    }
    return TALLY_OK;
}

static tally_status clean_tags(const tally_event *event, struct event_view *view, struct call *call)
{
    if (event->tag_count > 0 && event->tags == NULL) {
        return call_fail(call, TALLY_INVALID, "the list of tags is NULL");
    }
    size_t count = 0;
    for (size_t i = 0; i < event->tag_count; i++) {
        tally_status status = name_check("tag", event->tags[i], call);
        if (status != TALLY_OK) {
            return status;
        }
        size_t same = 0;
        while (same < count && strcmp(view->tags[same], event->tags[i]) != 0) {
            same++;
        }
        if (same == TALLY_MAX_TAGS) {
            return call_fail(call, TALLY_INVALID, "an event has at most %d tags", TALLY_MAX_TAGS);
        }
        if (same == count) {
            view->tags[count++] = event->tags[i];
        }
    }
    view->event.tags = view->tags;
    view->event.tag_count = count;
    return TALLY_OK;
}

static tally_status refuse_payload_size(struct call *call)
{
    return call_fail(call, TALLY_INVALID, "data and metadata exceed the limit of %d bytes",
                     TALLY_MAX_PAYLOAD_BYTES);
}

/* The index just past the string that opens at `at`, or the end of the text. */
static size_t string_end(struct slice text, size_t at)
{
    for (const uint8_t *quote; (quote = memchr(text.bytes + at + 1, '"', text.size - at - 1));) {
        at = (size_t)(quote - text.bytes);
        size_t backslashes = 0;
        while (text.bytes[at - 1 - backslashes] == '\\') {
            backslashes++;
        }
        if (backslashes % 2 == 0) {
            return at + 1;
        }
    }
    return text.size;
}

/* Copies JSON without its spacing, and holds it to the limits. Writing it anew from parsed values
 * would not keep every string as it was: a lone surrogate's escape has no UTF-8. */
static tally_status compact(const char *what, struct slice text, struct buffer *out,
                            struct call *call)
{
    buffer_clear(out);
    size_t copied = 0;
    size_t depth = 0;
    for (size_t at = 0; at < text.size;) {
        uint8_t byte = text.bytes[at];
        if (byte <= ' ') {
            if (syntax_is_false_spacing(byte)) {
                return call_fail(call, TALLY_INVALID, "%s is not JSON: " SYNTAX_FALSE_SPACING,
                                 what);
            }
            buffer_put(out, text.bytes + copied, at - copied);
            copied = at + 1;
        }
        depth += byte == '[' || byte == '{';
        depth -= depth > 0 && (byte == ']' || byte == '}');
        if (depth > TALLY_MAX_JSON_DEPTH) {
            return call_fail(call, TALLY_INVALID, "%s is nested more than %d deep", what,
                             TALLY_MAX_JSON_DEPTH);
        }
        at = byte == '"' ? string_end(text, at) : at + 1;
        if (out->size + (at - copied) > TALLY_MAX_PAYLOAD_BYTES) {
            return refuse_payload_size(call);
        }
    }
    buffer_put(out, text.bytes + copied, text.size - copied);
    return out->failed ? call_no_memory(call) : TALLY_OK;
}

static tally_status check_json(const char *what, struct slice text, struct call *call)
{
    if (!text_is_utf8(text)) {
        return call_fail(call, TALLY_INVALID, "%s is not valid UTF-8", what);
    }
    struct syntax syntax = {0};
    tally_status status = syntax_feed(&syntax, text, true);
    if (status == TALLY_INVALID) {
        call_fail(call, status, "%s is not JSON: %.*s", what, (int)strcspn(syntax.cause, "\n"),
                  syntax.cause);
    }
    syntax_free(&syntax);
    return status == TALLY_NO_MEMORY ? call_no_memory(call) : status;
}

static tally_status clean_json(const char *what, const void *bytes, size_t size, struct buffer *out,
                               struct call *call)
{
    struct slice text = {bytes, size};
    tally_status status = compact(what, text, out, call);
    return status == TALLY_OK ? check_json(what, text, call) : status;
}

static tally_status clean_payload(struct clean_event *clean, struct call *call)
{
    tally_event *event = &clean->view.event;
    if ((event->data == NULL && event->data_size > 0) ||
        (event->metadata == NULL && event->metadata_size > 0)) {
        return call_fail(call, TALLY_INVALID, "data or metadata is NULL but has a size");
    }
    if (event->data_encoding != TALLY_JSON && event->data_encoding != TALLY_BYTES) {
        return call_fail(call, TALLY_INVALID, "unknown data encoding %d", event->data_encoding);
    }
    tally_status status = TALLY_OK;
    if (event->data != NULL && event->data_encoding == TALLY_JSON) {
        status = clean_json("data", event->data, event->data_size, &clean->data, call);
        event->data = clean->data.bytes;
        event->data_size = clean->data.size;
    }
    if (status == TALLY_OK && event->metadata != NULL) {
        status =
            clean_json("metadata", event->metadata, event->metadata_size, &clean->metadata, call);
        event->metadata = (const char *)clean->metadata.bytes;
        event->metadata_size = clean->metadata.size;
    }
    if (status == TALLY_OK && event->data_size > TALLY_MAX_PAYLOAD_BYTES - event->metadata_size) {
        status = refuse_payload_size(call);
    }
    return status;
}

tally_status event_clean(const tally_event *event, struct clean_event *clean, struct call *call)
{
    clean->view.event = *event;
    tally_status status = name_check("type", event->type, call);
    if (status == TALLY_OK) {
        status = clean_tags(event, &clean->view, call);
    }
    return status == TALLY_OK ? clean_payload(clean, call) : status;
}

void clean_event_free(struct clean_event *clean)
{
    buffer_free(&clean->data);
    buffer_free(&clean->metadata);
}
