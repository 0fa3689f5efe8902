/* tally_decide: fold, decide and append, until no rival gets in between. */
#include <inttypes.h>

#include "base/backoff.h"
#include "core/append.h"
#include "features/decisions/fold.h"
#include "features/decisions/precedence.h"
#include "features/decisions/proposal.h"

/* Of attempts that overlap in time only one can win. So after a loss the next starts at a random
 * moment of a span that has room for several, and for ever more as losses show more rivals. */
#define FIRST_SPAN_ATTEMPTS 4
#define SPAN_GROWTH 3
#define WIDEST_SPAN_ATTEMPTS 64
#define LONGEST_SPAN_US (8 * SECOND_US)

struct decision {
    tally_store *store;
    tally_decision decision;
    struct fold fold;
    struct decider decider;
    tally_receipt receipt;
    bool conflicted;   /* the last attempt lost to another append */
    int64_t waited_us; /* for other deciders, before its commit */
};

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

static tally_status commit(struct decision *work, struct append *append, struct call *call)
{
    struct decider *decider = &work->decider;
    struct batch batch = batch_of(&append->batch);
    footprint_of_events(&decider->events, &batch);
    decider->events.partial = decider->events.partial || batch.record_count < append->event_count;
    int64_t began_us = call_now_us(call);
    tally_status status = precedence_yield(work->store, decider, call);
    if (status == TALLY_OK) {
        status = turn_commit(&work->store->turns, decider, call);
    }
    work->waited_us = call_now_us(call) - began_us;
    return status == TALLY_OK ? append_commit(append, call) : status;
}

/* The key is looked up after the fold, so `decide` never sees the events of its own repeat. */
static tally_status decide_and_append(struct decision *work, struct call *call)
{
    tally_condition unchanged = {work->fold.query, work->fold.head};
    tally_proposal proposal = {.call = call};
    struct append *append = &proposal.append;
    proposal.status = append_begin(
        append, work->store,
        &TALLY_APPEND_OPTIONS(.key = work->decision.key, .condition = &unchanged), call);
    append->first_outcome_stands = true;
    if (proposal.status == TALLY_OK) {
        proposal.status = append_find_outcome(append, call);
    }
    tally_status status = TALLY_OK;
    if (proposal.status == TALLY_OK && !append->receipt.repeated) {
        status = work->decision.decide(work->decision.context, &proposal);
    }
    if (proposal.status == TALLY_OK && status == TALLY_OK && append->event_count > 0) {
        proposal.status = commit(work, append, call);
    }
    work->conflicted = proposal.status == TALLY_CONFLICT;
    work->receipt = append->receipt;
    append_end(append, call);
    return proposal.status != TALLY_OK ? proposal.status
                                       : store_callback_result(status, "decide", call);
}

static tally_status attempt(struct decision *work, bool starves, struct call *call)
{
    struct decider *decider = &work->decider;
    work->conflicted = false;
    work->waited_us = 0;
    work->receipt = (tally_receipt){0};
    tally_status status = turn_begin(&work->store->turns, decider, call);
    if (status == TALLY_OK && starves) {
        status = precedence_claim(work->store, decider, call);
    }
    if (status == TALLY_OK) {
        call->attempts++;
        int64_t began_us = call_now_us(call);
        status = fold_run(&work->fold, call);
        int64_t folded_us = call_now_us(call);
        if (status == TALLY_OK) {
            status = decide_and_append(work, call);
        }

        /* A first fold may be long, but the next reads only what is new. */
        int64_t rest_us = call_now_us(call) - folded_us - work->waited_us;
        int64_t fold_us = folded_us - began_us;
        decider->attempt_us = rest_us + (call->attempts == 1 ? LESSER(fold_us, rest_us) : fold_us);
    }
    precedence_release(work->store, decider, call);
    bool stored = status == TALLY_OK && work->receipt.last != 0 && !work->receipt.repeated;
    turn_end(&work->store->turns, decider, stored);
    return status;
}

static tally_status attempt_until_stored(struct decision *work, struct call *call)
{
    struct decider *decider = &work->decider;
    struct backoff backoff = backoff_start(call, 1, 1);
    uint64_t starved_attempts = 0;
    decider->began_us = call_now_us(call);
    decider->deadline_us = backoff.deadline_us;
    footprint_of_query(&decider->query, &work->fold.query);
    for (int64_t span = FIRST_SPAN_ATTEMPTS;;
         span = LESSER(span * SPAN_GROWTH, WIDEST_SPAN_ATTEMPTS)) {
        tally_status status = attempt(work, starved_attempts > 0, call);
        if (!work->conflicted) {
            return status;
        }
        call_wrap(call, status, "attempt %" PRIu64, call->attempts);
        if (call->attempts == work->decision.max_attempts) {
            return status;
        }
        decider->favoured = true;
        int64_t longest_us = LESSER(LONGEST_SPAN_US, call->timeout_us / 4);
        starved_attempts +=
            precedence_is_due(work->store, call->attempts, call_now_us(call) - decider->began_us);

        /* Waiting does nothing for one that starves, unless precedence has failed it too. */
        int64_t room = starved_attempts == 1 || starved_attempts == 2 ? 1 : span;
        backoff.ceiling_us = 1 + LESSER(room * decider->attempt_us, longest_us);
        status = backoff_pause(&backoff, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

static tally_status prepare(struct decision *work, const tally_decision *given, struct call *call)
{
    const tally_decision *decision = &work->decision;
    tally_status status =
        store_take_sized("tally_decision", given, &work->decision, sizeof work->decision, call);
    if (status == TALLY_OK && (decision->decide == NULL || decision->projections == NULL ||
                               decision->projection_count == 0)) {
        return call_fail(call, TALLY_INVALID,
                         "a decision needs a projection and a decide function");
    }
    if (status == TALLY_OK && decision->key != NULL) {
        status = name_check("key", decision->key, call);
    }
    struct fold_request request = {.projections = decision->projections,
                                   .options = decision->projection_options,
                                   .count = decision->projection_count,
                                   .latest_only = decision->latest_only,
                                   .may_repeat = decision->max_attempts != 1};
    return status == TALLY_OK ? fold_begin(&work->fold, work->store, &request, call) : status;
}

tally_status tally_decide(tally_store *store, const tally_decision *decision,
                          tally_receipt *receipt, tally_call *caller)
{
    struct call call;
    struct decision work = {.store = store};
    tally_status status = store_enter(store, &call, caller);
    call.attempts = 0;
    if (status == TALLY_OK) {
        status = prepare(&work, decision, &call);
    }
    if (status == TALLY_OK) {
        status = attempt_until_stored(&work, &call);
    }

    /* Only now, so that it keeps nobody waiting and makes no attempt longer. A callback's
     * TALLY_CANCELLED is how bindings pass on an exception, such as a refusal. */
    if (status != TALLY_BUSY && status != TALLY_OUTCOME_UNKNOWN) {
        fold_store_snapshots(&work.fold, &call);
    }
    if (receipt != NULL) {
        *receipt = work.receipt;
    }
    fold_end(&work.fold);
    return store_leave(&call, status, caller);
}
