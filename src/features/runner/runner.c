/* tally_run: a subscription that keeps its place in a checkpoint. */
#include "core/commit.h"
#include "features/subscription.h"
#include "format/event.h"

#define SAVE_INTERVAL_US SECOND_US

/* An idle runner looks this often whether events that it does not match have moved the head. */
#define IDLE_WAIT_MS 50

struct run {
    tally_runner runner;
    struct engine *engine;
    tally_subscription *subscription;
    uint64_t handled; /* everything up to here has been handled... */
    uint64_t saved;   /* ...and up to here is in the checkpoint */
    bool unflushed;
    bool flush_failed;
    int64_t save_due_us;
    int64_t poll_due_us;
};

static tally_status save(struct run *run, struct call *call)
{
    tally_status status = TALLY_OK;
    if (run->unflushed && run->runner.flush != NULL) {
        status = store_callback_result(run->runner.flush(run->runner.context), "flush", call);
        run->flush_failed = status != TALLY_OK;
    }
    run->unflushed = false;
    if (status == TALLY_OK && run->handled > run->saved) {
        struct register_change change = {.kind = REGISTER_CHECKPOINT,
                                         .name = run->runner.checkpoint,
                                         .verb = REGISTER_RAISE,
                                         .operand = (int64_t)run->handled};
        status = commit_write(run->engine, &(struct write){.call = call, .change = &change});
        run->saved = status == TALLY_OK ? run->handled : run->saved;
        call_wrap(call, status, "save checkpoint \"%s\"", run->runner.checkpoint);
    }
    run->save_due_us = call_now_us(call) + SAVE_INTERVAL_US;
    return status;
}

static tally_status handle(struct run *run, const tally_event *event, struct call *call)
{
    tally_status status = run->runner.handle(run->runner.context, event);
    if (status != TALLY_OK) {
        return store_callback_result(status, "handle", call);
    }
    run->handled = event->position;
    run->unflushed = true;

    int64_t now_us = call_now_us(call);
    if (now_us >= run->poll_due_us) {
        run->poll_due_us = now_us + CALL_POLL_US;
        status = call_check_cancelled(call);
    }
    return status == TALLY_OK && now_us >= run->save_due_us ? save(run, call) : status;
}

/* Waits up to `wait_ms` for an event, handles all there are, and saves. */
static tally_status drain(struct run *run, uint64_t wait_ms, struct call *call)
{
    const tally_event *event = NULL;
    tally_status status = subscription_next(run->subscription, wait_ms, &event, call);
    while (status == TALLY_OK && event != NULL) {
        status = handle(run, event, call);
        if (status == TALLY_OK) {
            status = subscription_next(run->subscription, 0, &event, call);
        }
    }
    if (status != TALLY_OK) {
        return status;
    }
    run->handled = tally_subscription_position(run->subscription);
    return save(run, call);
}

/* An unfinished append can hold the subscription below appends that were acknowledged. A run that
 * follows the log waits for as long as that takes. */
static tally_status catch_up(struct run *run, struct call *call)
{
    tally_status status = drain(run, 0, call);
    int64_t deadline_us = call_deadline_us(call);
    while (status == TALLY_OK && !tally_subscription_caught_up(run->subscription)) {
        if (run->runner.until_caught_up && call_now_us(call) >= deadline_us) {
            return subscription_fail_held_up(run->subscription, call);
        }
        uint64_t handled = run->handled;
        status = drain(run, IDLE_WAIT_MS, call);
        deadline_us = run->handled > handled ? call_deadline_us(call) : deadline_us;
    }
    return status;
}

static tally_status follow(struct run *run, struct call *call)
{
    const tally_runner *runner = &run->runner;
    run->save_due_us = call_now_us(call) + SAVE_INTERVAL_US;
    tally_status status = catch_up(run, call);
    if (status == TALLY_OK && runner->caught_up != NULL) {
        status = store_callback_result(runner->caught_up(runner->context), "caught_up", call);
    }
    while (status == TALLY_OK && !runner->until_caught_up) {
        status = drain(run, IDLE_WAIT_MS, call);
    }

    /* What was handled before the stop need not come again. Whether this works changes nothing
     * about why the run ended. */
    if (status != TALLY_OK && !run->flush_failed) {
        struct call last_save;
        call_init(&last_save, call->host, LESSER(call->timeout_us, 2 * SECOND_US));
        save(run, &last_save);
        cost_add(&call->cost, &last_save.cost);
    }
    return status;
}

static tally_status start(struct run *run, tally_store *store, struct call *call)
{
    int64_t saved = 0;
    run->engine = store->engine;
    tally_status status = store_require(run->runner.handle != NULL, "the runner's handle", call);
    if (status == TALLY_OK) {
        status = name_check("checkpoint name", run->runner.checkpoint, call);
    }
    if (status == TALLY_OK) {
        status = run->engine->ops->register_get(run->engine, REGISTER_CHECKPOINT,
                                                run->runner.checkpoint, &saved, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    run->handled = run->saved = (uint64_t)saved;
    return subscription_open(store, &run->runner.query,
                             &(tally_subscribe_options){.after = run->saved}, &run->subscription,
                             call);
}

tally_status tally_run(tally_store *store, const tally_runner *runner, tally_call *caller)
{
    struct call call;
    struct run run = {0};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_take_sized("tally_runner", runner, &run.runner, sizeof run.runner, &call);
    }
    if (status == TALLY_OK) {
        status = start(&run, store, &call);
    }
    if (status == TALLY_OK) {
        status = follow(&run, &call);
    }
    tally_subscription_close(run.subscription);
    return store_leave(&call, status, caller);
}
