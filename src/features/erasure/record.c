#include "features/erasure/record.h"

#include <inttypes.h>

#include "base/base64.h"
#include "base/text.h"
#include "core/rewrite.h"
#include "features/erasure/edit.h"
#include "json/tree.h"
#include "json/writer.h"

/* These leave room, within an event's limit, for one more edit of any size. */
#define MOST_POSITIONS 4096
#define MOST_EDIT_BYTES (128 * KIB)

void erasure_record_add(struct erasure_record *record, uint64_t position, struct slice edit)
{
    vector_push(&record->positions, position);
    buffer_put_varint(&record->edits, edit.size);
    buffer_put(&record->edits, edit.bytes, edit.size);
}

bool erasure_record_is_full(const struct erasure_record *record)
{
    return record->positions.count >= MOST_POSITIONS || record->edits.size >= MOST_EDIT_BYTES;
}

static int compare_positions(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void put_positions(struct buffer *out, u64_vector *positions)
{
    vector_sort(positions, compare_positions);
    buffer_put_byte(out, '[');
    for (size_t i = 0; i < positions->count; i++) {
        if (i == 0 || positions->items[i] != positions->items[i - 1]) {
            buffer_put_text(out, i == 0 ? "" : ",");
            json_put_unsigned(out, positions->items[i]);
        }
    }
    buffer_put_byte(out, ']');
    out->failed |= positions->failed;
    vector_clear(positions);
}

tally_status erasure_record_append(struct erasure_record *record, struct append *append,
                                   struct call *call)
{
    struct buffer text = {0};
    buffer_put_text(&text, "{\"positions\":");
    put_positions(&text, &record->positions);
    buffer_put_byte(&text, '}');
    size_t data_size = text.size;
    buffer_put_text(&text, "{\"edits\":\"");
    base64_encode(&text, buffer_slice(&record->edits));
    buffer_put_text(&text, "\",\"digests\":");
    put_positions(&text, &record->digests);
    buffer_put_byte(&text, '}');
    tally_status status = text.failed || record->edits.failed ? call_no_memory(call) : TALLY_OK;
    if (status == TALLY_OK) {
        tally_event event = {.type = TALLY_ERASED_TYPE,
                             .data = text.bytes,
                             .data_size = data_size,
                             .metadata = (const char *)text.bytes + data_size,
                             .metadata_size = text.size - data_size};
        status = append_extend(append, &event, 1, call);
    }
    buffer_clear(&record->edits);
    buffer_free(&text);
    return status;
}

void erasure_record_free(struct erasure_record *record)
{
    vector_free(&record->positions);
    buffer_free(&record->edits);
    vector_free(&record->digests);
}

/* ---- Applying ---- */

struct parsed_record {
    struct arena arena;
    u64_vector positions;
    VECTOR(struct slice) edits;
    u64_vector digests;
};

static bool take_positions(const struct node *list, uint64_t below, u64_vector *positions)
{
    uint64_t previous = 0;
    for (const struct node *node = node_first(list); node != NULL; node = node->next) {
        uint64_t position = 0;
        if (!text_to_u64(node_text(node), &position) || position <= previous || position >= below) {
            return false;
        }
        vector_push(positions, position);
        previous = position;
    }
    return list != NULL;
}

static tally_status parse(const tally_event *event, struct parsed_record *parsed, struct call *call)
{
    const struct node *data = NULL;
    const struct node *metadata = NULL;
    struct slice metadata_text = {(const uint8_t *)event->metadata, event->metadata_size};
    if (node_parse((struct slice){event->data, event->data_size}, NULL, &parsed->arena, &data) ==
            TALLY_NO_MEMORY ||
        node_parse(metadata_text, "edits", &parsed->arena, &metadata) == TALLY_NO_MEMORY) {
        return call_no_memory(call);
    }
    const struct node *edits = node_get(metadata, "edits");
    bool sound = edits != NULL &&
                 take_positions(node_get(data, "positions"), event->position, &parsed->positions) &&
                 take_positions(node_get(metadata, "digests"), event->position, &parsed->digests);
    struct decoder input = decoder_of(sound ? edits->value : (struct slice){0});
    for (size_t i = 0; i < parsed->positions.count; i++) {
        vector_push(&parsed->edits, decode_bytes(&input, decode_varint(&input)));
    }
    if (parsed->positions.failed || parsed->edits.failed || parsed->digests.failed) {
        return call_no_memory(call);
    }
    return sound && decoder_done(&input) ? TALLY_OK
                                         : call_fail(call, TALLY_DAMAGED, "it is malformed");
}

static tally_status edit_event(void *context, size_t index, const struct record *record,
                               struct buffer *out, struct call *call)
{
    const struct parsed_record *parsed = context;
    return call_wrap(call, edit_apply(parsed->edits.items[index], record, out, call),
                     "position %" PRIu64, parsed->positions.items[index]);
}

static tally_status erase_digest(void *context, size_t index, const struct record *record,
                                 struct buffer *out, struct call *call)
{
    if (record->request_digest != NULL &&
        memcmp(record->request_digest, record_erased_digest, RECORD_DIGEST_BYTES) != 0) {
        struct event_view view;
        record_view(record, 0, &view);
        record_encode_flagged(out, &view.event, record_key(record), record_erased_digest,
                              record->flags);
    }
    return TALLY_OK;
}

tally_status erasure_record_apply(const tally_event *event, struct engine *engine,
                                  struct call *call)
{
    struct parsed_record parsed = {0};
    tally_status status = parse(event, &parsed, call);
    const struct rewrite rewrites[] = {
        {.positions = parsed.digests.items, .count = parsed.digests.count, .edit = erase_digest},
        {.positions = parsed.positions.items,
         .count = parsed.positions.count,
         .edit = edit_event,
         .context = &parsed},
    };
    for (size_t i = 0; i < COUNT_OF(rewrites) && status == TALLY_OK; i++) {
        status =
            rewrites[i].count == 0 ? TALLY_OK : engine->ops->rewrite(engine, &rewrites[i], call);
    }
    arena_free(&parsed.arena);
    vector_free(&parsed.positions);
    vector_free(&parsed.edits);
    vector_free(&parsed.digests);
    return call_wrap(call, status, "apply the erasure at position %" PRIu64, event->position);
}
