/* The invariants:
 *
 * 1. The checkpoint is raised only to a position up to which every matching event was handled and
 *    flushed, or skipped on request.
 * 2. With `resume`, the read model says where to start, and again after every failure. If that
 *    brings an event which the checkpoint already covers, the checkpoint is lowered first.
 * 3. A failure has the position of one event or none, and is recorded in the write that saves all
 *    before it. A batch that fails is halved until the event is found, so a skip passes only that.
 * 4. A turn that finds a failure recorded starts with one event. So turns that are too short to
 *    halve a batch to the end still get on, and come to the event at fault. */
#include "features/runner/turn.h"

#include <inttypes.h>
#include <stdio.h>

#include "features/runner/delivery.h"
#include "features/runner/holder.h"

#define SAVE_INTERVAL_US SECOND_US
#define LAST_SAVE_US (2 * SECOND_US)

/* An idle runner looks this often whether events that it does not match have moved the head. */
#define IDLE_WAIT_MS 50

#define FIRST_RETRY_US (100 * MILLISECOND_US)
#define LONGEST_RETRY_US (10 * SECOND_US)

struct turn {
    struct run *run;
    struct holder holder;
    tally_subscription *subscription; /* NULL until the turn has found its place, or again */
    struct delivery delivery;

    uint64_t handled;  /* everything up to here has been handled */
    uint64_t furthest; /* delivered with success, which `resume` may go back on */
    bool unflushed;
    bool flush_failed;
    bool released;
    int64_t save_due_us;
    int64_t poll_due_us;
    int64_t longest_call_us; /* of the handler */
    int64_t longest_flush_us;

    /* Of the latest failure. */
    bool failing;
    bool inherited;            /* it is an earlier turn's */
    uint64_t failed_position;  /* the furthest so far, or 0 */
    uint64_t failures;         /* in a row, without getting past that */
    size_t narrowed_size;      /* batches are no larger... */
    uint64_t narrowed_through; /* ...until they get past here */
};

/* A callback's way to end the run, as opposed to a failure. */
static bool asks_to_stop(tally_status status)
{
    return status == TALLY_DECLINED || status == TALLY_CANCELLED;
}

/* To the renewing thread, a lease that the turn has freed looks lost too. */
static bool is_fenced(const struct turn *turn)
{
    return !turn->released && atomic_load(&turn->holder.fenced);
}

static void prepare_callback(struct turn *turn)
{
    struct run *run = turn->run;
    run->state.token = atomic_load(&turn->holder.token);
    run->state.attempt = turn->failures + 1;
    run_publish(run);
    if (run->runner.state != NULL) {
        run->runner.state->error[0] = '\0';
    }
}

/* The callback's own words take the place of the call's message. */
static void take_error(const struct turn *turn, tally_status status, struct call *call)
{
    const tally_run_state *state = turn->run->runner.state;
    if (state != NULL && state->error[0] != '\0') {
        call_fail(call, status, "%.*s", (int)sizeof state->error - 1, state->error);
    }
}

/* ---- Saving ---- */

/* A brief call for the last writes of a turn, which nothing cancels. */
static void begin_last_call(struct call *last, const struct call *call)
{
    call_init(last, call->host, LESSER(call->timeout_us, LAST_SAVE_US));
}

static tally_status report(struct turn *turn, struct progress progress, struct call *call)
{
    progress.failing = turn->failing;
    tally_status status = holder_report(&turn->holder, &progress, call);
    if (status == TALLY_OK) {
        uint64_t *saved = &turn->run->state.position;
        *saved = progress.lowers ? progress.position : GREATER(*saved, progress.position);
        turn->released = progress.releases;
    }
    return is_fenced(turn)
               ? status
               : call_wrap(call, status, "save checkpoint \"%s\"", turn->run->runner.checkpoint);
}

/* A text may quote an event. If one has been erased since the turn read it, the erasure may already
 * have looked for texts to blank. */
static tally_status was_erased_since(const struct turn *turn, bool *erased, struct call *call)
{
    struct log_end end = {0};
    tally_status status =
        turn->subscription == NULL ? TALLY_OK : cursor_find_end(turn->run->store, &end, call);
    *erased = turn->subscription != NULL &&
              end.erasures != subscription_cursor(turn->subscription)->erasures;
    return status;
}

