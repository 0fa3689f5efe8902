/* Continuations that fail, are repeated and race each other and recoveries. There are two from one
 * position, a shorter and a longer, and the copy must end up as exactly one of them left it. */
#include "sim/run/run.h"
#include "support/test.h"

#define ATTEMPTS 3
#define STATES 3

struct continuing {
    struct buffer exports[STATES]; /* of the whole store in each state */
    struct buffer links[STATES];   /* from the first state to each later one */
    tally_totals totals[STATES];
    size_t reached; /* by an import that was told so, or 0 */
};

/* In the last state the counter "swing" is as in the first, so only the shorter link changes it. */
static tally_status write_state(struct site *site, size_t state, tally_call *call)
{
    static const char *const keys[STATES] = {"first", "second", "third"};
    tally_command command = input_sweep(site->run);
    tally_receipt receipt = {0};
    tally_status status = tally_append(site->store, &command, 1, NULL, &receipt, call);
    if (status == TALLY_OK) {
        status = tally_counter_reset(site->store, "swing", state == 1, call);
    }
    if (status == TALLY_OK && state == 2) {
        status = tally_counter_delete(site->store, "keyed", call);
    } else if (status == TALLY_OK) {
        status = tally_counter_add(site->store, "keyed", 1,
                                   &TALLY_COUNTER_OPTIONS(.key = keys[state]), &(int64_t){0}, call);
    }
    return status == TALLY_OK
               ? tally_checkpoint_advance(site->store, "copy", receipt.last, NULL, call)
               : status;
}

static bool write_and_export(struct site *site, size_t state)
{
    struct continuing *all = site->run->continuing;
    tally_call call = TALLY_CALL();
    tally_status status = write_state(site, state, &call);
    if (status == TALLY_OK) {
        status = tally_export(site->store, test_write_to_buffer, &all->exports[state],
                              &all->totals[state], &call);
    }
    if (status == TALLY_OK && state > 0) {
        status = tally_export_part(
            site->store, &TALLY_EXPORT_OPTIONS(.has_after = true, .after = all->totals[0].head),
            test_write_to_buffer, &all->links[state], NULL, &call);
    }
    return run_require(site->run, status, "the backup", &call);
}

static tally_status import_buffer(struct site *site, const struct buffer *export, tally_call *call)
{
    struct decoder input = decoder_of(buffer_slice(export));
    return tally_import(site->store, test_read_from_decoder, &input, NULL, call);
}

static tally_status continue_once(struct site *site, tally_call *call)
{
    struct run *run = site->run;
    struct continuing *all = run->continuing;
    size_t state = 1 + world_below(&run->world, STATES - 1);
    tally_status status = import_buffer(site, &all->links[state], call);
    world_trace(&run->world, "p%zu continuation %zu: %s %s", site->process->number, state,
                tally_status_name(status), call->message);
    if (status == TALLY_OK && all->reached != 0 && all->reached != state) {
        run_fail(run, "two continuations from one position succeeded");
    } else if (status == TALLY_OK) {
        all->reached = state;
    } else if (status == TALLY_DAMAGED) {
        run_require(run, status, "a continuation", call);
    }
    return status;
}

/* The log is that of one state, whatever is under way. */
static tally_status read_log(struct site *site, tally_call *call)
{
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    uint64_t count = 0;
    tally_status status = tally_read(site->store, NULL, NULL, &cursor, call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        count++;
    }
    bool known = false;
    for (size_t state = 0; state < STATES; state++) {
        const tally_totals *totals = &site->run->continuing->totals[state];
        known |= totals->events == count && totals->head == tally_cursor_head(cursor);
    }
    tally_cursor_close(cursor);
    if ((status == TALLY_OK && !known) || status == TALLY_DAMAGED || status == TALLY_NOT_READY) {
        run_fail(site->run, "a read beside a continuation saw no whole log: %s", call->message);
    }
    return status;
}

static void continue_in_storm(struct site *site)
{
    struct run *run = site->run;
    for (int attempt = 0; attempt < ATTEMPTS && run->continuing->reached == 0; attempt++) {
        fiber_sleep(world_between(&run->world, 0, 2 * run->plan.longest_rest_us));
        tally_call call = TALLY_CALL(.timeout_ms = (uint64_t)(run->plan.lease_us / MILLISECOND_US));
        if (world_one_in(&run->world, 4)) {
            tally_recover(site->store, NULL, &call);
        } else if (world_one_in(&run->world, 4)) {
            read_log(site, &call);
        }
        continue_once(site, &call);
    }
}

/* The store is in a state from `first` on, or else, if `may_be_fenced`, refuses an export. */
static bool verify_state(struct site *site, size_t first, bool may_be_fenced)
{
    struct run *run = site->run;
    const struct continuing *all = run->continuing;
    struct buffer copy = {0};
    tally_call call = TALLY_CALL();
    tally_status status = tally_export(site->store, test_write_to_buffer, &copy, NULL, &call);
    bool faithful = false;
    for (size_t state = first; state < STATES && status == TALLY_OK; state++) {
        faithful |= (all->reached == 0 || all->reached == state) &&
                    copy.size == all->exports[state].size &&
                    memcmp(copy.bytes, all->exports[state].bytes, copy.size) == 0;
    }
    buffer_free(&copy);
    return (status == TALLY_NOT_READY && may_be_fenced && all->reached == 0) ||
           (run_require(run, status, "the export of the continued store", &call) &&
            (faithful || run_fail(run, "the continued store differs from its original")));
}

/* The last continuation is refused if the other has committed. The append shows that nothing is
 * left above the head. */
static bool verify_copy(struct site *site)
{
    struct run *run = site->run;
    tally_call call = TALLY_CALL();
    if (!run_require(run, read_log(site, &call), "a read after the storm", &call) ||
        !verify_state(site, 0, true) ||
        (world_one_in(&run->world, 2) &&
         !run_require(run, tally_recover(site->store, NULL, &call), "a recovery", &call))) {
        return false;
    }
    tally_status status = continue_once(site, &call);
    tally_command command = input_sweep(run);
    return (status == TALLY_INVALID ||
            run_require(run, status, "a continuation in the calm", &call)) &&
           verify_state(site, 1, false) &&
           run_require(run, tally_check(site->store, NULL, NULL, &call), "its check", &call) &&
           run_require(run, tally_append(site->store, &command, 1, NULL, NULL, &call),
                       "an append after a continuation", &call) &&
           calm_demand_recovery(site);
}

void continuations_under_faults(struct site *source)
{
    struct run *run = source->run;
    struct continuing all = {0};
    run->continuing = &all;
    bool sound = true;
    for (size_t state = 0; state < STATES && sound; state++) {
        sound = write_and_export(source, state);
    }
    service_drop_table(&run->service);
    struct site target = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL();
    if (sound &&
        run_require(run, site_open(&target, &TALLY_OPEN_OPTIONS(.initialize = true), &call),
                    "initialising", &call) &&
        run_require(run, import_buffer(&target, &all.exports[0], &call), "the first import",
                    &call)) {
        run_storm(run, 1 + world_below(&run->world, 3), continue_in_storm);
        verify_copy(&target);
    }
    tally_close(target.store);
    for (size_t state = 0; state < STATES; state++) {
        buffer_free(&all.exports[state]);
        buffer_free(&all.links[state]);
    }
    run->continuing = NULL;
}
