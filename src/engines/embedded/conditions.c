#include "engines/embedded/conditions.h"

#include "core/pending.h"
#include "core/spool.h"
#include "engines/embedded/embedded.h"
#include "query/deadline.h"
#include "query/match.h"

/* The searching that an append may do under the lock before it counts as costly. */
#define WORK_PER_APPEND SEARCH_STEP_WORK
#define WORK_PER_CONDITION 512
#define PLANNING_WORK_PER_ITEM 16

/* Others append during a presearch, so it is repeated on what they added until that is little. */
#define MOST_PRESEARCHES 4
#define FEW_NEW_EVENTS 256

void conditions_rewind(struct conditions *conditions)
{
    conditions->passed = 0;
    conditions->work_done = 0;
    conditions->costly = false;
}

static tally_status note_match(void *context, const struct record *record, uint64_t position,
                               bool *enough)
{
    *(uint64_t *)context = position;
    *enough = true;
    return TALLY_OK;
}

/* Sets `*match` if a stored event fails the next condition. */
static tally_status check_next(struct conditions *conditions, struct connection *connection,
                               const tally_query *query, struct range range, uint64_t *match)
{
    if (conditions->match != 0 && conditions->passed == conditions->failed) {
        *match = conditions->match;
        return TALLY_OK;
    }
    conditions->passed++;
    range.after = GREATER(range.after, conditions->cleared);
    bool may_match = false;
    tally_status status = range.after < range.through
                              ? search_may_match(&connection->index, query, range, &may_match)
                              : TALLY_OK;
    if (status != TALLY_OK || !may_match) {
        return status;
    }
    const int64_t allowed =
        conditions->presearched
            ? INT64_MAX
            : WORK_PER_APPEND + (int64_t)conditions->passed * WORK_PER_CONDITION;
    int64_t work = allowed - conditions->work_done;
    if (!plan_prefers_scan(query, range.through - range.after)) {
        work -= (int64_t)query->item_count * PLANNING_WORK_PER_ITEM;
    }
    struct search *search = &connection->scratch.condition;
    struct visitor visitor = {.visit = note_match, .context = match};
    search_start(search, query, range);
    status = work <= 0
                 ? TALLY_OK
                 : search_step(search, &connection->index, &connection->scratch, &visitor, &work);
    conditions->work_done = allowed - work;
    if (query_is_large(query)) {
        search_free(search);
    }
    if (status == TALLY_OK && !visitor.enough && !search_is_over(search)) {
        conditions->costly = true;
        return call_fail(connection->db.call, TALLY_BUSY, "a condition needs a long search");
    }
    return status;
}

tally_status embedded_conditions_check(struct conditions *conditions, struct connection *connection,
                                       const struct batch *batch, uint64_t own_after,
                                       struct outcome *outcome)
{
    uint64_t head = connection->log.head;
    size_t failed = 0;
    tally_status status = index_catch_up(&connection->index, head, true);
    if (status == TALLY_OK) {
        status = pending_check_own(batch, head + 1, &failed, &outcome->match, connection->db.call);
    }
    for (size_t i = 0; i < failed && status == TALLY_OK; i++) {
        const struct condition *condition = &batch->conditions[i];
        struct range range = {.after = condition->after,
                              .through = condition->ignore_own ? own_after : head};
        uint64_t match = 0;
        status = check_next(conditions, connection, &condition->query, range, &match);
        if (match != 0) {
            outcome->match = match;
            failed = i;
        }
    }
    if (status == TALLY_OK && failed < batch->condition_count) {
        outcome->command = batch->conditions[failed].command;
        return TALLY_CONFLICT;
    }
    return status;
}

static tally_status find_first(struct engine *engine, const struct scan_request *request,
                               int64_t *deadline_us, uint64_t *match, struct call *call)
{
    struct scan *scan = NULL;
    tally_status status = search_may_continue(call, deadline_us);
    if (status == TALLY_OK) {
        status = embedded_scan_open(engine, request, &scan, call);
    }
    if (status == TALLY_OK) {
        status = embedded_scan_next(scan, &(struct record){0}, match, call);
        embedded_scan_close(scan);
    }
    return status;
}

static bool has_reached_failure(const struct conditions *conditions)
{
    return conditions->match != 0 && conditions->passed >= conditions->failed;
}

static tally_status presearch_batch(struct conditions *conditions, struct engine *engine,
                                    const struct batch *batch, uint64_t head, struct call *call)
{
    int64_t deadline_us = 0;
    for (size_t i = 0; i < batch->condition_count && !has_reached_failure(conditions); i++) {
        struct scan_request request = {
            .query = batch->conditions[i].query,
            .after = GREATER(batch->conditions[i].after, conditions->cleared),
            .through = head,
            .limit = 1,
        };
        uint64_t match = 0;
        tally_status status = request.after < head
                                  ? find_first(engine, &request, &deadline_us, &match, call)
                                  : TALLY_OK;
        if (status != TALLY_OK) {
            return status;
        }
        if (match != 0) {
            conditions->failed = conditions->passed;
            conditions->match = match;
        }
        conditions->passed++;
    }
    return TALLY_OK;
}

static tally_status presearch_spool(struct conditions *conditions, struct stream *spool,
                                    uint64_t head, struct call *call)
{
    const struct batch *batch = NULL;
    spool_rewind(spool);
    tally_status status = spool_next(spool, &batch, call);
    while (status == TALLY_OK && batch != NULL && !has_reached_failure(conditions)) {
        status = presearch_batch(conditions, spool->engine, batch, head, call);
        if (status == TALLY_OK) {
            status = spool_next(spool, &batch, call);
        }
    }
    return status;
}

tally_status conditions_presearch(struct conditions *conditions, struct engine *engine,
                                  const struct batch *batch, struct stream *spool,
                                  struct call *call)
{
    conditions->presearched = true;
    for (size_t round = 0; round < MOST_PRESEARCHES; round++) {
        uint64_t head = 0;
        tally_status status = embedded_change_token(engine, &head, call);
        if (status != TALLY_OK || (round > 0 && head - conditions->cleared <= FEW_NEW_EVENTS)) {
            return status;
        }
        conditions_rewind(conditions);
        status = spool != NULL ? presearch_spool(conditions, spool, head, call)
                               : presearch_batch(conditions, engine, batch, head, call);
        if (status != TALLY_OK) {
            return status;
        }
        conditions->cleared = head;
    }
    return TALLY_OK;
}
