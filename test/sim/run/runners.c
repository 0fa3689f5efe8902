/* Overlapping runs of one checkpoint under faults, beside the appends that they are to follow. The
 * read model is the simulator's own memory, so it knows what each of them did. */
#include "sim/run/run.h"

#define SITES 3
#define ROUNDS 2
#define MOST_SOURCES (SITES * ROUNDS * 2)

/* Longer than a runner goes without asking about its lease, on the slowest clock. */
#define SLOW_HANDLER_US (120 * MILLISECOND_US)

enum style { STYLE_PLAIN, STYLE_RESUMING, STYLE_REACTING, STYLE_COUNT };

/* An event to be followed. Its number is its data. */
struct source {
    bool acknowledged;
    unsigned deliveries;
    unsigned effects; /* in the read model */
};

struct projecting {
    enum style style;
    struct source sources[MOST_SOURCES];
    size_t source_count;
    uint64_t model_position;
    uint64_t highest_token; /* that a handler has been called with */
};

struct invocation {
    struct site *site;
    tally_run_state state;
    unsigned fenced_calls;
};

static struct source *source_of(struct projecting *projecting, const tally_event *event)
{
    return &projecting->sources[*(const uint8_t *)event->data];
}

/* A runner may have asked about its lease just before it lost it, but not twice. */
static void take_time(struct invocation *invocation)
{
    struct run *run = invocation->site->run;
    struct projecting *projecting = run->projecting;
    invocation->fenced_calls += invocation->state.token < projecting->highest_token;
    projecting->highest_token = GREATER(projecting->highest_token, invocation->state.token);
    if (invocation->fenced_calls > 1) {
        run_fail(run, "a runner went on past its next event after it was fenced off");
    }
    fiber_sleep(SLOW_HANDLER_US);
}

static tally_status handle_batch(void *context, const tally_event *const *events, size_t count)
{
    struct invocation *invocation = context;
    struct projecting *projecting = invocation->site->run->projecting;
    take_time(invocation);
    for (size_t i = 0; i < count; i++) {
        source_of(projecting, events[i])->deliveries++;
    }
    if (projecting->style == STYLE_RESUMING &&
        projecting->model_position != invocation->state.after) {
        return TALLY_CONFLICT;
    }
    for (size_t i = 0; i < count; i++) {
        source_of(projecting, events[i])->effects++;
    }
    projecting->model_position = events[count - 1]->position;
    return TALLY_OK;
}

static tally_status resume(void *context, uint64_t *position)
{
    *position = ((struct invocation *)context)->site->run->projecting->model_position;
    return TALLY_OK;
}

/* No two calls propose the same. */
static tally_status react(void *context, const tally_event *event, tally_proposal *proposal)
{
    struct invocation *invocation = context;
    struct source *source = source_of(invocation->site->run->projecting, event);
    uint8_t data[] = {*(const uint8_t *)event->data, (uint8_t)source->deliveries++};
    take_time(invocation);
    return tally_proposal_add(proposal, &(tally_event){.type = "Reaction",
                                                       .data = data,
                                                       .data_size = sizeof data,
                                                       .data_encoding = TALLY_BYTES});
}

static tally_query query_of(const char *const *type, tally_query_item *item)
{
    *item = (tally_query_item){.types = type, .type_count = 1};
    return (tally_query){item, 1};
}

/* A run that succeeds has seen to every event that was acknowledged before it, one way or another.
 */
static tally_status invoke(struct site *site, uint64_t time_left_ms, tally_call *call)
{
    struct run *run = site->run;
    struct projecting *projecting = run->projecting;
    const struct projecting before = *projecting;
    struct invocation invocation = {.site = site, .state = TALLY_RUN_STATE()};
    bool reacts = projecting->style == STYLE_REACTING;
    tally_query_item item;
    tally_runner runner =
        TALLY_RUNNER(.checkpoint = "projected",
                     .query = query_of((const char *[]){"Source"}, &item), .context = &invocation,
                     .state = &invocation.state, .until_caught_up = true,
                     .react = reacts ? react : NULL, .handle_batch = reacts ? NULL : handle_batch,
                     .batch_size = reacts ? 0 : 1 + world_below(&run->world, 2),
                     .resume = projecting->style == STYLE_RESUMING ? resume : NULL,
                     .time_left_ms = time_left_ms,
                     .lease_ms = (uint64_t)(run->plan.lease_us / MILLISECOND_US), .owner = "site");
    tally_status status = tally_run(site->store, &runner, call);
    world_trace(&run->world, "p%zu run: %s %s", site->process->number, tally_status_name(status),
                call->message);
    for (size_t i = 0; status == TALLY_OK && i < before.source_count; i++) {
        const struct source *source = &projecting->sources[i];
        if (before.sources[i].acknowledged &&
            (reacts ? source->deliveries : source->effects) == 0) {
            run_fail(run, "a run was caught up without the event %zu, which came before it", i);
        }
    }
    return status;
}

