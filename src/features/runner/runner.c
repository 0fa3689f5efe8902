/* tally_run: a subscription that keeps its place in a checkpoint, under the checkpoint's lease. */
#include <inttypes.h>

#include "core/cursor.h"
#include "features/runner/turn.h"
#include "format/event.h"
#include "format/version.h"
#include "query/prepare.h"

#define LONGEST_POLL_US (500 * MILLISECOND_US)

/* A fifth of the time that is left is kept for saving, but no more than this. */
#define LONGEST_RESERVE_US SECOND_US

/* ---- Standing by ---- */

/* What a runner has seen of a lease that is another's. */
struct vigil {
    struct entry_version version; /* as it has been since `unchanged_us` */
    int64_t unchanged_us;
    uint64_t checkpoint;
    int64_t give_up_us; /* a run until caught up, unless the checkpoint moves */
    int64_t pause_us;
};

/* Whether the holder has let the whole of its lease pass without a renewal. This needs no clock but
 * the watcher's own, and on DynamoDB it is known sooner than the store's clock shows it. */
static bool watch_for_stall(struct vigil *vigil, const struct lease *lease, const struct call *call)
{
    if (!entry_version_equals(vigil->version, lease->version)) {
        vigil->version = lease->version;
        vigil->unchanged_us = lease->read_at.now_us;
    }
    if (vigil->checkpoint != lease->checkpoint) {
        vigil->checkpoint = lease->checkpoint;
        vigil->give_up_us = call_deadline_us(call);
    }
    return lease->read_at.now_us - vigil->unchanged_us >= lease->state.duration_us;
}

static tally_status look_again(const struct run *run, struct vigil *vigil, struct lease *lease,
                               struct call *call)
{
    if (run->runner.until_caught_up && call_now_us(call) >= vigil->give_up_us) {
        return call_fail(
            call, TALLY_BUSY,
            "not caught up: checkpoint \"%s\" is leased to %s, and has stayed at %" PRIu64
            ", short of %" PRIu64 ", for %" PRId64 " ms",
            lease->name, lease->state.owner, lease->checkpoint, run->goal,
            call->timeout_us / MILLISECOND_US);
    }
    tally_status status = call_check_cancelled(call);
    status = status == TALLY_OK ? call_sleep(call, vigil->pause_us) : status;
    int64_t longest_us = LESSER(lease->engine->longest_poll_us, LONGEST_POLL_US);
    vigil->pause_us = LESSER(2 * vigil->pause_us, GREATER(longest_us, CALL_POLL_US));
    status = status == TALLY_OK ? lease_read(lease, call) : status;
    if (status == TALLY_OK && lease->state.deleted &&
        !entry_version_equals(vigil->version, lease->version)) {
        return call_fail(call, TALLY_CONFLICT, "checkpoint \"%s\" was deleted", lease->name);
    }
    return status;
}

/* Waits until the run has the lease, and sets `*since` to when it began to take it; or until it
 * needs it no more. A run that was fenced off only waits for its successor. */
static tally_status stand_by(struct run *run, struct lease *lease, bool *taken,
                             struct moment *since, struct call *call)
{
    struct vigil vigil = {.version = lease->version,
                          .unchanged_us = lease->read_at.now_us,
                          .checkpoint = lease->checkpoint,
                          .give_up_us = call_deadline_us(call),
                          .pause_us = GREATER(lease->engine->shortest_poll_us, MILLISECOND_US)};
    for (;;) {
        bool stalled = watch_for_stall(&vigil, lease, call);
        bool is_free = stalled || !lease_is_held(lease);

        /* With `resume`, only the read model knows whether there is work, and only a holder asks.
         */
        bool must_ask = run->runner.resume != NULL && is_free && !run->fenced && run->goal > 0;
        tally_status status = must_ask ? TALLY_OK : run_note_position(run, lease->checkpoint, call);
        if (status != TALLY_OK || (run->runner.until_caught_up && run->state.caught_up)) {
            return status;
        }
        if (is_free && run->fenced) {
            return lease_fail_fenced(lease->name, call);
        }
        if (is_free) {
            *since = moment_now(call->host);
            status = lease->in_format_1
                         ? TALLY_OK
                         : lease_take(lease, &run->terms, stalled ? &vigil.version : NULL, call);
            *taken = status == TALLY_OK;
            if (status != TALLY_CONFLICT) {
                return status;
            }
        }
        if ((status = look_again(run, &vigil, lease, call)) != TALLY_OK) {
            return status;
        }
    }
}

/* The lease is read before the goal, so that a checkpoint above the goal is above the log. */
static tally_status lead_or_stand_by(struct run *run, struct call *call)
{
    struct lease lease = {.engine = run->store->engine, .name = run->runner.checkpoint};
    struct log_end end = {0};
    tally_status status = lease_read(&lease, call);
    if (status == TALLY_OK && lease.in_format_1 &&
        (run->runner.lease_ms != 0 || run->runner.owner != NULL)) {
        return format_require_newest(1, "a lease", call);
    }
    status = status == TALLY_OK ? cursor_find_end(run->store, &end, call) : status;
    if (status == TALLY_OK) {
        status = position_check("the checkpoint", lease.checkpoint, end.last_position, call);
    }
    run->goal = end.last_position;
    run->state.position = lease.checkpoint;

    bool taken = false;
    struct moment since = {0};
    status = status == TALLY_OK ? stand_by(run, &lease, &taken, &since, call) : status;
    status = taken ? turn_take(run, &lease, since, call) : status;
    if (run->fenced && run->runner.until_caught_up) {
        status = lease_read(&lease, call);
        status = status == TALLY_OK ? stand_by(run, &lease, &taken, &since, call) : status;
    }
    return status;
}