static tally_status report_failure(struct turn *turn, struct progress progress, struct call *call)
{
    bool erased = false;
    tally_status status = was_erased_since(turn, &erased, call);
    progress.error = erased ? "" : progress.error;
    progress.failed_after = turn->run->state.after;
    status = status == TALLY_OK ? report(turn, progress, call) : status;
    if (status != TALLY_OK || erased) {
        return status;
    }
    status = was_erased_since(turn, &erased, call);
    struct lease lease = holder_lease(&turn->holder);
    return status == TALLY_OK && erased ? lease_forget_error(&lease, call) : status;
}

/* A flush is not tried again, since nobody knows what it left behind. */
static tally_status flush(struct turn *turn, struct call *call)
{
    const tally_runner *runner = &turn->run->runner;
    if (!turn->unflushed || runner->flush == NULL) {
        return TALLY_OK;
    }
    tally_status status = holder_confirm(&turn->holder, call);
    if (status != TALLY_OK) {
        return status;
    }
    prepare_callback(turn);
    int64_t started_us = call_now_us(call);
    status = store_callback_result(runner->flush(runner->context), "flush", call);
    turn->longest_flush_us = GREATER(turn->longest_flush_us, call_now_us(call) - started_us);
    turn->unflushed = false;
    turn->flush_failed = status != TALLY_OK;
    if (turn->flush_failed && !asks_to_stop(status)) {
        take_error(turn, status, call);
        struct call recording;
        begin_last_call(&recording, call);
        report_failure(turn, (struct progress){.error = call->message, .releases = true},
                       &recording);
        cost_add(&call->cost, &recording.cost);
    }
    return status;
}

/* Invariant 1. */
static tally_status save(struct turn *turn, bool releases, struct call *call)
{
    tally_status status = flush(turn, call);
    if (status == TALLY_OK && (releases || turn->handled > turn->run->state.position)) {
        status =
            report(turn, (struct progress){.position = turn->handled, .releases = releases}, call);
    }
    turn->save_due_us = call_now_us(call) + SAVE_INTERVAL_US;
    return status;
}

/* ---- Failures ---- */

static void lose_place(struct turn *turn)
{
    tally_subscription_close(turn->subscription);
    turn->subscription = NULL;
}

/* Between half and all of a pause that doubles, so that the attempts are never bunched. */
static tally_status pause_after_failure(const struct turn *turn, struct call *call)
{
    uint64_t doublings = LESSER(GREATER(turn->failures, 1) - 1, 20);
    int64_t half_us = LESSER(FIRST_RETRY_US << doublings, LONGEST_RETRY_US) / 2;
    return call_sleep(call,
                      half_us + (int64_t)(call->host->random(call->host) % (uint64_t)half_us));
}

static tally_status save_failure(struct turn *turn, struct progress progress, struct call *call)
{
    tally_status status = flush(turn, call);
    return status == TALLY_OK ? report_failure(turn, progress, call) : status;
}

/* Saves what came before a callback's `failure`, and records that for the event at `position`, or
 * for none. Unless it `gives_up`, it returns when it is time for the next call. */
static tally_status record_failure(struct turn *turn, tally_status failure, uint64_t position,
                                   bool gives_up, struct call *call)
{
    struct run *run = turn->run;
    take_error(turn, failure, call);
    memcpy(run->failure, call->message, sizeof run->failure);
    turn->failing = true;
    struct progress progress = {.position = turn->handled,
                                .releases = gives_up,
                                .error = run->failure,
                                .failed_position = position};
    tally_status status = save_failure(turn, progress, call);

    /* A handler that fails by timing out may have used up the run's time. */
    if ((status == TALLY_CANCELLED || status == TALLY_OUTCOME_UNKNOWN) && !turn->flush_failed &&
        !turn->released) {
        struct call last;
        begin_last_call(&last, call);
        tally_status saving = save_failure(turn, progress, &last);
        status = turn->flush_failed ? call_fail(call, saving, "%s", last.message) : status;
        cost_add(&call->cost, &last.cost);
    }
    lose_place(turn);
    return status == TALLY_OK && !gives_up ? pause_after_failure(turn, call) : status;
}

static void note_recovery(struct turn *turn)
{
    if (turn->handled >= turn->failed_position) {
        turn->failing = turn->inherited = false;
        turn->failures = turn->failed_position = 0;
        turn->run->failure[0] = '\0';
    }
}

