/* Reads: one look at the sequence item fixes the head, the writers that overlap are waited for or
 * stopped short of, and only then is anything else fetched. */
#include <stdlib.h>

#include "base/hash.h"
#include "engines/dynamodb/read/iterator.h"
#include "engines/dynamodb/sequencer/overlap.h"
#include "engines/dynamodb/sequencer/resolve.h"

struct reading {
    struct scan scan;
    struct iterator walk;
};

static tally_status cap(struct read_view *view, struct read_set *interest, struct call *call)
{
    const struct sequencer_state *sequencer = view->sequencer;
    tally_status status = resolve_reservations(view->db, sequencer, &interest->blockers, call);
    for (size_t i = 0; i < sequencer->count; i++) {
        if (interest->blockers & RESERVATION_BIT(i)) {
            view->head =
                LESSER(view->head, GREATER(sequencer->reservations[i].first - 1, interest->after));
        }
    }
    return status;
}

/* Whether a transaction that may have events in the view has since committed more above it. */
static tally_status would_tear(const struct read_view *view, reservation_set suspects, bool *tears,
                               struct call *call)
{
    txn_status_vector txn_statuses = {0};
    for (size_t i = 0; i < view->sequencer->count; i++) {
        txn_table_want(&txn_statuses,
                       suspects & RESERVATION_BIT(i) ? view->sequencer->reservations[i].id : 0);
    }
    tally_status status = txn_table_look_up(&view->db->txn_table, &txn_statuses, call);
    for (size_t i = 0; i < txn_statuses.count && status == TALLY_OK; i++) {
        const struct txn_status *txn_status = &txn_statuses.items[i];
        *tears |= txn_status->state == TXN_COMMITTED && txn_status->last > view->head;
    }
    vector_free(&txn_statuses);
    return status;
}

/* Sets the view's head, unless it sets `*again`. */
static tally_status try_for_head(struct read_view *view, const struct scan_request *request,
                                 struct backoff *backoff, bool *again, struct call *call)
{
    view->head = LESSER(view->sequencer->value, request->through);
    struct read_set interest = {.query = &request->query, .after = request->after};
    tally_status status = ddb_find_overlaps(view, &interest, 1, call);
    if (status == TALLY_OK && request->no_wait) {
        return cap(view, &interest, call);
    }
    while (status == TALLY_OK && interest.blockers != 0) {
        status = resolve_await(view->db, view->sequencer, &interest.blockers, backoff, NULL, call);
    }
    if (status == TALLY_OK && view->head < request->through) {
        status = would_tear(view, interest.suspects, again, call);
    }
    return status;
}

static tally_status fix_head(struct read_view *view, struct sequencer_state *sequencer,
                             const struct scan_request *request, struct call *call)
{
    struct backoff backoff = resolve_backoff(call);
    for (;;) {
        bool again = false;
        tally_status status = sequence_read_ready(view->db, sequencer, call);
        if (status == TALLY_OK) {
            status = try_for_head(view, request, &backoff, &again, call);
        }
        if (status != TALLY_OK || !again) {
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
    reading->scan = (struct scan){.head = view.head, .reserved = sequencer.value};
    status = iterator_open(&reading->walk, &range, &request->query, &sequencer, call);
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
        iterator_next(&CONTAINER_OF(scan, struct reading, scan)->walk, &found, position, call);
    if (found != NULL) {
        *record = *found;
    }
    return status;
}

void dynamodb_scan_close(struct scan *scan)
{
    struct reading *reading = CONTAINER_OF(scan, struct reading, scan);
    iterator_free(&reading->walk);
    free(reading);
}

/* A dead writer changes nothing by itself, so the change token also resolves. If it may not, as
 * with a read-only role, someone else will. */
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
