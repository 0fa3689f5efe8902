/* tally_decide: read, fold, decide and append, until no rival gets in between. */
#include <inttypes.h>

#include "base/backoff.h"
#include "base/vector.h"
#include "core/append.h"
#include "core/cursor.h"
#include "query/match.h"
#include "query/prepare.h"

#define FIRST_PAUSE_US 500
#define LONGEST_PAUSE_US (250 * MILLISECOND_US)

struct tally_proposal {
    struct append append;
    struct call *call;
    tally_status status;
};

struct decision {
    tally_store *store;
    tally_decision decision;
    tally_query *queries; /* one for each projection */
    struct query_set *query_set;
    tally_query combined;
    struct arena arena;
    tally_receipt receipt;
    bool conflicted; /* the last attempt lost to another append */
};

static tally_status combine_queries(struct decision *work, struct call *call)
{
    VECTOR(tally_query_item) items = {0};
    bool matches_all = false;
    for (size_t i = 0; i < work->decision.projection_count; i++) {
        const tally_query *query = &work->queries[i];
        vector_append(&items, query->items, query->item_count);
        matches_all = matches_all || query->item_count == 0;
    }
    tally_query all = {items.items, items.count};
    tally_status status = items.failed ? call_no_memory(call)
                                       : query_prepare(matches_all ? NULL : &all, &work->arena,
                                                       &work->combined, call);
    vector_free(&items);
    return call_wrap(call, status, "the projections together");
}

static tally_status prepare(struct decision *work, struct call *call)
{
    const tally_decision *decision = &work->decision;
    if (decision->decide == NULL || decision->projections == NULL ||
        decision->projection_count == 0) {
        return call_fail(call, TALLY_INVALID,
                         "a decision needs a projection and a decide function");
    }
    work->queries = arena_array(&work->arena, decision->projection_count, sizeof *work->queries);
    if (work->queries == NULL) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < decision->projection_count; i++) {
        const tally_projection *projection = &decision->projections[i];
        tally_status status = store_require(projection->reset != NULL && projection->fold != NULL,
                                            "reset or fold", call);
        if (status == TALLY_OK) {
            status = query_prepare(&projection->query, &work->arena, &work->queries[i], call);
        }
        if (status != TALLY_OK) {
            return call_wrap(call, status, "projection %zu", i + 1);
        }
    }
    work->query_set = query_set_build(work->queries, decision->projection_count, &work->arena);
    return work->query_set == NULL ? call_no_memory(call) : combine_queries(work, call);
}

static tally_status fold_event(const struct decision *work, const struct record *record,
                               const tally_event *event, struct call *call)
{
    tally_status status = TALLY_OK;
    const size_t *matches = NULL;
    size_t count = query_set_match(work->query_set, record, &matches);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const tally_projection *projection = &work->decision.projections[matches[i]];
        status = projection->fold(projection->state, event);
    }
    return store_callback_result(status, "fold", call);
}

static tally_status fold(const struct decision *work, uint64_t *head, struct call *call)
{
    const tally_decision *decision = &work->decision;
    for (size_t i = 0; i < decision->projection_count; i++) {
        decision->projections[i].reset(decision->projections[i].state);
    }
    tally_read_options options = {.limit = decision->latest_only ? 1 : 0,
                                  .backwards = decision->latest_only};
    tally_cursor cursor = {0};
    tally_status status = cursor_start(&cursor, work->store, &work->combined, &options, call);
    while (status == TALLY_OK) {
        const tally_event *event;
        status = cursor_next(&cursor, &event, call);
        if (event == NULL) {
            break;
        }
        status = fold_event(work, &cursor.record, event, call);
    }
    *head = cursor.head;
    cursor_stop(&cursor);
    return status;
}

tally_status tally_proposal_add(tally_proposal *proposal, const tally_event *event)
{
    if (proposal == NULL) {
        return TALLY_INVALID;
    }
    if (proposal->status == TALLY_OK) {
        proposal->status = append_extend(&proposal->append, event, 1, proposal->call);
    }
    return proposal->status;
}

static tally_status attempt(struct decision *work, struct call *call)
{
    work->conflicted = false;
    work->receipt = (tally_receipt){0};
    tally_condition unchanged = {.query = work->combined};
    tally_status status = fold(work, &unchanged.after, call);
    if (status != TALLY_OK) {
        return status;
    }
    tally_proposal proposal = {.call = call};
    proposal.status = append_begin(&proposal.append, work->store,
                                   &TALLY_APPEND_OPTIONS(.condition = &unchanged), call);
    if (proposal.status == TALLY_OK) {
        status = work->decision.decide(work->decision.context, &proposal);
    }
    if (proposal.status == TALLY_OK && status == TALLY_OK && proposal.append.event_count > 0) {
        proposal.status = append_commit(&proposal.append, call);
    }
    work->conflicted = proposal.status == TALLY_CONFLICT;
    work->receipt = proposal.append.receipt;
    append_end(&proposal.append, call);
    return proposal.status != TALLY_OK ? proposal.status
                                       : store_callback_result(status, "decide", call);
}

static tally_status attempt_until_stored(struct decision *work, struct call *call)
{
    struct backoff backoff = backoff_start(call, FIRST_PAUSE_US, LONGEST_PAUSE_US);
    for (uint64_t attempts = 1;; attempts++) {
        tally_status status = attempt(work, call);
        if (!work->conflicted) {
            return status;
        }
        call_wrap(call, status, "attempt %" PRIu64, attempts);
        if (attempts == work->decision.max_attempts) {
            return status;
        }
        status = backoff_pause(&backoff, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

tally_status tally_decide(tally_store *store, const tally_decision *decision,
                          tally_receipt *receipt, tally_call *caller)
{
    struct call call;
    struct decision work = {.store = store};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_take_sized("tally_decision", decision, &work.decision, sizeof work.decision,
                                  &call);
    }
    if (status == TALLY_OK) {
        status = prepare(&work, &call);
    }
    if (status == TALLY_OK) {
        status = attempt_until_stored(&work, &call);
    }
    if (receipt != NULL) {
        *receipt = work.receipt;
    }
    arena_free(&work.arena);
    return store_leave(&call, status, caller);
}