/* ---- The deadline ---- */

/* To all that waits, the time to stop looks like a cancellation. */
struct timer {
    struct run *run;
    bool (*cancelled)(void *context); /* the caller's */
    void *context;
};

static bool is_cancelled_or_due(void *context)
{
    const struct timer *timer = context;
    if (timer->cancelled != NULL && timer->cancelled(timer->context)) {
        timer->run->timed_out = false;
        return true;
    }
    const struct host *host = timer->run->store->host;
    timer->run->timed_out |= host->now_us(host) >= timer->run->stop_us;
    return timer->run->timed_out;
}

static tally_status run_in_time(struct run *run, struct call *call)
{
    uint64_t left_ms = run->runner.time_left_ms;
    run->stop_us = NEVER_US;
    if (left_ms == 0 || left_ms > (uint64_t)(NEVER_US / 2 / MILLISECOND_US)) {
        return lead_or_stand_by(run, call);
    }
    int64_t left_us = (int64_t)left_ms * MILLISECOND_US;
    run->terms.deadline_us = call_now_us(call) + left_us;
    run->stop_us = run->terms.deadline_us - LESSER(left_us / 5, LONGEST_RESERVE_US);
    struct timer timer = {run, call->cancelled, call->context};
    call->cancelled = is_cancelled_or_due;
    call->context = &timer;
    tally_status status = lead_or_stand_by(run, call);
    call->cancelled = timer.cancelled;
    call->context = timer.context;
    if (!run->timed_out || run->state.gave_up ||
        (status != TALLY_CANCELLED && status != TALLY_OUTCOME_UNKNOWN)) {
        return status;
    }
    if (!run->runner.until_caught_up) {
        return TALLY_OK;
    }
    return call_fail(
        call, TALLY_BUSY, "not caught up by the deadline: checkpoint \"%s\" is at %" PRIu64 "%s%s",
        run->runner.checkpoint, run->state.position,
        run->failure[0] != '\0' ? ", and is failing: " : "; run it again to go on from there",
        run->failure);
}

/* ---- The call ---- */

static tally_status check_options(const tally_runner *runner, struct call *call)
{
    if ((runner->handle != NULL) + (runner->handle_batch != NULL) + (runner->react != NULL) != 1) {
        return call_fail(
            call, TALLY_INVALID,
            "a runner needs exactly one handler: for events, for batches, or one that reacts");
    }
    if (runner->batch_size != 0 && runner->handle_batch == NULL) {
        return call_fail(call, TALLY_INVALID, "a batch size needs a handler for batches");
    }
    if (runner->batch_size > TALLY_MAX_BATCH_SIZE) {
        return call_fail(call, TALLY_INVALID, "a batch has at most %d events",
                         TALLY_MAX_BATCH_SIZE);
    }
    if (runner->limit != 0 && runner->until_caught_up) {
        return call_fail(call, TALLY_INVALID, "a run until caught up cannot have a limit");
    }
    if (runner->state != NULL && runner->state->size < sizeof *runner->state) {
        return call_fail(call, TALLY_INVALID, "make tally_run_state with TALLY_RUN_STATE()");
    }
    return name_check("checkpoint name", runner->checkpoint, call);
}

static tally_status prepare(struct run *run, const tally_runner *given, struct arena *arena,
                            struct call *call)
{
    tally_runner *runner = &run->runner;
    tally_status status = store_take_sized("tally_runner", given, runner, sizeof *runner, call);
    status = status == TALLY_OK ? check_options(runner, call) : status;
    if (status == TALLY_OK) {
        status = lease_terms_of(runner->owner, runner->lease_ms, &run->terms, call);
    }
    if (runner->batch_size == 0) {
        runner->batch_size = runner->handle_batch != NULL ? TALLY_DEFAULT_BATCH_SIZE : 1;
    }
    runner->max_attempts =
        runner->max_attempts != 0 ? runner->max_attempts : TALLY_DEFAULT_MAX_ATTEMPTS;
    runner->limit = runner->limit != 0 ? runner->limit : UINT64_MAX;
    const tally_query query = runner->query;
    return status == TALLY_OK ? query_prepare(&query, arena, &runner->query, call) : status;
}

tally_status tally_run(tally_store *store, const tally_runner *runner, tally_call *caller)
{
    struct call call;
    struct run run = {.store = store};
    struct arena arena = {0};
    tally_status status = store_enter(store, &call, caller);
    status = status == TALLY_OK ? prepare(&run, runner, &arena, &call) : status;
    if (status == TALLY_OK) {
        status = run_in_time(&run, &call);
        run_publish(&run);
    }
    arena_free(&arena);
    return store_leave(&call, status, caller);
}
