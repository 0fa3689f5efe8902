/* What clients do in the storm. The history checks what they are told, and this file only whether
 * a failure was one that the circumstances excuse. */
#include <inttypes.h>

#include "sim/run/run.h"

#define PATIENT_LEASES 8
#define GLANCES 10

/* A few graces, on a clock that may run at half the pace. */
#define LONGEST_CANCELLATION_US (3 * SECOND_US)

#define MOST_CHANGES_WATCHED 8

/* One action of one thread. */
struct turn {
    struct run *run;
    struct world *world;
    struct history *history;
    struct site *site;
    tally_store *store;
    tally_call call;
    int64_t cancel_at_us;
    int64_t noted_us;    /* when its last call returned */
    bool may_be_invalid; /* it names a position that no client had heard of */
};

static void rest(struct turn *turn)
{
    const struct host *host = &turn->site->process->host;
    int64_t duration_us = world_between(turn->world, 0, turn->run->plan.longest_rest_us);
    host->wait(host, &(struct parker){0}, host->now_us(host) + duration_us);
}

static bool is_excused(const struct turn *turn, tally_status status)
{
    const struct plan *plan = &turn->run->plan;
    switch (status) {
    case TALLY_OK:
    case TALLY_CONFLICT:
        return true;
    case TALLY_BUSY:
        return plan->has_faults ||
               (plan->weights[ACTION_STREAM] > 0 && strstr(turn->call.message, "deadlock") != NULL);
    case TALLY_OUTCOME_UNKNOWN:
        return plan->has_faults;
    case TALLY_INVALID:
        return turn->may_be_invalid;
    case TALLY_IO:
        return turn->site->process->dead;
    case TALLY_CANCELLED:
        return turn->world->now_us >= turn->cancel_at_us;
    default:
        return false;
    }
}

/* Returns whether the call succeeded. */
static bool note(struct turn *turn, const char *what, tally_status status)
{
    world_trace(turn->world, "p%zu %s: %s %s", turn->site->process->number, what,
                tally_status_name(status), turn->call.message);
    turn->run->activity->statuses[status]++;
    if (!is_excused(turn, status)) {
        run_require(turn->run, status, what, &turn->call);
    }
    int64_t overrun_us = turn->world->now_us - GREATER(turn->cancel_at_us, turn->noted_us);
    if (overrun_us > LONGEST_CANCELLATION_US && turn->world->strikes[FAULT_PAUSE] == 0) {
        run_fail(turn->run, "a cancelled %s went on for %" PRId64 " ms", what,
                 overrun_us / MILLISECOND_US);
    }
    turn->noted_us = turn->world->now_us;
    return status == TALLY_OK;
}

static void hear_of(struct turn *turn, uint64_t position)
{
    turn->run->newest_position = GREATER(turn->run->newest_position, position);
}

static void note_receipt(struct turn *turn, const struct draft *draft, const tally_receipt *receipt)
{
    struct run *run = turn->run;
    hear_of(turn, receipt->last);

    /* A later command may conflict with an event of its own append, which never had a position. */
    hear_of(turn, receipt->conflict_command == 0 ? receipt->conflict_position : 0);
    run->last_acknowledged = GREATER(run->last_acknowledged, receipt->last);
    for (size_t i = 0; i < draft->command_count && receipt->last != 0 && !receipt->repeated; i++) {
        run->events_acknowledged += draft->commands[i].event_count;
    }
}

static bool is_ahead(const struct turn *turn, const tally_condition *condition)
{
    return condition != NULL && condition->after > turn->run->newest_position;
}

static void note_positions(struct turn *turn, const struct draft *draft)
{
    turn->may_be_invalid = is_ahead(turn, draft->options.condition);
    for (size_t i = 0; i < draft->command_count; i++) {
        turn->may_be_invalid |= is_ahead(turn, draft->commands[i].condition);
    }
}

static bool send_draft(struct turn *turn, const struct draft *draft)
{
    note_positions(turn, draft);
    tally_receipt receipt = {0};
    tally_status status =
        observe_append(turn->history, turn->store, draft->commands, draft->command_count,
                       &draft->options, &receipt, &turn->call);
    note_receipt(turn, draft, &receipt);
    if (status == TALLY_OK && !receipt.repeated && !turn->run->plan.has_faults &&
        layout_is_open(turn->run, receipt.first)) {
        run_fail(turn->run, "the append at %" PRIu64 " returned before its close", receipt.first);
    }
    return note(turn, "append", status);
}

static void append_of(struct turn *turn, enum bulk bulk)
{
    struct run *run = turn->run;
    struct draft *draft = input_draft(run, 1 + world_one_in(turn->world, 4), bulk);
    if (run->plan.weights[ACTION_REPEAT_KEY] > 0 && world_one_in(turn->world, 2)) {
        draft->options.key = arena_printf(&turn->world->arena, "key%" PRIu64, ++run->serial);
        run->keyed = draft;
    }
    send_draft(turn, draft);
}

