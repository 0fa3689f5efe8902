/* Snapshots beside an erasure, under faults. The state is the data of the first event, which is
 * erased. Once the erasure has returned, no fold may give it and no item may hold it. */
#include <inttypes.h>

#include "sim/run/run.h"

#define SECRET "a secret"
#define EVENTS 13 /* enough for a snapshot to be stored */
#define FOLDS 6

struct snapshotting {
    bool erased;
};

static const tally_query_item registered = {.types = (const char *[]){"Registered"},
                                            .type_count = 1};

static void reset(void *state)
{
    *(bool *)state = false;
}

static tally_status fold(void *state, const tally_event *event)
{
    *(bool *)state |= event->data != NULL;
    return TALLY_OK;
}

static tally_status encode(void *state, const void **bytes, size_t *size)
{
    *bytes = SECRET;
    *size = *(bool *)state ? strlen(SECRET) : 0;
    return TALLY_OK;
}

static tally_status decode(void *state, const void *bytes, size_t size)
{
    *(bool *)state = size > 0;
    return TALLY_OK;
}

static void fold_as(struct site *site, uint64_t version)
{
    char name[24];
    snprintf(name, sizeof name, "v%" PRIu64, version);
    bool was_erased = site->run->snapshotting->erased;
    bool knows = false;
    tally_projection projection = {{&registered, 1}, &knows, reset, fold};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = name, .encode = encode, .decode = decode);
    if (tally_fold(site->store, &projection, &options, 1, NULL, NULL) == TALLY_OK && knows &&
        was_erased) {
        run_fail(site->run, "a fold gave what had been erased");
    }
}

static tally_status erase(struct site *site, tally_call *call)
{
    tally_status status = tally_erase(
        site->store, &TALLY_ERASURE(.query = {&registered, 1}, .yes = true), NULL, call);
    site->run->snapshotting->erased |= status == TALLY_OK;
    return status;
}

/* Each fold has a name of its own, so that it stores a snapshot. */
static void work_in_storm(struct site *site)
{
    struct run *run = site->run;
    if (site == run->sites) {
        erase(site, &TALLY_CALL());
        return;
    }
    uint64_t first = run->serial + 1;
    for (int i = 0; i < FOLDS && !site->process->dead; i++) {
        fold_as(site, ++run->serial);
    }
    fold_as(site, first);
}

static void verify_no_secret(struct run *run)
{
    const struct table *table = &run->service.table;
    for (size_t i = 0; i < table_slot_count(table); i++) {
        const struct slot *slot = table_slot_at(table, i);
        const struct value *data = value_member(slot->item, "d");
        if (data != NULL && data->bytes.size > 0 &&
            memmem(data->bytes.bytes, data->bytes.size, SECRET, strlen(SECRET)) != NULL) {
            run_fail(run, "a snapshot has outlived an erasure at %s / %s",
                     value_text(slot->key.partition), value_text(slot->key.sort));
        }
    }
}

void snapshots_under_faults(struct run *run)
{
    tally_event events[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = (tally_event){.type = registered.types[0]};
    }
    events[0].data = "1";
    events[0].data_size = 1;

    struct snapshotting snapshotting = {0};
    run->snapshotting = &snapshotting;
    run->plan.sure_faults =
        1U << FAULT_LATE_REQUEST | 1U << FAULT_PAUSE | 1U << FAULT_STALLED_COMMIT;
    struct site site = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL();
    tally_command command = {.events = events, .event_count = EVENTS};
    service_drop_table(&run->service);
    if (run_require(run, site_open(&site, &TALLY_OPEN_OPTIONS(.initialize = true), &call),
                    "initialising", &call) &&
        run_require(run, tally_append(site.store, &command, 1, NULL, NULL, &call), "an append",
                    &call)) {
        fold_as(&site, 0);
        run_storm(run, 3, work_in_storm);
        if (snapshotting.erased ||
            run_require(run, erase(&site, &call), "an erasure in the calm", &call)) {
            verify_no_secret(run);
            fold_as(&site, 0);
        }
    }
    tally_close(site.store);
    run->snapshotting = NULL;
}
