#include "features/erasure/edit.h"

#include <inttypes.h>

#include "features/erasure/pointers.h"
#include "format/event.h"

enum { REMOVES_DATA = 1, REMOVES_METADATA = 2, REMOVES_PARTS = 4, KNOWN_REMOVALS = 7 };

#define NULL_TEXT "null"
#define NULL_BYTES (sizeof NULL_TEXT - 1)

static uint64_t weight_of_payload(const char *bytes, size_t size)
{
    uint64_t weight = size;
    for (size_t at = 0; bytes != NULL && at + NULL_BYTES <= size; at++) {
        weight -= memcmp(bytes + at, NULL_TEXT, NULL_BYTES) == 0 ? NULL_BYTES : 0;
    }
    return weight;
}

static uint64_t weight_of(const tally_event *event)
{
    return event->tag_count + weight_of_payload(event->data, event->data_size) +
           weight_of_payload(event->metadata, event->metadata_size);
}

/* ---- Planning ---- */

/* Whether all of the payload called `name` goes. If not, adds the cuts in its `json`. */
static bool plan_payload(const tally_erasure *erasure, const char *name, struct slice json,
                         size_t base, cut_vector *cuts)
{
    const char *inner[TALLY_MAX_ERASED_NAMES];
    bool whole = erasure->field_count == 0 && erasure->untag_count == 0;
    bool entered = false;
    for (size_t i = 0; i < erasure->field_count; i++) {
        inner[i] = pointer_enter(erasure->fields[i], slice_of_text(name));
        entered |= inner[i] != NULL;
        whole |= inner[i] != NULL && inner[i][0] == '\0';
    }
    if (entered && !whole) {
        pointers_find(inner, erasure->field_count, json, base, cuts);
    }
    return whole;
}

static uint64_t plan_tags(const tally_erasure *erasure, const tally_event *event)
{
    uint64_t tags = 0;
    for (size_t i = 0; i < event->tag_count; i++) {
        for (size_t j = 0; j < erasure->untag_count; j++) {
            tags |= (uint64_t)(strcmp(event->tags[i], erasure->untag[j]) == 0) << i;
        }
    }
    return tags;
}

static tally_status put_parts(const tally_event *event, uint64_t tags, const cut_vector *cuts,
                              struct buffer *out, struct call *call)
{
    buffer_put_varint(out, weight_of(event));
    buffer_put_varint(out, tags);
    size_t end = 0;
    size_t size = event->data_size + event->metadata_size;
    for (size_t i = 0; i < cuts->count; i++) {
        const struct cut *cut = &cuts->items[i];
        buffer_put_varint(out, cut->offset - end);
        buffer_put_varint(out, 2 * cut->size + cut->leaves_null);
        end = cut->offset + cut->size;
        size = size - cut->size + (cut->leaves_null ? NULL_BYTES : 0);
    }
    if (size > TALLY_MAX_PAYLOAD_BYTES) {
        return call_fail(call, TALLY_INVALID,
                         "with null for an element, the event at position %" PRIu64
                         " would exceed the limit of %d bytes; erase the whole array",
                         event->position, TALLY_MAX_PAYLOAD_BYTES);
    }
    return TALLY_OK;
}

tally_status edit_plan(const tally_erasure *erasure, const tally_event *event, struct buffer *out,
                       struct call *call)
{
    struct slice data = {event->data, event->data_encoding == TALLY_JSON ? event->data_size : 0};
    struct slice metadata = {(const uint8_t *)event->metadata, event->metadata_size};
    cut_vector cuts = {0};
    unsigned removals = 0;
    if (event->data != NULL && plan_payload(erasure, "data", data, 0, &cuts)) {
        removals |= REMOVES_DATA;
    }
    if (event->metadata != NULL &&
        plan_payload(erasure, "metadata", metadata, event->data_size, &cuts)) {
        removals |= REMOVES_METADATA;
    }
    uint64_t tags = plan_tags(erasure, event);
    removals |= tags != 0 || cuts.count > 0 ? REMOVES_PARTS : 0;
    if (removals != 0) {
        buffer_put_byte(out, (uint8_t)removals);
    }
    tally_status status =
        removals & REMOVES_PARTS ? put_parts(event, tags, &cuts, out, call) : TALLY_OK;
    bool failed = cuts.failed || out->failed;
    vector_free(&cuts);
    return failed ? call_no_memory(call) : status;
}

