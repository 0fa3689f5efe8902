/* Imports that fail, are repeated and race each other. There are two exports, of the store before
 * and after some more writes, and the new store must end up as exactly one of them. */
#include "sim/run/run.h"
#include "support/test.h"

#define ATTEMPTS 3

struct transfer {
    struct buffer exports[2];
    int64_t counted;               /* by the latest write_and_export */
    const struct buffer *imported; /* by the import that was told so */
};

static bool write_and_export(struct site *site, const char *counter, struct buffer *out)
{
    tally_call call = TALLY_CALL();
    tally_command command = input_sweep(site->run);
    int64_t *value = &site->run->transfer->counted;
    tally_status status = tally_append(site->store, &command, 1, NULL, NULL, &call);
    status =
        status == TALLY_OK ? tally_counter_next(site->store, counter, 1, value, &call) : status;
    status = status == TALLY_OK ? tally_export(site->store, test_write_to_buffer, out, NULL, &call)
                                : status;
    return run_require(site->run, status, "the export", &call);
}

/* An export that lacks its end is refused only after all of it has been written. */
static tally_status import_once(struct site *site, size_t missing_bytes, tally_call *call)
{
    struct run *run = site->run;
    const struct buffer *export = &run->transfer->exports[world_below(&run->world, 2)];
    struct decoder input = decoder_of((struct slice){export->bytes, export->size - missing_bytes});
    tally_status status = tally_import(site->store, test_read_from_decoder, &input, NULL, call);
    world_trace(&run->world, "p%zu import of export %d: %s %s", site->process->number,
                export != run->transfer->exports, tally_status_name(status), call->message);
    if (status == TALLY_OK && run->transfer->imported != NULL) {
        run_fail(run, "two imports into one store succeeded");
    } else if (status == TALLY_OK) {
        run->transfer->imported = export;
    } else if (status == TALLY_DAMAGED) {
        run_require(run, status, "an import", call);
    }
    return status;
}

static void import_in_storm(struct site *site)
{
    struct run *run = site->run;
    for (int attempt = 0; attempt < ATTEMPTS && run->transfer->imported == NULL; attempt++) {
        fiber_sleep(world_between(&run->world, 0, 2 * run->plan.longest_rest_us));
        tally_call call = TALLY_CALL(.timeout_ms = (uint64_t)(run->plan.lease_us / MILLISECOND_US));
        import_once(site, world_one_in(&run->world, 2) ? 10 : 0, &call);
    }
}

static bool equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && a->bytes != NULL && b->bytes != NULL &&
           memcmp(a->bytes, b->bytes, a->size) == 0;
}

/* The last import is refused if one whose outcome was unknown has committed. */
static bool verify_copy(struct site *site)
{
    struct run *run = site->run;
    const struct transfer *transfer = run->transfer;
    tally_call call = TALLY_CALL();
    tally_status status = import_once(site, 0, &call);
    struct buffer copy = {0};
    bool exported =
        (status == TALLY_INVALID || run_require(run, status, "an import in the calm", &call)) &&
        calm_demand_recovery(site) &&
        run_require(run, tally_export(site->store, test_write_to_buffer, &copy, NULL, &call),
                    "the export of the copy", &call);
    bool faithful = transfer->imported != NULL ? equal(&copy, transfer->imported)
                                               : equal(&copy, &transfer->exports[0]) ||
                                                     equal(&copy, &transfer->exports[1]);
    buffer_free(&copy);
    return exported && (faithful || run_fail(run, "the imported store differs from its export"));
}

void transfer_under_faults(struct site *source)
{
    struct run *run = source->run;
    struct transfer transfer = {0};
    run->transfer = &transfer;
    struct site target = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL();
    bool sound = write_and_export(source, "usual", &transfer.exports[0]);
    int64_t usual = transfer.counted;
    sound = sound && write_and_export(source, "new", &transfer.exports[1]);
    service_drop_table(&run->service);
    sound = sound &&
            run_require(run, site_open(&target, &TALLY_OPEN_OPTIONS(.initialize = true), &call),
                        "initialising", &call);
    if (sound && world_one_in(&run->world, 4)) {
        restores_demand_counting(&target, &transfer.exports[0], usual);
    } else if (sound) {
        run_storm(run, 1 + world_one_in(&run->world, 2), import_in_storm);
        if (verify_copy(&target) && run->violation[0] == '\0') {
            continuations_under_faults(&target);
        }
    }
    tally_close(target.store);
    buffer_free(&transfer.exports[0]);
    buffer_free(&transfer.exports[1]);
    run->transfer = NULL;
}