/* Counts an attempt on the event at `position`, or to resume. TALLY_OK calls for another. */
static tally_status fail(struct turn *turn, tally_status failure, uint64_t position,
                         struct call *call)
{
    struct run *run = turn->run;
    turn->failures = position > turn->failed_position ? 1 : turn->failures + 1;
    turn->failed_position = GREATER(turn->failed_position, position);
    bool gives_up = turn->failures >= run->runner.max_attempts;
    tally_status status = record_failure(turn, failure, position, gives_up, call);
    if (!gives_up || turn->flush_failed || (status != TALLY_OK && is_fenced(turn))) {
        return status;
    }
    run->state.gave_up = true;
    char where[sizeof " on the event at position 18446744073709551615"] = " to resume";
    if (position != 0) {
        snprintf(where, sizeof where, " on the event at position %" PRIu64, position);
    }
    return call_fail(call, failure, "checkpoint \"%s\" failed%s, at attempt %" PRIu64 ": %s",
                     run->runner.checkpoint, where, turn->failures, run->failure);
}

/* Invariant 3. Batches stay small until they reach new ground, or a read model that keeps losing
 * its place could have the same ones fail for ever. */
static tally_status fail_delivery(struct turn *turn, tally_status failure, struct call *call)
{
    size_t count = turn->delivery.events.count;
    uint64_t last = turn->delivery.events.items[count - 1]->position;
    turn->narrowed_size = (count + 1) / 2;
    turn->narrowed_through = GREATER(turn->furthest + 1, last);
    return count == 1 ? fail(turn, failure, last, call)
                      : record_failure(turn, failure, 0, false, call);
}

/* ---- Working ---- */

/* Invariant 2. It leaves no subscription if `resume` is to be tried again. */
static tally_status find_place(struct turn *turn, struct call *call)
{
    struct run *run = turn->run;
    const tally_runner *runner = &run->runner;
    if (runner->resume != NULL) {
        uint64_t position = 0;
        prepare_callback(turn);
        tally_status status =
            store_callback_result(runner->resume(runner->context, &position), "resume", call);
        if (status != TALLY_OK) {
            return asks_to_stop(status) ? status : fail(turn, status, 0, call);
        }
        status = cursor_check_position(run->store, "the position that resume gave", position, call);
        if (status != TALLY_OK) {
            return status;
        }
        const struct lease_state state = holder_lease(&turn->holder).state;
        bool skipped = state.skipped_after <= position && position < state.skipped_position;
        run->state.after = position;
        turn->handled = skipped ? state.skipped_position : position;
        if (turn->failed_position == 0) {
            turn->failures = 0;
        } else {
            note_recovery(turn);
        }
    }
    return subscription_open(run->store, &runner->query,
                             &(tally_subscribe_options){.after = turn->handled},
                             &turn->subscription, call);
}

/* What must hold before the handler is given the events of the delivery. */
static tally_status clear_to_deliver(struct turn *turn, struct call *call)
{
    struct run *run = turn->run;
    int64_t now_us = call_now_us(call);
    if (now_us + turn->longest_call_us + turn->longest_flush_us >= run->stop_us) {
        run->timed_out = true;
        return TALLY_CANCELLED;
    }
    tally_status status = TALLY_OK;
    if (now_us >= turn->poll_due_us) {
        turn->poll_due_us = now_us + CALL_POLL_US;
        status = call_check_cancelled(call);
    }
    if (status == TALLY_OK && turn->delivery.events.items[0]->position <= run->state.position) {
        status = report(turn, (struct progress){.position = turn->handled, .lowers = true}, call);
    }
    return status == TALLY_OK ? holder_confirm(&turn->holder, call) : status;
}

static tally_status deliver(struct turn *turn, struct call *call)
{
    struct run *run = turn->run;
    const struct delivery *delivery = &turn->delivery;
    tally_status status = clear_to_deliver(turn, call);
    if (status != TALLY_OK) {
        return status;
    }
    prepare_callback(turn);
    bool handler_failed = false;
    int64_t started_us = call_now_us(call);
    status = delivery_hand_over(delivery, run->store, &run->runner, &handler_failed, call);
    int64_t now_us = call_now_us(call);
    turn->longest_call_us = GREATER(turn->longest_call_us, now_us - started_us);
    if (status != TALLY_OK) {
        return handler_failed && !asks_to_stop(status) ? fail_delivery(turn, status, call) : status;
    }
    turn->handled = run->state.after = delivery->events.items[delivery->events.count - 1]->position;
    run->state.handled += delivery->events.count;
    turn->furthest = GREATER(turn->furthest, turn->handled);
    turn->unflushed = true;
    note_recovery(turn);
    return now_us >= turn->save_due_us ? save(turn, false, call) : TALLY_OK;
}

