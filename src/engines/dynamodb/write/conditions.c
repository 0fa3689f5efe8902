#include "engines/dynamodb/write/conditions.h"

#include <stdlib.h>

#include "core/pending.h"
#include "engines/dynamodb/read/walk.h"
#include "engines/dynamodb/sequencer/resolve.h"

#define WALKS_AT_ONCE MAX_PARALLEL_REQUESTS

struct inquiry {
    struct trial *trial;
    const struct guard *guard;
    bool due; /* for a search: it has had none since one of its blockers closed */
};

struct court {
    const struct view *view;
    struct inquiry *inquiries;
    struct interest *interests; /* one for each */
    size_t count;
};

uint64_t guards_highest_after(const struct batch *batch)
{
    uint64_t highest = 0;
    for (size_t i = 0; i < batch->guard_count; i++) {
        highest = GREATER(highest, batch->guards[i].after);
    }
    return highest;
}

void guards_fail(struct trial *trial, const struct guard *guard, uint64_t match)
{
    if (match != 0 && (trial->failed == NULL || guard < trial->failed)) {
        trial->failed = guard;
        trial->match = match;
    }
}

tally_status guards_check_own(struct trial *trial, const struct batch *batch, uint64_t first,
                              struct call *call)
{
    size_t guard = 0;
    uint64_t match = 0;
    tally_status status = pending_check_own(batch, first, &guard, &match, call);
    if (status == TALLY_OK && match != 0) {
        guards_fail(trial, &batch->guards[guard], match);
    }
    return status;
}

tally_status guards_verdict(const struct trial *trial, struct outcome *outcome)
{
    if (trial->failed == NULL) {
        return TALLY_OK;
    }
    *outcome = (struct outcome){.command = trial->failed->command, .match = trial->match};
    return TALLY_CONFLICT;
}

static uint64_t floor_of(const struct trial *trial, const struct guard *guard)
{
    return GREATER(guard->after, trial->cleared);
}

static tally_status search_together(const struct view *view, struct inquiry *const *inquiries,
                                    size_t count, struct call *call)
{
    struct walk *walks = calloc(count, sizeof *walks);
    if (walks == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct guard *guard = inquiries[i]->guard;
        struct stretch stretch = {view->db,
                                  view->snapshot->generation,
                                  floor_of(inquiries[i]->trial, guard),
                                  view->head,
                                  view->head,
                                  .limit = 1,
                                  .own = guard->ignore_own ? 0 : view->self};
        status = walk_open(&walks[i], &stretch, &guard->query, view->snapshot, call);
    }
    uint64_t matches[WALKS_AT_ONCE] = {0};
    if (status == TALLY_OK) {
        status = walk_firsts(walks, count, matches, call);
    }
    for (size_t i = 0; i < count; i++) {
        guards_fail(inquiries[i]->trial, inquiries[i]->guard, matches[i]);
        walk_free(&walks[i]);
    }
    free(walks);
    return status;
}

static tally_status search_due(const struct court *court, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < court->count && status == TALLY_OK;) {
        struct inquiry *due[WALKS_AT_ONCE];
        size_t count = 0;
        for (; i < court->count && count < COUNT_OF(due); i++) {
            struct inquiry *inquiry = &court->inquiries[i];
            if (inquiry->due && inquiry->trial->failed == NULL) {
                due[count++] = inquiry;
            }
            inquiry->due = false;
        }
        status = count == 0 ? TALLY_OK : search_together(court->view, due, count, call);
    }
    return status;
}

/* Takes the `closed` entries out of everyone's way. */
static void note_closed(const struct court *court, entry_set closed)
{
    for (size_t i = 0; i < court->count; i++) {
        court->inquiries[i].due |= (court->interests[i].blockers & closed) != 0;
        court->inquiries[i].trial->blockers &= ~closed;
        court->interests[i].blockers &= ~closed;
    }
}

/* The blockers of the undecided trials that have none of `shunned`. */
static entry_set worth_waiting_for(const struct court *court, entry_set shunned)
{
    entry_set blockers = 0;
    for (size_t i = 0; i < court->count; i++) {
        const struct trial *trial = court->inquiries[i].trial;
        blockers |= trial->failed == NULL && !(trial->blockers & shunned) ? trial->blockers : 0;
    }
    return blockers;
}

static tally_status find_blockers(const struct court *court, struct call *call)
{
    tally_status status = ddb_find_overlaps(court->view, court->interests, court->count, call);
    for (size_t i = 0; i < court->count; i++) {
        court->inquiries[i].trial->blockers |= court->interests[i].blockers;
    }
    entry_set blockers = worth_waiting_for(court, 0);
    entry_set open = blockers;
    if (status == TALLY_OK) {
        status = settle_entries(court->view->db, court->view->snapshot, &open, call);
    }
    note_closed(court, blockers & ~open);
    return status;
}

/* Each search comes after the closes that it relies on. The first does not wait for any, since a
 * committed match makes waiting pointless. */
static tally_status deliberate(const struct court *court, int64_t patience_us, struct call *call)
{
    const struct view *view = court->view;
    struct backoff backoff = settle_backoff(call);
    if (patience_us != 0) {
        backoff.deadline_us = LESSER(backoff.deadline_us, call_now_us(call) + patience_us);
    }
    tally_status status = find_blockers(court, call);
    while (status == TALLY_OK && (status = search_due(court, call)) == TALLY_OK) {
        entry_set awaited = worth_waiting_for(court, patience_us != 0 ? view->snapshot->large : 0);
        if (awaited == 0) {
            break;
        }
        entry_set open = awaited;
        status = settle_await(view->db, view->snapshot, &open, &backoff, view->waiter, call);
        if (status == TALLY_BUSY && patience_us != 0) {
            return TALLY_OK;
        }
        note_closed(court, awaited & ~open);
    }
    return status;
}

tally_status guards_check(const struct view *view, struct trial *trials, size_t count,
                          int64_t patience_us, struct call *call)
{
    struct buffer inquiries = {0};
    struct buffer interests = {0};
    for (size_t t = 0; t < count; t++) {
        for (size_t g = 0; g < trials[t].guard_count; g++) {
            const struct guard *guard = &trials[t].guards[g];
            buffer_put(&inquiries, &(struct inquiry){&trials[t], guard, true},
                       sizeof(struct inquiry));
            buffer_put(&interests, &(struct interest){&guard->query, floor_of(&trials[t], guard)},
                       sizeof(struct interest));
        }
    }
    struct court court = {view, ARRAY_OF(inquiries, struct inquiry),
                          ARRAY_OF(interests, struct interest),
                          LENGTH_OF(inquiries, struct inquiry)};
    tally_status status = inquiries.failed || interests.failed
                              ? call_no_memory(call)
                              : deliberate(&court, patience_us, call);
    buffer_free(&inquiries);
    buffer_free(&interests);
    return status;
}
