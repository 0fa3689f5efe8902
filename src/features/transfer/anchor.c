#include "features/transfer/anchor.h"

#include "base/hash.h"
#include "features/transfer/walk.h"

struct anchoring {
    struct anchor *anchor;
    struct buffer scratch;
};

uint64_t anchor_hash_of(uint64_t position, int64_t time_us, const char *type)
{
    uint8_t numbers[2 * sizeof(uint64_t)];
    store_u64(numbers, position);
    store_u64(numbers + sizeof(uint64_t), (uint64_t)time_us);
    return hash64((struct slice){numbers, sizeof numbers}, hash64(slice_of_text(type), 0));
}

/* The key and the request digest are left out, since erasing another event can change them. */
static tally_status add_event(void *context, const struct record *record, uint64_t position,
                              struct call *call)
{
    struct anchoring *anchoring = context;
    struct event_view view;
    record_view(record, position, &view);
    buffer_clear(&anchoring->scratch);
    record_encode(&anchoring->scratch, &view.event, NULL, NULL);
    if (anchoring->scratch.failed) {
        return call_no_memory(call);
    }
    uint8_t *hashes = anchoring->anchor->bytes + anchoring->anchor->size;
    store_u64(hashes, anchor_hash_of(position, record->time_us, record->type));
    store_u64(hashes + sizeof(uint64_t),
              record->flags & RECORD_ERASED ? 0 : hash64(buffer_slice(&anchoring->scratch), 0));
    anchoring->anchor->size += ANCHOR_EVENT_BYTES;
    return TALLY_OK;
}

tally_status anchor_read(struct engine *engine, uint64_t position, struct anchor *anchor,
                         struct call *call)
{
    struct anchoring anchoring = {.anchor = anchor};
    struct scan_request last = {.through = position, .limit = ANCHOR_EVENTS, .backwards = true};
    anchor->size = 0;
    tally_status status = walk_records(engine, &last, add_event, &anchoring, NULL, call);
    buffer_free(&anchoring.scratch);
    return status;
}

bool anchor_matches(const struct anchor *left, const struct anchor *right)
{
    bool matches = left->size == right->size;
    for (size_t at = 0; at < left->size && matches; at += ANCHOR_EVENT_BYTES) {
        uint64_t left_whole = load_u64(left->bytes + at + sizeof(uint64_t));
        uint64_t right_whole = load_u64(right->bytes + at + sizeof(uint64_t));
        matches = load_u64(left->bytes + at) == load_u64(right->bytes + at) &&
                  (left_whole == right_whole || left_whole == 0 || right_whole == 0);
    }
    return matches;
}
