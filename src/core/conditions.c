#include "core/conditions.h"

#include "core/pending.h"

#define MOST_PRESEARCHES 4
#define FEW_NEW_EVENTS 512

typedef VECTOR(struct probe) probe_vector;

static void note_match(struct check *check, size_t index, uint64_t match)
{
    if (match != 0 && index < check->failed) {
        check->failed = index;
        check->match = match;
    }
}

void probe_answer(const struct probe *probe, uint64_t match)
{
    assert(match == 0 || (match > probe->after && match <= probe->through));
    note_match(&probe->write->check, probe->index, match);
}

static tally_status check_own_events(struct check *check, const struct batch *batch, uint64_t first,
                                     struct call *call)
{
    struct pending own = {0};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < check->failed && status == TALLY_OK; i++) {
        const struct condition *condition = &batch->conditions[i];
        if (condition->ignore_own || condition->at == 0) {
            continue;
        }
        uint64_t match = 0;
        status = own.events.count == 0 ? pending_add(&own, batch, first, call) : TALLY_OK;
        if (status == TALLY_OK) {
            status = pending_find(&own, &condition->query, condition->after, first + condition->at,
                                  &match, call);
        }
        note_match(check, i, match);
    }
    if (own.events.items != NULL) {
        pending_free(&own);
    }
    return status;
}

/* Does what needs no storage, and adds the probes for the rest. */
static tally_status begin_check(struct write *write, const struct batch *batch,
                                struct placement placement, probe_vector *probes, struct call *call)
{
    assert(placement.first > placement.head);
    write->check = (struct check){.failed = batch->condition_count};
    tally_status status = check_own_events(&write->check, batch, placement.first, call);
    for (size_t i = 0; i < write->check.failed; i++) {
        const struct condition *condition = &batch->conditions[i];
        bool sees_earlier = placement.earlier_stored && !condition->ignore_own;
        struct probe probe = {.write = write,
                              .condition = condition,
                              .index = i,
                              .after = GREATER(condition->after, write->cleared),
                              .through = sees_earlier ? placement.first - 1 : placement.head};
        if (probe.after < probe.through) {
            vector_push(probes, probe);
        }
    }
    return probes->failed ? call_no_memory(call) : status;
}

/* Frees the probes, and asks them unless `status` is a failure. */
static tally_status check_stored_events(struct finder *finder, probe_vector *probes,
                                        tally_status status)
{
    if (status == TALLY_OK && probes->count > 0) {
        status = finder->find(finder, probes->items, probes->count);
    }
    vector_free(probes);
    return status;
}

static tally_status check_neighbours(struct write *write, struct pending *ahead, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < write->check.failed && status == TALLY_OK; i++) {
        const struct condition *condition = &write->batch->conditions[i];
        uint64_t match = 0;
        status = pending_find(ahead, &condition->query, condition->after, UINT64_MAX, &match, call);
        note_match(&write->check, i, match);
    }
    return status;
}

/* A costly search is finished, since its condition may be the first that fails. Another writer is
 * not waited for once any has failed. */
static tally_status end_check(struct write *write, const struct batch *batch,
                              struct placement placement)
{
    const struct check *check = &write->check;
    write->deferred = check->costly || (check->blocked && check->match == 0);
    if (write->deferred) {
        return call_fail(write->call, TALLY_BUSY, "%s",
                         check->costly ? "a condition needs a long search"
                                       : "other writers keep getting in the append's way");
    }
    if (check->match != 0) {
        write->outcome = (struct outcome){.command = batch->conditions[check->failed].command,
                                          .match = check->match};
        return TALLY_CONFLICT;
    }
    write->outcome = (struct outcome){.first = placement.head + 1,
                                      .last = placement.first + batch->record_count - 1};
    return TALLY_OK;
}

tally_status conditions_resolve(struct finder *finder, struct commit_group *group, uint64_t head)
{
    const struct placement at_head = {.head = head, .first = head + 1};
    probe_vector probes = {0};
    tally_status status = TALLY_OK;
    for (struct write *write = group->first; write != NULL && status == TALLY_OK;
         write = write->next) {
        write->status = batch_check_after(write->batch, head, write->call);
        if (write->status == TALLY_OK) {
            status = begin_check(write, write->batch, at_head, &probes, finder->call);
        }
    }
    status = check_stored_events(finder, &probes, status);

    struct pending ahead = {0};
    uint64_t last = head;
    for (struct write *write = group->first; write != NULL && status == TALLY_OK;
         write = write->next) {
        if (write->status != TALLY_OK) {
            continue;
        }
        if (write->check.match > head) {
            write->check.match += last - head; /* an own event, which now has its true position */
        }
        status = check_neighbours(write, &ahead, finder->call);
        write->status =
            end_check(write, write->batch, (struct placement){.head = last, .first = last + 1});
        if (status == TALLY_OK && write->status == TALLY_OK && write->next != NULL) {
            status = pending_add(&ahead, write->batch, last + 1, finder->call);
        }
        last = write->status == TALLY_OK ? write->outcome.last : last;
    }
    pending_free(&ahead);
    return status;
}

tally_status conditions_check(struct finder *finder, struct write *write, const struct batch *batch,
                              struct placement placement)
{
    probe_vector probes = {0};
    tally_status status = batch_check_after(batch, placement.head, finder->call);
    if (status == TALLY_OK) {
        status = begin_check(write, batch, placement, &probes, finder->call);
    }
    status = check_stored_events(finder, &probes, status);
    return status == TALLY_OK ? end_check(write, batch, placement) : status;
}

tally_status conditions_clear(struct finder *finder, struct write *write, uint64_t head)
{
    struct placement placement = {.head = head, .first = head + 1};
    const struct batch *batch = NULL;
    tally_status status;
    while ((status = write_next_batch(write, &batch, finder->call)) == TALLY_OK && batch != NULL &&
           (status = conditions_check(finder, write, batch, placement)) == TALLY_OK) {
        placement.first += batch->record_count;
    }
    write->cleared = status == TALLY_OK ? head : write->cleared;
    return status;
}

tally_status conditions_presearch(struct finder *finder, struct write *write)
{
    write->presearched = true;
    tally_status status = TALLY_OK;
    for (int pass = 0; pass < MOST_PRESEARCHES && status == TALLY_OK; pass++) {
        uint64_t head = 0;
        status = finder->read_head(finder, &head);
        if (status != TALLY_OK || (pass > 0 && head <= write->cleared + FEW_NEW_EVENTS)) {
            break;
        }
        status = conditions_clear(finder, write, head);
    }
    return status;
}
