#include "engines/dynamodb/write/conditions.h"

#include <stdlib.h>

#include "core/pending.h"
#include "engines/dynamodb/read/iterator.h"
#include "engines/dynamodb/sequencer/resolve.h"

#define WALKS_AT_ONCE MAX_PARALLEL_REQUESTS

struct condition_probe {
    struct condition_set *set;
    const struct condition *condition;
    bool due; /* for a search: it has had none since one of its blockers closed */
};

struct condition_batch {
    const struct read_view *view;
    struct condition_probe *inquiries;
    struct read_set *interests; /* one for each */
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

void conditions_fail(struct condition_set *set, const struct condition *condition, uint64_t match)
{
    if (match != 0 && (set->failed == NULL || condition < set->failed)) {
        set->failed = condition;
        set->match = match;
    }
}

tally_status conditions_check_own(struct condition_set *set, const struct batch *batch,
                                  uint64_t first, struct call *call)
{
    size_t condition = 0;
    uint64_t match = 0;
    tally_status status = pending_check_own(batch, first, &condition, &match, call);
    if (status == TALLY_OK && match != 0) {
        conditions_fail(set, &batch->conditions[condition], match);
    }
    return status;
}

tally_status conditions_verdict(const struct condition_set *set, struct outcome *outcome)
{
    if (set->failed == NULL) {
        return TALLY_OK;
    }
    *outcome = (struct outcome){.command = set->failed->command, .match = set->match};
    return TALLY_CONFLICT;
}

static uint64_t floor_of(const struct condition_set *set, const struct condition *condition)
{
    return GREATER(condition->after, set->cleared);
}

static tally_status search_together(const struct read_view *view,
                                    struct condition_probe *const *inquiries, size_t count,
                                    struct call *call)
{
    struct iterator *walks = calloc(count, sizeof *walks);
    if (walks == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct condition *condition = inquiries[i]->condition;
        struct scan_range range = {.db = view->db,
                                   .generation = view->sequencer->generation,
                                   .after = floor_of(inquiries[i]->set, condition),
                                   .head = view->head,
                                   .ceiling = view->head,
                                   .limit = 1,
                                   .own = condition->ignore_own ? 0 : view->self};
        status = iterator_open(&walks[i], &range, &condition->query, view->sequencer, call);
    }
    uint64_t matches[WALKS_AT_ONCE] = {0};
    if (status == TALLY_OK) {
        status = iterator_firsts(walks, count, matches, call);
    }
    for (size_t i = 0; i < count; i++) {
        conditions_fail(inquiries[i]->set, inquiries[i]->condition, matches[i]);
        iterator_free(&walks[i]);
    }
    free(walks);
    return status;
}

static tally_status search_due(const struct condition_batch *condition_batch, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < condition_batch->count && status == TALLY_OK;) {
        struct condition_probe *due[WALKS_AT_ONCE];
        size_t count = 0;
        for (; i < condition_batch->count && count < COUNT_OF(due); i++) {
            struct condition_probe *condition_probe = &condition_batch->inquiries[i];
            if (condition_probe->due && condition_probe->set->failed == NULL) {
                due[count++] = condition_probe;
            }
            condition_probe->due = false;
        }
        status = count == 0 ? TALLY_OK : search_together(condition_batch->view, due, count, call);
    }
    return status;
}

/* Takes the `closed` reservations out of everyone's way. */
static void note_closed(const struct condition_batch *condition_batch, reservation_set closed)
{
    for (size_t i = 0; i < condition_batch->count; i++) {
        condition_batch->inquiries[i].due |= (condition_batch->interests[i].blockers & closed) != 0;
        condition_batch->inquiries[i].set->blockers &= ~closed;
        condition_batch->interests[i].blockers &= ~closed;
    }
}

/* The blockers of the undecided condition sets that have none of `shunned`. */
static reservation_set worth_waiting_for(const struct condition_batch *condition_batch,
                                         reservation_set shunned)
{
    reservation_set blockers = 0;
    for (size_t i = 0; i < condition_batch->count; i++) {
        const struct condition_set *set = condition_batch->inquiries[i].set;
        blockers |= set->failed == NULL && !(set->blockers & shunned) ? set->blockers : 0;
    }
    return blockers;
}

static tally_status find_blockers(const struct condition_batch *condition_batch, struct call *call)
{
    tally_status status = ddb_find_overlaps(condition_batch->view, condition_batch->interests,
                                            condition_batch->count, call);
    for (size_t i = 0; i < condition_batch->count; i++) {
        condition_batch->inquiries[i].set->blockers |= condition_batch->interests[i].blockers;
    }
    reservation_set blockers = worth_waiting_for(condition_batch, 0);
    reservation_set open = blockers;
    if (status == TALLY_OK) {
        status = resolve_reservations(condition_batch->view->db, condition_batch->view->sequencer,
                                      &open, call);
    }
    note_closed(condition_batch, blockers & ~open);
    return status;
}

/* Each search comes after the closes that it relies on. The first does not wait for any, since a
 * committed match makes waiting pointless. */
static tally_status deliberate(const struct condition_batch *condition_batch, int64_t patience_us,
                               struct call *call)
{
    const struct read_view *view = condition_batch->view;
    struct backoff backoff = resolve_backoff(call);
    if (patience_us != 0) {
        backoff.deadline_us = LESSER(backoff.deadline_us, call_now_us(call) + patience_us);
    }
    tally_status status = find_blockers(condition_batch, call);
    while (status == TALLY_OK && (status = search_due(condition_batch, call)) == TALLY_OK) {
        reservation_set awaited =
            worth_waiting_for(condition_batch, patience_us != 0 ? view->sequencer->large : 0);
        if (awaited == 0) {
            break;
        }
        reservation_set open = awaited;
        status = resolve_await(view->db, view->sequencer, &open, &backoff, view->waiter, call);
        if (status == TALLY_BUSY && patience_us != 0) {
            return TALLY_OK;
        }
        note_closed(condition_batch, awaited & ~open);
    }
    return status;
}

tally_status conditions_check(const struct read_view *view, struct condition_set *sets,
                              size_t count, int64_t patience_us, struct call *call)
{
    struct buffer inquiries = {0};
    struct buffer interests = {0};
    for (size_t t = 0; t < count; t++) {
        for (size_t g = 0; g < sets[t].condition_count; g++) {
            const struct condition *condition = &sets[t].conditions[g];
            buffer_put(&inquiries, &(struct condition_probe){&sets[t], condition, true},
                       sizeof(struct condition_probe));
            buffer_put(&interests,
                       &(struct read_set){.query = &condition->query,
                                          .after = floor_of(&sets[t], condition)},
                       sizeof(struct read_set));
        }
    }
    struct condition_batch condition_batch = {
        .view = view,
        .inquiries = ARRAY_OF(inquiries, struct condition_probe),
        .interests = ARRAY_OF(interests, struct read_set),
        .count = LENGTH_OF(inquiries, struct condition_probe)};
    tally_status status = inquiries.failed || interests.failed
                              ? call_no_memory(call)
                              : deliberate(&condition_batch, patience_us, call);
    buffer_free(&inquiries);
    buffer_free(&interests);
    return status;
}