static void append(struct turn *turn)
{
    append_of(turn, BULK_SMALL);
}

static void append_large(struct turn *turn)
{
    append_of(turn, BULK_LARGE);
}

/* The first attempt may be another process's, and may still be under way. */
static void repeat_key(struct turn *turn)
{
    if (turn->run->keyed == NULL) {
        append(turn);
    } else {
        send_draft(turn, turn->run->keyed);
    }
}

static void stream(struct turn *turn)
{
    const struct draft *draft = input_draft(turn->run, turn->run->plan.flushes, BULK_SMALL);
    note_positions(turn, draft);
    struct observed_txn observed;
    tally_call *call = &turn->call;
    tally_status status =
        observe_txn_begin(turn->history, turn->store, &draft->options, &observed, call);
    for (size_t i = 0; i < draft->command_count && status == TALLY_OK; i++) {
        status = observe_txn_stage(&observed, &draft->commands[i], 1, call);
        status = status == TALLY_OK ? tally_txn_flush(observed.txn, call) : status;
        rest(turn);
    }
    if (observed.txn != NULL && (status != TALLY_OK || !world_one_in(turn->world, 8))) {
        tally_receipt receipt = {0};
        status = observe_txn_commit(&observed, &receipt, call);
        note_receipt(turn, draft, &receipt);
    }
    note(turn, "stream", status);
    tally_txn_close(observed.txn, call);
}

static void decide(struct turn *turn)
{
    tally_condition condition = {input_query(turn->run)};
    tally_read_options options = TALLY_READ_OPTIONS(.no_wait = world_one_in(turn->world, 4));
    if (note(turn, "read",
             observe_read(turn->history, turn->store, &condition.query, &options, &condition.after,
                          &turn->call))) {
        tally_command command = input_command(turn->run, BULK_SMALL);
        command.condition = &condition;
        hear_of(turn, condition.after);
        send_draft(turn, &(struct draft){&command, 1, TALLY_APPEND_OPTIONS()});
    }
}

static tally_read_options random_read_options(struct turn *turn)
{
    struct world *world = turn->world;
    tally_read_options options = TALLY_READ_OPTIONS();
    options.after = world_one_in(world, 2) ? 0 : input_position(turn->run);
    options.before = world_one_in(world, 5) ? input_position(turn->run) + world_below(world, 4) : 0;
    options.limit = world_one_in(world, 4) ? 1 + world_below(world, 3) : 0;
    options.head_only = world_one_in(world, 16);
    options.backwards = world_one_in(world, 4);
    options.no_wait = world_one_in(world, 4);
    return options;
}

static void read_log(struct turn *turn)
{
    tally_query query = input_query(turn->run);
    tally_read_options options = random_read_options(turn);
    uint64_t head = 0;
    note(turn, "read",
         world_one_in(turn->world, 16)
             ? observe_head(turn->history, turn->store, &head, &turn->call)
             : observe_read(turn->history, turn->store, &query, &options, &head, &turn->call));
    hear_of(turn, head);
}

static void subscribe(struct turn *turn)
{
    tally_query query = input_query(turn->run);
    uint64_t after = input_position(turn->run);
    tally_subscribe_options options =
        TALLY_SUBSCRIBE_OPTIONS(.after = LESSER(after, turn->run->newest_position));
    tally_subscription *subscription = NULL;
    note(turn, "subscribe",
         tally_subscribe(turn->store, &query, &options, &subscription, &turn->call));
    uint64_t acknowledged = turn->run->last_acknowledged;
    for (int misses = 0; subscription != NULL && misses < 3;) {
        const tally_event *event = NULL;
        note(turn, "subscription",
             observe_subscription_next(turn->history, subscription, &query, 60, &event,
                                       &turn->call));
        misses += event == NULL;
        if (tally_subscription_caught_up(subscription) &&
            tally_subscription_position(subscription) < acknowledged) {
            run_fail(turn->run, "a subscription caught up below position %" PRIu64, acknowledged);
        }
    }
    tally_subscription_close(subscription);
}

static void count_once(struct turn *turn)
{
    const char *name = world_one_in(turn->world, 4) ? "rare" : "usual";
    int64_t value = 0;
    tally_status status = TALLY_OK;
    if (world_one_in(turn->world, 10)) {
        value = (int64_t)(++turn->run->serial << 32);
        status = observe_counter_reset(turn->history, turn->store, name, value, &turn->call);
    } else if (world_one_in(turn->world, 6)) {
        status = observe_counter_current(turn->history, turn->store, name, &value, &turn->call);
    } else {
        status = observe_counter_next(turn->history, turn->store, name,
                                      world_between(turn->world, 1, 3), &value, &turn->call);
    }
    note(turn, "counter", status);
}

