/* Processes that make two namespaces at once and write to them under faults, beside the run's own
 * store. Each namespace has a type of its own, and the tag of every append is used in both. */
#include <inttypes.h>

#include "sim/run/run.h"

#define WRITERS 3
#define ROUNDS 2

/* The first name starts the second. */
static const char *const names[NAMESPACES] = {"a", "a.b"};

static tally_status open_namespace(struct site *site, size_t index, bool initialize,
                                   tally_store **store)
{
    char settings[64];
    snprintf(settings, sizeof settings, "&lease_ms=%" PRId64 "&namespace=%s",
             site->run->plan.lease_us / MILLISECOND_US, names[index]);
    return process_open_store(site->process, settings,
                              &TALLY_OPEN_OPTIONS(.initialize = initialize), store, NULL);
}

static void write_in_storm(struct site *site)
{
    tally_store *stores[NAMESPACES] = {0};
    for (size_t i = 0; i < (size_t)ROUNDS * NAMESPACES; i++) {
        size_t index = world_below(&site->run->world, NAMESPACES);
        tally_event event = {.type = names[index], .tags = (const char *[]){"x"}, .tag_count = 1};
        if (stores[index] != NULL ||
            open_namespace(site, index, true, &stores[index]) == TALLY_OK) {
            site->run->namespace_appends[index] +=
                tally_append(stores[index], &(tally_command){&event, 1}, 1, NULL, NULL, NULL) ==
                TALLY_OK;
        }
    }
    for (size_t i = 0; i < NAMESPACES; i++) {
        tally_close(stores[i]);
    }
}

static bool verify_events(struct run *run, tally_store *store, size_t index)
{
    tally_call call = TALLY_CALL();
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    uint64_t count = 0;
    tally_status status = tally_read(store, NULL, NULL, &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, &call)) == TALLY_OK &&
           event != NULL && strcmp(event->type, names[index]) == 0) {
        count++;
    }
    tally_cursor_close(cursor);
    tally_check_report report = {0};
    return run_require(run, status, "a read of a namespace", &call) &&
           (event == NULL || run_fail(run, "a namespace has an event of another store")) &&
           (count >= run->namespace_appends[index] || run_fail(run, "a namespace lost an event")) &&
           run_require(run, tally_check(store, NULL, &report, &call), "its check", &call) &&
           (report.events == count || run_fail(run, "the check of a namespace missed an event"));
}

static bool verify_namespace(struct site *site, size_t index)
{
    struct run *run = site->run;
    tally_store *store = NULL;
    bool sound = (open_namespace(site, index, true, &store) == TALLY_OK ||
                  run_fail(run, "a namespace could not be opened in the calm")) &&
                 verify_events(run, store, index);
    tally_close(store);
    store = NULL;
    if (sound) {
        layout_lose_sequence_item_of(run, names[index]);
        sound = open_namespace(site, index, true, &store) == TALLY_NOT_READY ||
                run_fail(run, "a namespace that has lost its sequence item was begun again");
    }
    tally_close(store);
    return sound;
}

void namespaces_under_faults(struct site *spare)
{
    struct run *run = spare->run;
    tally_call call = TALLY_CALL();
    tally_check_report before = {0};
    tally_check_report after = {0};
    if (!run_require(run, tally_check(spare->store, NULL, &before, &call), "a check", &call)) {
        return;
    }
    run_storm(run, WRITERS, write_in_storm);
    bool sound = run_require(run, tally_check(spare->store, NULL, &after, &call),
                             "a check beside namespaces", &call) &&
                 (after.events == before.events ||
                  run_fail(run, "the unnamed store counts the events of namespaces"));
    for (size_t i = 0; i < NAMESPACES && sound; i++) {
        sound = verify_namespace(spare, i);
    }
}