/* How many events the next delivery may have. None once the run has reached its limit. */
static size_t room_of(const struct turn *turn)
{
    const struct run *run = turn->run;
    uint64_t room = turn->inherited                          ? 1 /* invariant 4 */
                    : turn->handled < turn->narrowed_through ? turn->narrowed_size
                                                             : run->runner.batch_size;
    return (size_t)LESSER(room, run->runner.limit - run->state.handled);
}

/* Waits up to `wait_ms` for an event, and handles all there are. */
static tally_status drain(struct turn *turn, uint64_t wait_ms, struct call *call)
{
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && room_of(turn) > 0) {
        if (turn->subscription == NULL) {
            status = find_place(turn, call);
            continue;
        }
        status = delivery_gather(&turn->delivery, turn->subscription, room_of(turn), wait_ms, call);
        wait_ms = 0;
        if (status == TALLY_OK && turn->delivery.events.count > 0) {
            status = deliver(turn, call);
        }
        if (status == TALLY_OK && turn->subscription != NULL && turn->delivery.drained) {
            turn->handled = tally_subscription_position(turn->subscription);
            note_recovery(turn);
            break;
        }
    }
    return status;
}

/* An unfinished append can hold the subscription below appends that were acknowledged. A run that
 * follows the log waits for as long as that takes. */
static tally_status work(struct turn *turn, struct call *call)
{
    struct run *run = turn->run;
    const bool until_caught_up = run->runner.until_caught_up;
    int64_t held_up_us = call_deadline_us(call);
    for (uint64_t wait_ms = 0;; wait_ms = IDLE_WAIT_MS) {
        uint64_t before = turn->handled;
        tally_status status = drain(turn, wait_ms, call);
        bool covers_goal = turn->handled >= run->goal;
        bool ends = (until_caught_up && covers_goal) || room_of(turn) == 0;
        status = status == TALLY_OK ? save(turn, ends, call) : status;
        if (status == TALLY_OK && covers_goal) {
            status = run_note_position(run, run->state.position, call);
        }
        if (status != TALLY_OK || ends) {
            return status;
        }
        if (is_fenced(turn)) {
            return lease_fail_fenced(run->runner.checkpoint, call);
        }
        held_up_us = turn->handled > before ? call_deadline_us(call) : held_up_us;
        if (until_caught_up && call_now_us(call) >= held_up_us) {
            return subscription_fail_held_up(turn->subscription, call);
        }
        if ((status = call_check_cancelled(call)) != TALLY_OK) {
            return status;
        }
    }
}

/* What was handled before the stop need not come again. Whether this works changes nothing about
 * why the turn ended, unless a flush fails. */
static tally_status wind_up(struct turn *turn, tally_status status, struct call *call)
{
    if (turn->released || is_fenced(turn)) {
        return status;
    }
    struct call last;
    begin_last_call(&last, call);
    if (!turn->flush_failed) {
        tally_status saving = save(turn, true, &last);
        if (turn->flush_failed && status == TALLY_CANCELLED) {
            turn->run->timed_out = false;
            status = call_fail(call, saving, "%s", last.message);
        }
    }
    if (turn->flush_failed && !turn->released) {
        report(turn, (struct progress){.releases = true}, &last);
    }
    cost_add(&call->cost, &last.cost);
    return status;
}

tally_status turn_take(struct run *run, const struct lease *lease, struct moment since,
                       struct call *call)
{
    struct turn turn = {.run = run,
                        .handled = lease->checkpoint,
                        .failing = lease_has_failure(lease),
                        .inherited = lease_has_failure(lease),
                        .save_due_us = call_now_us(call) + SAVE_INTERVAL_US};
    run->state.position = run->state.after = lease->checkpoint;
    tally_status status = holder_begin(&turn.holder, lease, &run->terms, since, call);
    status = status == TALLY_OK ? work(&turn, call) : status;
    run->fenced = status == TALLY_CONFLICT && is_fenced(&turn);
    status = wind_up(&turn, status, call);
    run->state.gave_up |= turn.flush_failed;
    run->state.token = atomic_load(&turn.holder.token);
    holder_end(&turn.holder, call);
    lose_place(&turn);
    delivery_free(&turn.delivery);
    return status;
}
