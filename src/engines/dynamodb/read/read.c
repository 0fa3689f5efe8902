/* Reads. One read of the sequence item fixes the head. Then the writers that overlap the query are
 * waited for, or the head is lowered to below them. Only then is anything else fetched. */
#include <stdlib.h>

#include "base/hash.h"
#include "engines/dynamodb/read/iterator.h"
#include "engines/dynamodb/sequencer/overlap.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/doubt.h"

struct reading {
    struct scan scan;
    struct iterator iterator;
    struct doubt_memo doubt;
};

/* Whether a transaction that may have events in the view has since committed more above it. */
static tally_status would_tear(const struct read_view *view, reservation_set suspects, bool *tears,
                               struct call *call)
{
    txn_status_vector txns = {0};
    sequence_want_txns(view->sequencer, suspects, &txns);
    tally_status status = txn_table_look_up(&view->db->txn_table, &txns, call);
    for (size_t i = 0; i < txns.count && status == TALLY_OK; i++) {
        const struct txn_status *txn = &txns.items[i];
        *tears |= txn->state == TXN_COMMITTED && txn->last > view->head;
    }
    vector_free(&txns);
    return status;
}

static tally_status fix_head(struct read_view *view, struct sequencer_state *sequencer,
                             const struct scan_request *request, struct call *call)
{
    struct backoff backoff = resolve_backoff(call);
    for (;;) {
        struct read_set read_set = {.query = &request->query, .after = request->after};
        tally_status status = sequence_read_for_scan(view->db, sequencer, call);
        if (status == TALLY_OK) {
            view->head = LESSER(sequencer->value, request->through);
            status = ddb_find_overlaps(view, &read_set, 1, call);
        }
        if (status == TALLY_OK && request->no_wait) {
            status = resolve_reservations(view->db, sequencer, &read_set.blockers, call);
            for (size_t i = 0; i < sequencer->count; i++) {
                uint64_t below = GREATER(sequencer->reservations[i].first - 1, request->after);
                view->head =
                    read_set.blockers & RESERVATION_BIT(i) ? LESSER(view->head, below) : view->head;
            }
            return status;
        }
        while (status == TALLY_OK && read_set.blockers != 0) {
            status = resolve_await(view->db, sequencer, &read_set.blockers, &backoff, NULL, call);
        }
        bool tears = false;
        if (status == TALLY_OK && view->head < request->through) {
            status = would_tear(view, read_set.suspects, &tears, call);
        }
        if (status != TALLY_OK || !tears) {
            return status;
        }
        if (call_now_us(call) >= backoff.deadline_us) {
            call_fail(call, TALLY_BUSY, "streamed transactions keep overtaking the read");
            return backoff_pause(&backoff, call);
        }
    }
}

tally_status dynamodb_scan_open(struct engine *engine, const struct scan_request *request,
                                struct scan **scan, struct call *call)
{
    struct sequencer_state sequencer;
    struct read_view view = {.db = dynamodb_of(engine), .sequencer = &sequencer};
    tally_status status = fix_head(&view, &sequencer, request, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct reading *reading = calloc(1, sizeof *reading);
    if (reading == NULL) {
        return call_no_memory(call);
    }
    struct scan_range range = {
        .db = view.db,
        .generation = sequencer.generation,
        .after = request->after,
        .head = view.head,
        .ceiling = view.head == request->through ? sequencer.value : view.head,
        .limit = GREATER(request->limit, 1),
        .backwards = request->backwards,
    };
    reading->scan = (struct scan){.head = view.head,
                                  .reserved = sequencer.value,
                                  .unfinished = sequencer.count,
                                  .erasures = sequencer.erasures};
    status = iterator_open(&reading->iterator, &range, &request->query, &sequencer, call);
    if (status != TALLY_OK) {
        dynamodb_scan_close(&reading->scan);
        return status;
    }
    *scan = &reading->scan;
    return TALLY_OK;
}

tally_status dynamodb_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                                struct call *call)
{
    const struct record *found = NULL;
    tally_status status =
        iterator_next(&CONTAINER_OF(scan, struct reading, scan)->iterator, &found, position, call);
    if (found != NULL) {
        *record = *found;
    }
    return status;
}

/* A copy would not do: it shows neither that its chunk is sound nor whether that is a fence. */
tally_status dynamodb_scan_inspect(struct scan *scan, uint64_t *last, struct call *call)
{
    struct reading *reading = CONTAINER_OF(scan, struct reading, scan);
    struct iterator *iter = &reading->iterator;
    struct dynamodb *db = iter->range.db;
    const struct loaded_chunk *chunk = NULL;
    tally_status status = iterator_chunk(iter, &chunk, call);
    if (status != TALLY_OK) {
        return status;
    }
    txn_status_vector txns = {0};
    txn_table_want(&txns, chunk->txn);
    status = txn_table_look_up(&db->txn_table, &txns, call);
    *last = status == TALLY_OK && txns.count > 0 ? txns.items->last : 0;
    vector_free(&txns);
    return status == TALLY_OK && !chunk->is_fence
               ? doubt_require_over(&db->client, iter->range.generation, chunk->txn,
                                    &reading->doubt, call)
               : status;
}

void dynamodb_scan_close(struct scan *scan)
{
    struct reading *reading = CONTAINER_OF(scan, struct reading, scan);
    iterator_free(&reading->iterator);
    free(reading);
}

/* A dead writer never changes the item, so polling also resolves expired reservations. */
tally_status dynamodb_change_token(struct engine *engine, uint64_t *change_token, struct call *call)
{
    struct sequencer_state sequencer;
    tally_status status = sequence_read(dynamodb_of(engine), &sequencer, call);
    if (status != TALLY_OK) {
        return status;
    }
    reservation_set open = sequencer_all(&sequencer);
    resolve_reservations(dynamodb_of(engine), &sequencer, &open, call);

    /* First positions never come twice, so the value and the open ones tell states apart. */
    *change_token = sequencer.value + sequencer.importer;
    for (size_t i = 0; i < sequencer.count; i++) {
        *change_token += open & RESERVATION_BIT(i)
                             ? hash64((struct slice){0}, sequencer.reservations[i].first)
                             : 0;
    }
    return TALLY_OK;
}