static void append_source(struct site *site)
{
    struct projecting *projecting = site->run->projecting;
    uint8_t number = (uint8_t)projecting->source_count++;
    tally_event event = {
        .type = "Source", .data = &number, .data_size = 1, .data_encoding = TALLY_BYTES};
    tally_status status =
        tally_append(site->store, &(tally_command){&event, 1}, 1, NULL, NULL, NULL);
    projecting->sources[number].acknowledged = status == TALLY_OK;
}

static void append_and_run(struct site *site)
{
    struct run *run = site->run;
    for (int round = 0; round < ROUNDS; round++) {
        append_source(site);
        append_source(site);
        bool hurried = run->plan.has_faults && world_one_in(&run->world, 4);
        tally_call call = TALLY_CALL();
        tally_status status = invoke(site, hurried ? 50 + world_below(&run->world, 400) : 0, &call);
        if (!run->plan.has_faults) {
            run_require(run, status, "a run without faults", &call);
        }
    }
}

/* Counts the log's events of one type for each source. */
static bool count_stored(struct site *site, const char *type, unsigned counts[MOST_SOURCES])
{
    tally_call call = TALLY_CALL();
    tally_query_item item;
    tally_query query = query_of(&type, &item);
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    tally_status status = tally_read(site->store, &query, NULL, &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, &call)) == TALLY_OK &&
           event != NULL) {
        counts[*(const uint8_t *)event->data]++;
    }
    tally_cursor_close(cursor);
    return run_require(site->run, status, "a read in the calm", &call);
}

static void verify_effects(struct site *site)
{
    struct run *run = site->run;
    const struct projecting *projecting = run->projecting;
    unsigned stored[MOST_SOURCES] = {0};
    unsigned reactions[MOST_SOURCES] = {0};
    tally_call call = TALLY_CALL();
    if (!count_stored(site, "Source", stored) ||
        !run_require(run, invoke(site, 0, &call), "a run in the calm", &call) ||
        !count_stored(site, "Reaction", reactions)) {
        return;
    }
    for (size_t i = 0; i < projecting->source_count; i++) {
        const struct source *source = &projecting->sources[i];
        unsigned effects = projecting->style == STYLE_REACTING ? reactions[i] : source->effects;
        if ((projecting->style == STYLE_PLAIN ? LESSER(effects, 1) : effects) != stored[i]) {
            run_fail(run, "the event %zu is stored %u times, and took effect %u times", i,
                     stored[i], effects);
        } else if (!run->plan.has_faults && source->deliveries != 1) {
            run_fail(run, "without faults, the event %zu was delivered %u times", i,
                     source->deliveries);
        }
    }
}

static tally_status reset_own_checkpoint(void *context, const tally_event *event)
{
    struct invocation *invocation = context;
    if (invocation->fenced_calls++ > 0) {
        run_fail(invocation->site->run, "a runner went on past its next event after a reset");
    }
    tally_status status = tally_checkpoint_reset(invocation->site->store, "fenced", 0, NULL);
    fiber_sleep(SLOW_HANDLER_US);
    return status;
}

/* A takeover in the storm mostly follows a pause so long that the next save shows it. */
static void demand_a_stop(struct site *site)
{
    struct invocation invocation = {.site = site};
    tally_run(site->store,
              &TALLY_RUNNER(.checkpoint = "fenced", .context = &invocation,
                            .handle = reset_own_checkpoint, .until_caught_up = true,
                            .owner = "site"),
              NULL);
}

void runners_under_faults(struct site *spare)
{
    struct run *run = spare->run;
    run->projecting = world_allocate(&run->world, sizeof *run->projecting);
    run->projecting->style = (enum style)world_below(&run->world, STYLE_COUNT);
    run->plan.sure_faults = 1U << FAULT_PAUSE;
    run_storm(run, SITES, append_and_run);
    verify_effects(spare);
    if (run->violation[0] == '\0') {
        demand_a_stop(spare);
    }
}
