/* What must work once the faults have stopped, whatever they left behind. */
#include "sim/run/run.h"

#define MAX_IMPORTS 32

/* Each dead writer may cost a lease. */
static tally_call patient_call(const struct run *run)
{
    return TALLY_CALL(.timeout_ms = (uint64_t)(20 * run->plan.lease_us / MILLISECOND_US));
}

static tally_status stream_open(struct site *site, const tally_command *command,
                                struct observed_txn *observed, tally_call *call)
{
    tally_status status = observe_txn_begin(site->run->history, site->store, NULL, observed, call);
    status = status == TALLY_OK ? observe_txn_stage(observed, command, 1, call) : status;
    return status == TALLY_OK ? tally_txn_flush(observed->txn, call) : status;
}

static tally_status stream_end(struct observed_txn *observed, tally_status status, tally_call *call)
{
    status = status == TALLY_OK ? observe_txn_commit(observed, NULL, call) : status;
    tally_txn_close(observed->txn, call);
    return status;
}

static tally_status send_command(struct site *site, const tally_command *command, bool streamed,
                                 tally_call *call)
{
    if (!streamed) {
        return observe_append(site->run->history, site->store, command, 1, NULL, NULL, call);
    }
    struct observed_txn observed;
    return stream_end(&observed, stream_open(site, command, &observed, call), call);
}

/* The append's condition overlaps every entry, or makes it need every lock. */
bool calm_demand_progress(struct site *site)
{
    struct run *run = site->run;
    tally_call call = patient_call(run);
    tally_condition condition = {0};
    tally_command command = input_sweep(run);
    command.condition = world_one_in(&run->world, 2)
                            ? &condition
                            : input_locking(run, command.events->tags, command.events->tag_count);
    int64_t value = 0;
    return (command.condition != &condition ||
            run_require(run,
                        observe_read(run->history, site->store, NULL,
                                     &TALLY_READ_OPTIONS(.head_only = true, .backwards = true),
                                     &condition.after, &call),
                        "a read in the calm", &call)) &&
           run_require(run, send_command(site, &command, world_one_in(&run->world, 4), &call),
                       "an append in the calm", &call) &&
           (run->plan.weights[ACTION_COUNT] == 0 ||
            run_require(run,
                        observe_counter_next(run->history, site->store, "usual", 1, &value, &call),
                        "counting in the calm", &call));
}

static bool follow_to(struct site *reader, tally_subscription *subscription, uint64_t position,
                      tally_call *call)
{
    struct run *run = reader->run;
    for (int misses = 0; tally_subscription_position(subscription) < position;) {
        const tally_event *event = NULL;
        tally_status status = observe_subscription_next(run->history, subscription, NULL,
                                                        call->timeout_ms, &event, call);
        if (!run_require(run, status, "a subscription in the calm", call)) {
            return false;
        }
        misses += event == NULL;
        if (misses > 1) { /* the first only says that it has caught up */
            return run_fail(run, "a subscription in the calm is stuck");
        }
    }
    return true;
}

/* Nobody else settles the dead writers that hold the subscription back. */
bool calm_demand_delivery(struct site *reader, struct site *writer)
{
    struct run *run = reader->run;
    tally_call call = patient_call(run);
    tally_subscription *subscription = NULL;
    tally_command command = input_sweep(run);
    tally_receipt receipt = {0};
    bool delivered =
        run_require(run, tally_subscribe(reader->store, NULL, NULL, &subscription, &call),
                    "subscribing in the calm", &call) &&
        run_require(run,
                    observe_append(run->history, writer->store, &command, 1, NULL, &receipt, &call),
                    "an append in the calm", &call) &&
        follow_to(reader, subscription, receipt.last, &call);
    tally_subscription_close(subscription);
    return delivered;
}

/* Reads what `item` matches, and appends an event that it matches on condition of that read. */
static bool decide_beside_import(struct site *site, tally_query_item item, bool streamed)
{
    struct run *run = site->run;
    tally_call call = patient_call(run);
    tally_condition condition = {{&item, 1}};
    tally_event event = input_event(run, item.types[0], item.tags, item.tag_count);
    tally_status status =
        observe_read(run->history, site->store, &condition.query, NULL, &condition.after, &call);
    if (status == TALLY_OK) {
        status = send_command(site, &(tally_command){&event, 1, &condition}, streamed, &call);
    }
    return run_require(run, status, "work that is unrelated to an open import", &call);
}