/* A counter remembers only so many changes, and bursts let a late request outlast that. */
static void count(struct turn *turn)
{
    for (size_t left = world_one_in(turn->world, 16) ? 60 : 1; left > 0; left--) {
        count_once(turn);
    }
}

static void checkpoint(struct turn *turn)
{
    uint64_t position = world_below(turn->world, turn->run->newest_position + 1);
    note(turn, "checkpoint",
         observe_checkpoint_advance(turn->history, turn->store, "usual", position, &turn->call));
}

static void recover(struct turn *turn)
{
    note(turn, "recover", tally_recover(turn->store, NULL, &turn->call));
}

static void check(struct turn *turn)
{
    uint64_t events = turn->run->events_acknowledged;
    tally_check_report report = {0};
    if (note(turn, "check", tally_check(turn->store, NULL, &report, &turn->call)) &&
        report.events < events) {
        run_fail(turn->run, "a check passed with %" PRIu64 " of %" PRIu64 " acknowledged events",
                 report.events, events);
    }
}

static bool is_cancelled(void *context)
{
    const struct turn *turn = context;
    return turn->world->now_us >= turn->cancel_at_us;
}

static void choose_patience(struct turn *turn)
{
    const struct plan *plan = &turn->run->plan;
    int64_t timeout_us = (plan->has_faults ? PATIENT_LEASES : 1) * plan->lease_us;
    if (plan->impatient && world_one_in(turn->world, 3)) {
        timeout_us = MILLISECOND_US + world_delay_us(turn->world) / 4;
    }
    turn->call = TALLY_CALL(.timeout_ms = (uint64_t)(timeout_us / MILLISECOND_US), .context = turn);
    turn->cancel_at_us = NEVER_US;
    turn->noted_us = turn->world->now_us;
    if (plan->impatient && world_one_in(turn->world, 4)) {
        turn->call.cancelled = is_cancelled;
        turn->cancel_at_us = turn->world->now_us + world_delay_us(turn->world) / 4;
    }
}

static enum action choose_action(const struct site *site)
{
    static const enum action reads[] = {ACTION_READ, ACTION_READ, ACTION_SUBSCRIBE, ACTION_CHECK};
    struct run *run = site->run;
    if (site->process->read_only) {
        return reads[world_below(&run->world, COUNT_OF(reads))];
    }
    size_t total = 0;
    enum action chosen = ACTION_APPEND;
    for (enum action action = 0; action < ACTION_KINDS; action++) {
        total += run->plan.weights[action];
        chosen = world_below(&run->world, total) < run->plan.weights[action] ? action : chosen;
    }
    return chosen;
}

void act(struct site *site)
{
    static void (*const actions[ACTION_KINDS])(struct turn *) = {[ACTION_APPEND] = append,
                                                                 [ACTION_LARGE_APPEND] =
                                                                     append_large,
                                                                 [ACTION_STREAM] = stream,
                                                                 [ACTION_DECIDE] = decide,
                                                                 [ACTION_REPEAT_KEY] = repeat_key,
                                                                 [ACTION_READ] = read_log,
                                                                 [ACTION_SUBSCRIBE] = subscribe,
                                                                 [ACTION_COUNT] = count,
                                                                 [ACTION_CHECKPOINT] = checkpoint,
                                                                 [ACTION_RECOVER] = recover,
                                                                 [ACTION_CHECK] = check};
    struct run *run = site->run;
    struct turn turn = {run, &run->world, run->history, site, site->store};
    rest(&turn);
    struct site fresh = {.run = run, .process = site->process};
    if (run->plan.short_lived && site_open(&fresh, NULL, &TALLY_CALL()) == TALLY_OK) {
        turn.store = fresh.store;
    }
    choose_patience(&turn);
    actions[choose_action(site)](&turn);
    tally_close(fresh.store);
}

static void glance(struct turn *turn)
{
    tally_query query = input_narrow_query(turn->run);
    tally_read_options options = TALLY_READ_OPTIONS(.limit = 2, .backwards = true, .no_wait = true);
    choose_patience(turn);
    note(turn, "read",
         observe_read(turn->history, turn->store, &query, &options, NULL, &turn->call));
}

/* Its reads wait for nobody, so they look into moments that others would sit out. */
void act_as_witness(struct site *site)
{
    struct run *run = site->run;
    struct turn turn = {run, &run->world, run->history, site, site->store};
    for (int watched = 0; watched < MOST_CHANGES_WATCHED; watched++) {
        for (uint64_t seen = run->network.late_changes; seen == run->network.late_changes;) {
            if (run->busy_sites == 1) {
                return;
            }
            fiber_sleep(run->network.slowest_us);
        }
        for (int i = 0; i < GLANCES; i++) {
            glance(&turn);
        }
    }
}
