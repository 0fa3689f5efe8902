#include "features/decisions/folding.h"

#include "features/decisions/snapshots.h"
#include "format/event.h"
#include "query/prepare.h"

static tally_status take_options(const struct fold_request *request, size_t index,
                                 tally_projection_options *options, struct call *call)
{
    const char *given = (const char *)request->options;
    tally_status status = store_take_sized(
        "tally_projection_options", given == NULL ? NULL : given + index * request->options->size,
        options, sizeof *options, call);
    if (status == TALLY_OK && given != NULL && options->size != request->options->size) {
        return call_fail(call, TALLY_INVALID, "its options differ in size from the first's");
    }
    if (status == TALLY_OK && options->snapshot != NULL) {
        status = name_check("snapshot name", options->snapshot, call);
    }
    if (status == TALLY_OK && options->snapshot != NULL) {
        status = store_require(options->encode != NULL && options->decode != NULL,
                               "encode or decode", call);
    }
    options->latest_only = options->latest_only || request->latest_only;
    options->snapshot = options->latest_only ? NULL : options->snapshot;
    return status;
}

tally_status folding_init(struct folding *folding, const struct fold_request *request, size_t index,
                          struct arena *arena, struct call *call)
{
    const tally_projection *given = &request->projections[index];
    folding->projection = *given;
    tally_status status =
        store_require(given->reset != NULL && given->fold != NULL, "reset or fold", call);
    if (status == TALLY_OK) {
        status = query_prepare(&given->query, arena, &folding->projection.query, call);
    }
    if (status == TALLY_OK) {
        status = take_options(request, index, &folding->options, call);
    }
    if (status == TALLY_OK && folding->options.snapshot != NULL &&
        !snapshot_identify(folding->options.snapshot, &folding->projection.query, &folding->id)) {
        return call_no_memory(call);
    }
    return call_wrap(call, status, "projection %zu", index + 1);
}

tally_status foldings_unite(struct folding *const *members, size_t count, struct arena *arena,
                            tally_query *united, struct call *call)
{
    if (count == 1) {
        *united = members[0]->projection.query;
        return TALLY_OK;
    }
    VECTOR(tally_query_item) items = {0};
    bool matches_all = false;
    for (size_t i = 0; i < count; i++) {
        const tally_query *query = &members[i]->projection.query;
        vector_append(&items, query->items, query->item_count);
        matches_all = matches_all || query->item_count == 0;
    }
    tally_query all = {items.items, items.count};
    tally_status status = items.failed
                              ? call_no_memory(call)
                              : query_prepare(matches_all ? NULL : &all, arena, united, call);
    vector_free(&items);
    return call_wrap(call, status, "the projections together");
}

/* For a callback that may decline. */
static tally_status unless_declined(tally_status status, const char *callback, struct call *call)
{
    return status == TALLY_DECLINED ? TALLY_OK : store_callback_result(status, callback, call);
}

void folding_reset(struct folding *folding, uint64_t erasures)
{
    folding->projection.reset(folding->projection.state);
    folding->covers = (struct coverage){.erasures = erasures};
    folding->stage = FOLDING;
}

tally_status folding_decode(struct folding *folding, struct call *call)
{
    const struct buffer *state = &folding->snapshot.state;
    tally_status status = folding->options.decode(
        folding->projection.state, state->size == 0 ? (const void *)"" : state->bytes, state->size);
    if (status == TALLY_OK) {
        folding->covers = folding->snapshot.covers;
        folding->stage = FOLDING;
    }
    return unless_declined(status, "decode", call);
}

tally_status folding_verify(struct folding *folding, const struct record *record, uint64_t position,
                            struct call *call)
{
    const struct coverage *covers = &folding->snapshot.covers;
    if (position < covers->head) {
        return TALLY_OK;
    }
    folding->stage = UNREAD;
    return position == covers->head && hash64(record->encoded, 0) == covers->record_hash
               ? folding_decode(folding, call)
               : TALLY_OK;
}

tally_status folding_add(struct folding *folding, const struct record *record,
                         const tally_event *event, struct call *call)
{
    folding->covers.head = event->position;
    if (folding->options.snapshot != NULL) {
        folding->covers.record_hash = hash64(record->encoded, 0);
        folding->covers.weight += 1 + record->encoded.size / (4 * KIB);
    }
    folding->stage = folding->options.latest_only ? DONE : FOLDING;
    return store_callback_result(folding->projection.fold(folding->projection.state, event), "fold",
                                 call);
}

tally_status folding_cache(struct folding *folding, tally_store *store, struct call *call)
{
    struct snapshot *snapshot = &folding->snapshot;
    tally_status status = TALLY_OK;
    if (memcmp(&folding->covers, &snapshot->covers, sizeof folding->covers) != 0 &&
        folding->covers.head != 0) {
        const void *bytes = NULL;
        size_t size = 0;
        status = folding->options.encode(folding->projection.state, &bytes, &size);
        if (status == TALLY_OK && size <= TALLY_MAX_SNAPSHOT_BYTES) {
            buffer_clear(&snapshot->state);
            buffer_put(&snapshot->state, bytes, size);
            snapshot->covers = snapshot->state.failed ? (struct coverage){0} : folding->covers;
        }
    }
    snapshot_cache_put(&store->snapshots, &folding->id, snapshot);
    return unless_declined(status, "encode", call);
}
