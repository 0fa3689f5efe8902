#include "features/summary/summary.h"

#include "core/cursor.h"
#include "features/decisions/snapshots.h"

/* Change it with the encoding of any part. */
#define SNAPSHOT_NAME "tally.summary-v1"

/* A long read stores what it has this often, in case the process is killed. */
#define SAVE_EVERY_US (5 * SECOND_US)

#define EVENTS_BETWEEN_CHECKS 256

/* ---- The projection ---- */

static void reset(void *state)
{
    struct summary *summary = state;
    type_counts_free(&summary->types);
    summary->activity.count = summary->activity.level = summary->spans.count = 0;
    summary->bytes = summary->head = 0;
}

static tally_status fold(void *state, const tally_event *event)
{
    struct summary *summary = state;
    if (!type_counts_add(&summary->types, event->type, 1)) {
        return TALLY_NO_MEMORY;
    }
    activity_add(&summary->activity, event->time_us);
    spans_add(&summary->spans, event->position, event->time_us);
    summary->head = event->position;
    return TALLY_OK;
}

static tally_status encode(void *state, const void **bytes, size_t *size)
{
    struct summary *summary = state;
    struct buffer *out = &summary->encoded;
    buffer_clear(out);
    buffer_put_varint(out, summary->bytes);
    type_counts_encode(&summary->types, out);
    activity_encode(&summary->activity, out);
    spans_encode(&summary->spans, out);
    *bytes = out->bytes;
    *size = out->size;
    return out->failed ? TALLY_DECLINED : TALLY_OK;
}

static tally_status decode(void *state, const void *bytes, size_t size)
{
    struct summary *summary = state;
    struct decoder input = decoder_of((struct slice){bytes, size});
    summary->bytes = decode_varint(&input);
    bool sound = type_counts_decode(&summary->types, &input) &&
                 activity_decode(&summary->activity, &input) &&
                 spans_decode(&summary->spans, &input) && decoder_done(&input);
    summary->head = spans_start(&summary->spans, summary->spans.count);
    return sound ? TALLY_OK : TALLY_DECLINED;
}

/* ---- Its snapshot ---- */

static void start_again(struct summary *summary, uint64_t erasures)
{
    folding_reset(&summary->folding, erasures);
    summary->folding.snapshot.covers = (struct coverage){0};
    summary->folding.snapshot.stored.weight = 0;
}

/* Decodes the snapshot, if the log has its last event and has had no erasure since. */
static tally_status take_up_snapshot(struct summary *summary, struct call *call)
{
    struct folding *folding = &summary->folding;
    const struct coverage *covers = &folding->snapshot.covers;
    const tally_read_options last = {
        .after = covers->head - 1, .before = covers->head + 1, .limit = 1, .no_wait = true};
    tally_cursor cursor = {0};
    const tally_event *event = NULL;
    tally_status status =
        cursor_start(&cursor, summary->store, &folding->projection.query, &last, call);
    if (status == TALLY_OK && cursor.erasures == covers->erasures) {
        status = cursor_next(&cursor, &event, call);
    }
    if (event != NULL) {
        status = folding_verify(folding, &cursor.record, event->position, call);
    }
    if (status == TALLY_OK && folding->stage != FOLDING) {
        start_again(summary, cursor.erasures);
    }
    cursor_stop(&cursor);
    return status;
}

static tally_status load(struct summary *summary, struct call *call)
{
    struct folding *folding = &summary->folding;
    tally_projection projection = {.state = summary, .reset = reset, .fold = fold};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = SNAPSHOT_NAME, .encode = encode, .decode = decode);
    tally_status status = folding_init(folding, &(struct fold_request){&projection, &options, 1}, 0,
                                       &summary->arena, call);
    if (status == TALLY_OK) {
        status = snapshot_find(summary->store, &folding->id, &folding->snapshot, call);
    }
    if (status == TALLY_OK && folding->snapshot.covers.head != 0) {
        return take_up_snapshot(summary, call);
    }
    return status;
}

static void save(struct summary *summary, struct call *call)
{
    struct folding *folding = &summary->folding;
    if (folding_cache(folding, summary->store, call) == TALLY_OK) {
        snapshot_store_if_due(summary->store, &folding->id, &folding->snapshot, call);
    }
    summary->saved_us = call_now_us(call);
}

tally_status summary_open(tally_store *store, struct summary **opened, struct call *call)
{
    struct summary *summary = calloc(1, sizeof *summary);
    if (summary == NULL) {
        return call_no_memory(call);
    }
    summary->store = store;
    summary->saved_us = call_now_us(call);
    tally_status status = load(summary, call);
    if (status != TALLY_OK) {
        summary_close(summary);
        return status;
    }
    *opened = summary;
    return TALLY_OK;
}

void summary_close(struct summary *summary)
{
    if (summary == NULL) {
        return;
    }
    if (summary->folding.covers.head != 0) {
        struct call call;
        call_init(&call, summary->store->host, 0);
        folding_cache(&summary->folding, summary->store, &call);
    }
    type_counts_free(&summary->types);
    buffer_free(&summary->folding.snapshot.state);
    buffer_free(&summary->encoded);
    arena_free(&summary->arena);
    free(summary);
}

/* ---- Reading on ---- */

static tally_status start_read(struct summary *summary, tally_cursor *cursor,
                               tally_read_options bounds, struct call *call)
{
    struct folding *folding = &summary->folding;
    for (;;) {
        bounds.after = summary->head;
        tally_status status =
            cursor_start(cursor, summary->store, &folding->projection.query, &bounds, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (folding->covers.head == 0) {
            folding->covers.erasures = cursor->erasures;
        }
        if (folding->covers.erasures == cursor->erasures) {
            return TALLY_OK;
        }
        start_again(summary, cursor->erasures);
        cursor_stop(cursor);
    }
}

static tally_status take_stock(struct summary *summary, int64_t until_us, struct call *call)
{
    int64_t now_us = call_now_us(call);
    if (now_us - summary->saved_us >= SAVE_EVERY_US) {
        save(summary, call);
    }
    return now_us >= until_us ? TALLY_BUSY : call_check_cancelled(call);
}

tally_status summary_extend(struct summary *summary, tally_read_options bounds, int64_t until_us,
                            struct call *call)
{
    tally_cursor cursor = {0};
    tally_status status = start_read(summary, &cursor, bounds, call);
    for (uint64_t taken = 1; status == TALLY_OK; taken++) {
        const tally_event *event = NULL;
        status = cursor_next(&cursor, &event, call);
        if (event == NULL) {
            break;
        }
        summary->bytes += cursor.record.encoded.size;
        status = folding_add(&summary->folding, &cursor.record, event, call);
        if (status != TALLY_OK) {
            start_again(summary, cursor.erasures);
        } else if (taken % EVENTS_BETWEEN_CHECKS == 0) {
            status = take_stock(summary, until_us, call);
        }
    }
    cursor_stop(&cursor);
    if (status == TALLY_OK) {
        summary->head = cursor.head;
        save(summary, call);
    }
    return status;
}