/* An import stays open while others work on its type under another tag, and on its tag under
 * another type, which it may have too under a third tag. Then it works on for longer than its
 * lease, beside a recovery, and must still commit. */
bool calm_demand_independence(struct site *importer, struct site *other)
{
    static const char *const types[] = {"Meter", "Course"};
    static const char *const tags[] = {"id=1", "id=2", "id=3"};
    struct run *run = importer->run;
    tally_call call = patient_call(run);
    tally_event event = input_event(run, types[0], &tags[0], 1);
    tally_event events[] = {event, input_event(run, types[1], &tags[2], 1)};
    tally_command first = {events, 1 + world_one_in(&run->world, 2),
                           run->plan.locks_all ? input_locking(run, tags, COUNT_OF(tags)) : NULL};
    struct observed_txn import;
    tally_status status = stream_open(importer, &first, &import, &call);
    if (status == TALLY_OK) {
        bool streamed = world_one_in(&run->world, 2);
        decide_beside_import(other, (tally_query_item){&types[0], 1, &tags[1], 1}, streamed);
        decide_beside_import(other, (tally_query_item){&types[1], 1, &tags[0], 1}, !streamed);
    }
    for (int i = 0; i < 8 && status == TALLY_OK; i++) {
        fiber_sleep(run->plan.lease_us / 4);
        event = input_event(run, "Reading", &tags[0], 1);
        status = observe_txn_stage(&import, &(tally_command){&event, 1}, 1, &call);
        status = status == TALLY_OK ? tally_txn_flush(import.txn, &call) : status;
        tally_recover(other->store, NULL, &TALLY_CALL(.timeout_ms = 1));
    }
    tally_query first_batch = {&(tally_query_item){&types[0], 1, &tags[0], 1}, 1};
    if (status == TALLY_OK) { /* the history holds this read to its head */
        status = observe_read(run->history, other->store, &first_batch,
                              &TALLY_READ_OPTIONS(.no_wait = true), NULL, &call);
    }
    return run_require(run, stream_end(&import, status, &call), "a slow import", &call) &&
           run->violation[0] == '\0';
}

static tally_command untagged_command(struct run *run, const char *type)
{
    tally_event event = input_event(run, type, NULL, 0);
    return (tally_command){arena_copy(&run->world.arena, &event, sizeof event), 1};
}

/* Opens imports until one finds no room, which must cost it only one refused write. */
static size_t fill_with_imports(struct site *importer, struct observed_txn *imports)
{
    struct run *run = importer->run;
    tally_call call = TALLY_CALL(.timeout_ms = 500);
    tally_status status = TALLY_OK;
    size_t count = 0;
    while (status == TALLY_OK && count < MAX_IMPORTS) {
        tally_command command = untagged_command(run, "Meter");
        status = stream_open(importer, &command, &imports[count++], &call);
    }
    if (status != TALLY_BUSY) {
        run_fail(run, "%zu open imports did not fill the sequence item: %s", count, call.message);
    } else if (importer->process->refusals > 1) {
        run_fail(run, "a writer that found no room went on writing to the sequence item");
    }
    return count;
}

/* Imports leave room for small appends, and once they are dead, for other imports. */
bool calm_demand_room(struct site *other)
{
    struct run *run = other->run;
    struct site importer = {run, process_new(&run->network)};
    tally_call call = patient_call(run);
    if (!run_require(run, process_open_store(importer.process, "", NULL, &importer.store, &call),
                     "opening in the calm", &call)) {
        return false;
    }
    struct observed_txn imports[MAX_IMPORTS];
    size_t count = fill_with_imports(&importer, imports);
    tally_command small = untagged_command(run, "Course");
    run_require(run, send_command(other, &small, false, &call), "an append beside imports", &call);
    importer.process->dead = true;
    call.timeout_ms = 0; /* the default, which outlasts the importer's default lease */
    tally_command large = untagged_command(run, "Course");
    run_require(run, send_command(other, &large, true, &call), "an import after dead ones", &call);
    for (size_t i = 0; i < count; i++) {
        tally_txn_close(imports[i].txn, NULL);
    }
    tally_close(importer.store);
    return run->violation[0] == '\0';
}

bool calm_demand_recovery(struct site *site)
{
    struct run *run = site->run;
    tally_call call = patient_call(run);
    return run_require(run, tally_recover(site->store, NULL, &call), "recovery", &call) &&
           layout_verify_remnants(run) &&
           run_require(run, tally_check(site->store, NULL, NULL, &call), "the last check", &call);
}
