#include "engines/dynamodb/write/conditions.h"

#include <stdlib.h>

#include "engines/dynamodb/read/iterator.h"
#include "engines/dynamodb/sequencer/resolve.h"

#define SEARCHES_AT_ONCE MAX_PARALLEL_REQUESTS

/* The work on some probes. Each array has an item for each. */
struct probing {
    const struct read_view *view;
    const struct probe *probes;
    struct read_set *read_sets;
    bool *searched; /* since the last of its blockers closed */
    size_t count;
};

uint64_t conditions_highest_after(const struct batch *batch)
{
    uint64_t highest = 0;
    for (size_t i = 0; i < batch->condition_count; i++) {
        highest = GREATER(highest, batch->conditions[i].after);
    }
    return highest;
}

static tally_status search_together(const struct read_view *view, const struct probe *const *probes,
                                    size_t count, struct call *call)
{
    struct iterator *iterators = calloc(count, sizeof *iterators);
    if (iterators == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct condition *condition = probes[i]->condition;
        assert(probes[i]->through == view->head);
        struct scan_range range = {.db = view->db,
                                   .generation = view->sequencer->generation,
                                   .after = probes[i]->after,
                                   .head = view->head,
                                   .ceiling = view->head,
                                   .limit = 1,
                                   .own = condition->ignore_own ? 0 : view->self};
        status = iterator_open(&iterators[i], &range, &condition->query, view->sequencer, call);
    }
    uint64_t matches[SEARCHES_AT_ONCE] = {0};
    if (status == TALLY_OK) {
        status = iterator_firsts(iterators, count, matches, call);
    }
    for (size_t i = 0; i < count; i++) {
        probe_answer(probes[i], matches[i]);
        iterator_free(&iterators[i]);
    }
    free(iterators);
    return status;
}

static tally_status search_due(const struct probing *probing, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < probing->count && status == TALLY_OK;) {
        const struct probe *due[SEARCHES_AT_ONCE];
        size_t count = 0;
        for (; i < probing->count && count < COUNT_OF(due); i++) {
            if (!probing->searched[i] && probe_is_needed(&probing->probes[i])) {
                due[count++] = &probing->probes[i];
            }
            probing->searched[i] = true;
        }
        status = count == 0 ? TALLY_OK : search_together(probing->view, due, count, call);
    }
    return status;
}

static void note_closed(const struct probing *probing, reservation_set closed)
{
    for (size_t i = 0; i < probing->count; i++) {
        probing->searched[i] &= (probing->read_sets[i].blockers & closed) == 0;
        probing->read_sets[i].blockers &= ~closed;
    }
}

/* Sets each append's `blocked`. Returns the blockers of those that have not failed and have none of
 * `shunned`. */
static reservation_set worth_waiting_for(const struct probing *probing, reservation_set shunned)
{
    reservation_set awaited = 0;
    for (size_t i = 0; i < probing->count;) {
        struct write *write = probing->probes[i].write;
        reservation_set blockers = 0;
        for (; i < probing->count && probing->probes[i].write == write; i++) {
            blockers |= probing->read_sets[i].blockers;
        }
        write->check.blocked = blockers != 0;
        awaited |= write->check.match == 0 && (blockers & shunned) == 0 ? blockers : 0;
    }
    return awaited;
}

/* Each search comes after the closes that it relies on. The first does not wait for any, since a
 * committed match makes waiting pointless. */
static tally_status search_and_wait(const struct probing *probing, const struct ddb_finder *ddb)
{
    struct call *call = ddb->finder.call;
    const int64_t patience_us = ddb->patience_us;
    bool may_leave_blocked = patience_us != 0;
    const struct read_view *view = probing->view;
    struct backoff backoff = resolve_backoff(call);
    if (patience_us != 0) {
        backoff.deadline_us = LESSER(backoff.deadline_us, call_now_us(call) + patience_us);
    }
    tally_status status = ddb_find_overlaps(view, probing->read_sets, probing->count, call);
    reservation_set awaited = worth_waiting_for(probing, 0);
    reservation_set open = awaited;
    if (status == TALLY_OK) {
        status = resolve_reservations(view->db, view->sequencer, &open, call);
    }
    while (status == TALLY_OK) {
        note_closed(probing, awaited & ~open);
        status = search_due(probing, call);
        open = awaited = worth_waiting_for(probing, patience_us != 0 ? view->sequencer->large : 0);
        if (status != TALLY_OK || awaited == 0) {
            break;
        }
        if (ddb->txn_patience_us != 0 && (awaited & view->sequencer->large) != 0) {
            int64_t until_us = call_now_us(call) + ddb->txn_patience_us;
            backoff.deadline_us = LESSER(backoff.deadline_us, until_us);
            may_leave_blocked = true;
        }
        status = resolve_await(view->db, view->sequencer, &open, &backoff, view->waiter, call);
        if (status == TALLY_BUSY && may_leave_blocked) {
            return TALLY_OK;
        }
    }
    return status;
}

static tally_status find(struct finder *finder, const struct probe *probes, size_t count)
{
    const struct ddb_finder *ddb = CONTAINER_OF(finder, struct ddb_finder, finder);
    struct probing probing = {.view = &ddb->view,
                              .probes = probes,
                              .read_sets = calloc(count, sizeof *probing.read_sets),
                              .searched = calloc(count, sizeof *probing.searched),
                              .count = count};
    bool allocated = probing.read_sets != NULL && probing.searched != NULL;
    for (size_t i = 0; allocated && i < count; i++) {
        probing.read_sets[i] =
            (struct read_set){.query = &probes[i].condition->query, .after = probes[i].after};
    }
    tally_status status = allocated ? search_and_wait(&probing, ddb) : call_no_memory(finder->call);
    free(probing.read_sets);
    free(probing.searched);
    return status;
}

struct ddb_finder ddb_finder_of(struct read_view view, int64_t patience_us, struct call *call)
{
    return (struct ddb_finder){
        .finder = {.find = find, .call = call}, .view = view, .patience_us = patience_us};
}
