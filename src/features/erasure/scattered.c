#include "features/erasure/scattered.h"

#include "base/hash.h"
#include "core/cursor.h"

/* So that a call which is cut short leaves less for the next. */
#define SAVE_EVERY_US (10 * SECOND_US)

uint64_t scatter_finder_add(struct scatter_finder *finder, const struct record *record,
                            uint64_t position)
{
    if (position != finder->position + 1 || record->time_us != finder->time_us) {
        finder->last_break = position;
    }
    finder->position = position;
    finder->time_us = record->time_us;
    const char *key = record_key(record);
    if (key == NULL) {
        return 0;
    }
    uint64_t keyed_before = finder->last_keyed;
    uint64_t key_hash = hash64(slice_of_text(key), 0);
    finder->last_keyed = position;
    if (record->request_digest == NULL) {
        vector_push(&finder->open, (struct open_append){key_hash, position});
        return 0;
    }
    for (size_t i = finder->open.count; i-- > 0;) {
        uint64_t first = finder->open.items[i].first;
        if (finder->open.items[i].key_hash == key_hash) {
            finder->open.items[i] = finder->open.items[--finder->open.count];
            bool is_hidden = position - first > SCATTER_MARGIN || keyed_before > first;
            return finder->last_break > first && is_hidden ? first : 0;
        }
    }
    return 0;
}

struct survey {
    tally_store *store;
    span_vector *spans;
    struct entry_version stored;
    bool saves; /* until another erasure is found to be doing so */
};

static tally_status load(struct survey *survey, struct call *call)
{
    struct engine *engine = survey->store->engine;
    struct entry_read read = {.kind = REGISTER_ERASURE, .name = SCATTERED_ENTRY};
    tally_status status = engine->ops->entry_read(engine, &read, call);
    survey->stored = read.found ? entry_version_of(&read) : (struct entry_version){0};
    struct decoder input = decoder_of(buffer_slice(&read.bytes));
    for (uint64_t last = 0; input.left > 0 && !input.failed;) {
        last += decode_varint(&input);
        vector_push(survey->spans, (struct span){last - decode_varint(&input), last});
    }
    buffer_free(&read.bytes);
    return status == TALLY_OK && input.failed
               ? call_fail(call, TALLY_DAMAGED, "the entry \"%s\" is malformed", SCATTERED_ENTRY)
               : status;
}

/* What does not fit the entry is found anew each time. */
static tally_status save(struct survey *survey, uint64_t through, bool is_done, struct call *call)
{
    struct buffer bytes = {0};
    for (size_t i = 0; i < survey->spans->count; i++) {
        const struct span *span = &survey->spans->items[i];
        buffer_put_varint(&bytes, span->last - (i == 0 ? 0 : span[-1].last));
        buffer_put_varint(&bytes, span->last - span->first);
    }
    tally_status status = bytes.failed || survey->spans->failed ? call_no_memory(call) : TALLY_OK;
    if (status == TALLY_OK && survey->saves && bytes.size <= ENTRY_MAX_BYTES) {
        struct engine *engine = survey->store->engine;
        struct entry_write write = {.kind = REGISTER_ERASURE,
                                    .name = SCATTERED_ENTRY,
                                    .value = (int64_t)through,
                                    .detail = is_done ? 0 : survey->stored.detail,
                                    .bytes = buffer_slice(&bytes),
                                    .expected = &survey->stored};
        status = engine->ops->entry_write(engine, &write, call);
        survey->stored = (struct entry_version){true, write.value, write.detail};
        survey->saves = status == TALLY_OK;
    }
    buffer_free(&bytes);
    return status == TALLY_CONFLICT || status == TALLY_OUTCOME_UNKNOWN ? TALLY_OK : status;
}

static tally_status extend(struct survey *survey, uint64_t through, struct call *call)
{
    tally_read_options rest = {.after = (uint64_t)survey->stored.value, .before = through + 1};
    struct scatter_finder finder = {0};
    tally_cursor cursor = {0};
    const tally_event *event = NULL;
    int64_t save_us = call_now_us(call) + SAVE_EVERY_US;
    tally_status status = cursor_start(&cursor, survey->store, &(tally_query){0}, &rest, call);
    while (status == TALLY_OK && (status = cursor_next(&cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        uint64_t first = scatter_finder_add(&finder, &cursor.record, event->position);
        if (first != 0) {
            vector_push(survey->spans, (struct span){first, event->position});
        }
        if (finder.open.failed) {
            status = call_no_memory(call);
        } else if (finder.open.count == 0 && call_now_us(call) >= save_us) {
            status = save(survey, event->position, false, call);
            save_us = call_now_us(call) + SAVE_EVERY_US;
        }
    }
    cursor_stop(&cursor);
    vector_free(&finder.open);
    return status == TALLY_OK ? save(survey, cursor.head, true, call) : status;
}

tally_status scattered_list(tally_store *store, span_vector *spans, struct call *call)
{
    struct survey survey = {.store = store, .spans = spans, .saves = true};
    struct entry_read imported = {.kind = REGISTER_RECEIPT, .name = SCATTERED_ENTRY};
    tally_status status = load(&survey, call);
    if (status == TALLY_OK) {
        status = store->engine->ops->entry_read(store->engine, &imported, call);
    }
    buffer_free(&imported.bytes);
    uint64_t through = survey.stored.detail != 0 ? TALLY_MAX_POSITION
                       : imported.found          ? (uint64_t)imported.value
                                                 : 0;
    if (status == TALLY_OK && through > (uint64_t)survey.stored.value) {
        status = extend(&survey, through, call);
    }
    return status == TALLY_OK && spans->failed ? call_no_memory(call) : status;
}
