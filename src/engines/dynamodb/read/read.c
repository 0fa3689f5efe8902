/* Reads: one look at the sequence item fixes the head, the writers that overlap are waited for or
 * stopped short of, and only then is anything else fetched. */
#include <stdlib.h>

#include "base/hash.h"
#include "engines/dynamodb/read/walk.h"
#include "engines/dynamodb/sequencer/overlap.h"
#include "engines/dynamodb/sequencer/resolve.h"

struct reading {
    struct scan scan;
    struct walk walk;
};

static tally_status cap(struct view *view, struct interest *interest, struct call *call)
{
    const struct snapshot *snapshot = view->snapshot;
    tally_status status = settle_entries(view->db, snapshot, &interest->blockers, call);
    for (size_t i = 0; i < snapshot->count; i++) {
        if (interest->blockers & ENTRY(i)) {
            view->head =
                LESSER(view->head, GREATER(snapshot->entries[i].first - 1, interest->after));
        }
    }
    return status;
}

/* Whether a transaction that may have events in the view has since committed more above it. */
static tally_status would_tear(const struct view *view, entry_set suspects, bool *tears,
                               struct call *call)
{
    struct fates fates = {0};
    for (size_t i = 0; i < view->snapshot->count; i++) {
        ledger_want(&fates, suspects & ENTRY(i) ? view->snapshot->entries[i].id : 0);
    }
    tally_status status = ledger_look_up(&view->db->ledger, &fates, call);
    for (size_t i = 0; i < LENGTH_OF(fates.list, struct fate) && status == TALLY_OK; i++) {
        const struct fate *fate = &ARRAY_OF(fates.list, struct fate)[i];
        *tears |= fate->state == TXN_COMMITTED && fate->last > view->head;
    }
    buffer_free(&fates.list);
    return status;
}

/* Sets the view's head, unless it sets `*again`. */
static tally_status try_for_head(struct view *view, const struct scan_request *request,
                                 struct backoff *backoff, bool *again, struct call *call)
{
    view->head = LESSER(view->snapshot->value, request->through);
    struct interest interest = {&request->query, request->after};
    tally_status status = ddb_find_overlaps(view, &interest, 1, call);
    if (status == TALLY_OK && request->no_wait) {
        return cap(view, &interest, call);
    }
    while (status == TALLY_OK && interest.blockers != 0) {
        status = settle_await(view->db, view->snapshot, &interest.blockers, backoff, NULL, call);
    }
    if (status == TALLY_OK && view->head < request->through) {
        status = would_tear(view, interest.suspects, again, call);
    }
    return status;
}

static tally_status fix_head(struct view *view, struct snapshot *snapshot,
                             const struct scan_request *request, struct call *call)
{
    struct backoff backoff = settle_backoff(call);
    for (;;) {
        bool again = false;
        tally_status status = sequence_look_ready(view->db, snapshot, call);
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
    struct snapshot snapshot;
    struct view view = {dynamodb_of(engine), &snapshot};
    tally_status status = fix_head(&view, &snapshot, request, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct reading *reading = calloc(1, sizeof *reading);
    if (reading == NULL) {
        return call_no_memory(call);
    }
    struct stretch stretch = {
        .db = view.db,
        .generation = snapshot.generation,
        .after = request->after,
        .head = view.head,
        .ceiling = view.head == request->through ? snapshot.value : view.head,
        .limit = GREATER(request->limit, 1),
        .backwards = request->backwards,
    };
    reading->scan = (struct scan){.head = view.head, .reserved = snapshot.value};
    status = walk_open(&reading->walk, &stretch, &request->query, &snapshot, call);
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
        walk_next(&CONTAINER_OF(scan, struct reading, scan)->walk, &found, position, call);
    if (found != NULL) {
        *record = *found;
    }
    return status;
}

void dynamodb_scan_close(struct scan *scan)
{
    struct reading *reading = CONTAINER_OF(scan, struct reading, scan);
    walk_free(&reading->walk);
    free(reading);
}

/* A dead writer changes nothing by itself, so the pulse also settles. If it may not, as with a
 * read-only role, someone else will. */
tally_status dynamodb_pulse(struct engine *engine, uint64_t *pulse, struct call *call)
{
    struct snapshot snapshot;
    tally_status status = sequence_look(dynamodb_of(engine), &snapshot, call);
    if (status != TALLY_OK) {
        return status;
    }
    entry_set open = snapshot_all(&snapshot);
    settle_entries(dynamodb_of(engine), &snapshot, &open, call);

    /* First positions never come twice, so the value and the open ones tell states apart. */
    *pulse = snapshot.value + snapshot.importer;
    for (size_t i = 0; i < snapshot.count; i++) {
        *pulse += open & ENTRY(i) ? hash64((struct slice){0}, snapshot.entries[i].first) : 0;
    }
    return TALLY_OK;
}