/* ---- Applying ---- */

static void remove_tags(struct event_view *view, uint64_t tags)
{
    size_t kept = 0;
    for (size_t i = 0; i < view->event.tag_count; i++) {
        if ((tags >> i & 1) == 0) {
            view->tags[kept++] = view->tags[i];
        }
    }
    view->event.tag_count = kept;
}

/* Copies a payload but for its cuts. `*passed` is how much of the next cut's distance lay in the
 * payloads before. */
static void copy_uncut(struct decoder *cuts, uint64_t *passed, struct slice payload,
                       struct buffer *out)
{
    struct decoder rest = decoder_of(payload);
    while (cuts->left > 0) {
        struct decoder next = *cuts;
        uint64_t distance = decode_varint(&next) - *passed;
        if (distance >= rest.left) {
            break;
        }
        uint64_t shape = decode_varint(&next);
        buffer_put(out, decode_bytes(&rest, distance).bytes, (size_t)distance);
        decode_bytes(&rest, shape / 2);
        buffer_put_text(out, shape % 2 == 1 ? NULL_TEXT : "");
        *cuts = next;
        *passed = 0;
    }
    *passed += rest.left;
    buffer_put(out, rest.at, rest.left);
    cuts->failed |= rest.failed;
}

/* `payloads` holds what the event then points to. */
static void remove_parts(struct decoder *edit, struct event_view *view, struct buffer *payloads)
{
    tally_event *event = &view->event;
    remove_tags(view, decode_varint(edit));
    if (edit->left == 0) {
        return;
    }
    uint64_t passed = 0;
    copy_uncut(edit, &passed, (struct slice){event->data, event->data_size}, payloads);
    size_t data_size = payloads->size;
    copy_uncut(edit, &passed,
               (struct slice){(const uint8_t *)event->metadata, event->metadata_size}, payloads);
    const char *text = buffer_text(payloads);
    if (text != NULL) {
        event->data = event->data == NULL ? NULL : text;
        event->data_size = data_size;
        event->metadata = event->metadata == NULL ? NULL : text + data_size;
        event->metadata_size = payloads->size - data_size;
    }
}

/* An imported edit may be anything, so what it leaves is checked as an append is. */
static tally_status encode_edited(const tally_event *event, const struct record *record,
                                  struct buffer *out, struct call *call)
{
    struct clean_event clean = {0};
    tally_status status = event_clean(event, &clean, call);
    if (status == TALLY_OK) {
        record_encode_flagged(out, event, record_key(record),
                              record->request_digest == NULL ? NULL : record_erased_digest,
                              RECORD_ERASED);
    }
    clean_event_free(&clean);
    return status == TALLY_INVALID ? TALLY_DAMAGED : status;
}

tally_status edit_apply(struct slice edit, const struct record *record, struct buffer *out,
                        struct call *call)
{
    struct event_view view;
    record_view(record, 0, &view);
    tally_event *event = &view.event;
    struct decoder input = decoder_of(edit);
    unsigned removals = decode_byte(&input);
    bool fits = removals <= KNOWN_REMOVALS && (record->flags & RECORD_ERASURE) == 0;
    bool changes = (removals & REMOVES_DATA && event->data != NULL) ||
                   (removals & REMOVES_METADATA && event->metadata != NULL);
    struct buffer payloads = {0};
    if (removals & REMOVES_PARTS) {
        uint64_t weight = weight_of(event);
        uint64_t planned = decode_varint(&input);
        if (weight < planned) {
            return TALLY_OK;
        }
        remove_parts(&input, &view, &payloads);
        fits = fits && weight == planned && weight_of(event) < planned;
        changes = true;
    }
    if (removals & REMOVES_DATA) {
        event->data = NULL;
        event->data_size = 0;
    }
    if (removals & REMOVES_METADATA) {
        event->metadata = NULL;
        event->metadata_size = 0;
    }
    tally_status status = TALLY_OK;
    if (payloads.failed) {
        status = call_no_memory(call);
    } else if (!fits || !decoder_done(&input)) {
        status = call_fail(call, TALLY_DAMAGED, "its edit was not made for that event");
    } else if (changes) {
        status = encode_edited(event, record, out, call);
    }
    buffer_free(&payloads);
    return status;
}
