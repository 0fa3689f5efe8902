/* A deployment: a table that somebody else has made, writers under faults, and a projection that
 * only the table's stream wakes, through the filter that the docs publish. It has no schedule. */
#include <inttypes.h>

#include "base/vector.h"
#include "sim/run/run.h"

#define WRITERS 3
#define APPENDS_OF_WRITER 2

/* Once the writers are done: some that wait for the dead, and one for each that those resolve. */
#define MOST_CALM_INVOCATIONS 12

struct function {
    struct run *run;
    const struct value *filter;
    uint64_t records;  /* that have passed the filter */
    uint64_t consumed; /* by invocations that succeeded */
    VECTOR(uint64_t) handled;
    bool writers_done;
};

static const struct value *read_filter(struct arena *arena)
{
    char text[256];
    FILE *file = fopen(STREAM_FILTER_FILE, "r");
    assert(file != NULL);
    size_t size = fread(text, 1, sizeof text, file);
    fclose(file);
    const struct value *pattern = json_to_value(arena, (struct slice){(uint8_t *)text, size});
    return value_member(value_member(pattern, "dynamodb"), "Keys");
}

/* Of Lambda's patterns, this knows lists of exact strings. */
static bool allows(const struct value *filter, const char *name, const struct value *key)
{
    const struct value *choices = value_member(value_member(filter, name), "S");
    const struct value *choice = choices == NULL ? NULL : choices->first;
    while (choice != NULL && !value_equal(choice, key)) {
        choice = choice->next;
    }
    return choices == NULL || choice != NULL;
}

static void note_record(void *context, struct key key)
{
    struct function *function = context;
    function->records +=
        allows(function->filter, "PK", key.partition) && allows(function->filter, "SK", key.sort);
}

static tally_status note_event(void *context, const tally_event *event)
{
    vector_push(&((struct function *)context)->handled, event->position);
    return TALLY_OK;
}

/* Each is a new process. */
static tally_status invoke(struct function *function)
{
    struct run *run = function->run;
    struct site site = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL(.timeout_ms = (uint64_t)(4 * run->plan.lease_us / MILLISECOND_US));
    tally_status status = site_open(&site, NULL, &call);
    if (status == TALLY_OK) {
        status = tally_run(site.store,
                           &TALLY_RUNNER(.checkpoint = "woken", .context = function,
                                         .handle = note_event, .until_caught_up = true),
                           &call);
    }
    world_trace(&run->world, "p%zu invocation: %s %s", site.process->number,
                tally_status_name(status), call.message);
    tally_close(site.store);
    return status;
}

/* As Lambda does, it offers records again until an invocation succeeds. */
static void poll_stream(void *context)
{
    struct function *function = context;
    struct run *run = function->run;
    for (size_t calm_invocations = 0; calm_invocations < MOST_CALM_INVOCATIONS;) {
        fiber_sleep(world_between(&run->world, MILLISECOND_US, run->plan.lease_us / 16));
        uint64_t records = function->records;
        if (records > function->consumed) {
            calm_invocations += function->writers_done;
            function->consumed = invoke(function) == TALLY_OK ? records : function->consumed;
            if (function->writers_done) {
                network_await_quiet(&run->network);
            }
        } else if (function->writers_done) {
            return;
        }
    }
    run_fail(run, "a projection is still being woken, long after the last append");
}

/* Some appends are refused, some transactions abandoned, and some writers die part of the way. */
static void write_in_storm(struct site *site)
{
    struct run *run = site->run;
    struct world *world = &run->world;
    site->process->sends_left = world_one_in(world, 2) ? 1 + world_below(world, 12) : 0;
    for (int i = 0; i < APPENDS_OF_WRITER; i++) {
        fiber_sleep(world_between(world, 0, run->plan.lease_us / 4));
        tally_command command = input_command(run, BULK_SMALL);
        tally_txn *txn = NULL;
        if (!world_one_in(world, 3)) {
            tally_append(site->store, &command, 1, NULL, NULL, NULL);
        } else if (tally_txn_begin(site->store, NULL, &txn, NULL) == TALLY_OK &&
                   tally_txn_stage(txn, &command, 1, NULL) == TALLY_OK &&
                   tally_txn_flush(txn, NULL) == TALLY_OK && !world_one_in(world, 3)) {
            tally_txn_commit(txn, NULL, NULL);
        }
        tally_txn_close(txn, NULL);
    }
}

static bool was_handled(const struct function *function, uint64_t position)
{
    size_t at = 0;
    while (at < function->handled.count && function->handled.items[at] != position) {
        at++;
    }
    return at < function->handled.count;
}

static bool verify_handled(const struct function *function, tally_store *store)
{
    struct run *run = function->run;
    tally_call call = TALLY_CALL();
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    tally_status status = tally_read(store, NULL, NULL, &cursor, &call);
    do {
        status = status == TALLY_OK ? tally_cursor_next(cursor, &event, &call) : status;
    } while (status == TALLY_OK && event != NULL && was_handled(function, event->position));
    bool sound = run_require(run, status, "a read of the deployed table", &call) &&
                 (event == NULL ||
                  run_fail(run, "nothing woke the projection for event %" PRIu64, event->position));
    tally_cursor_close(cursor);
    return sound;
}

static bool verify_quiet(const struct function *function, tally_store *store)
{
    struct run *run = function->run;
    tally_call call = TALLY_CALL();
    uint64_t records = function->records;
    return run_require(run, tally_counter_next(store, "_SEQ", 1, &(int64_t){0}, &call), "counting",
                       &call) &&
           run_require(run, tally_checkpoint_reset(store, "_SEQ", 0, &call), "a reset", &call) &&
           run_require(run, tally_check(store, NULL, NULL, &call), "a check", &call) &&
           (function->records == records || run_fail(run, "a projection was woken by no append"));
}

static void verify_loss_is_noticed(struct run *run)
{
    struct site site = {run, process_new(&run->network)};
    layout_lose_sequence_item(run);
    if (site_open(&site, NULL, NULL) != TALLY_NOT_READY) {
        run_fail(run, "a table that has lost its sequence item was taken for a new one");
    }
    tally_close(site.store);
}

void waking_under_faults(struct run *run)
{
    struct function function = {run, read_filter(&run->world.arena)};
    struct site site = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL();
    service_drop_table(&run->service);
    if (!run_require(run, site_open(&site, &TALLY_OPEN_OPTIONS(.initialize = true), &call),
                     "initialising", &call)) {
        return;
    }
    tally_close(site.store);
    site.store = NULL;
    layout_lose_sequence_item(run); /* which leaves the table as CloudFormation does */
    run->newest_position = 0;
    run->service.table.on_change = note_record;
    run->service.table.context = &function;

    struct fiber *poller = fiber_start(&run->world, poll_stream, &function);
    run_storm(run, WRITERS, write_in_storm);
    function.writers_done = true;
    fiber_join(poller);

    if (run_require(run, site_open(&site, NULL, &call), "opening the deployed table", &call) &&
        verify_handled(&function, site.store) && verify_quiet(&function, site.store)) {
        verify_loss_is_noticed(run);
    }
    run->service.table.on_change = NULL;
    tally_close(site.store);
    vector_free(&function.handled);
}
