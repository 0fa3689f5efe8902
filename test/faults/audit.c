/* Holds a store to a ledger. It may run inside the disk's callback, so it asserts nothing. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "faults/ledger.h"

static _Thread_local char problem[2 * TALLY_MESSAGE_BYTES];

struct audit {
    const struct ledger *ledger;
    tally_store *store;
    tally_call call;
    bool found[LEDGER_WRITERS][LEDGER_STEPS];
    uint64_t sample_digest; /* of the positions of Odd events that are tagged third=1 */
};

PRINTF_LIKE(2) static bool require(bool holds, const char *format, ...)
{
    if (!holds) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(problem, sizeof problem, format, arguments);
        va_end(arguments);
    }
    return holds;
}

static bool succeeds(struct audit *audit, tally_status status)
{
    return require(status == TALLY_OK, "%s: %s", tally_status_name(status), audit->call.message);
}

static bool may_be_stored(const struct entry *entry)
{
    enum fate fate = entry->fate;
    return fate == UNKNOWN_OUTCOME || fate == ACKNOWLEDGED;
}

/* Reads the events of the step that starts with `event`. */
static bool audit_step(struct audit *audit, tally_cursor *cursor, const tally_event *event,
                       uint64_t *position)
{
    char *rest = NULL;
    size_t writer = strtoul(event->tag_count > 0 ? event->tags[0] : "", &rest, 10);
    size_t step = *rest == '.' ? strtoul(rest + 1, NULL, 10) : SIZE_MAX;
    if (!require(writer < LEDGER_WRITERS && step < LEDGER_STEPS, "an event is of no step")) {
        return false;
    }
    const struct entry *entry = &audit->ledger->entries[writer][step];
    bool sound =
        require(!audit->found[writer][step], "step %zu.%zu is stored twice", writer, step) &&
        require(may_be_stored(entry), "step %zu.%zu was refused, but is stored", writer, step) &&
        require(entry->fate != ACKNOWLEDGED || entry->result == event->position,
                "step %zu.%zu has moved", writer, step);
    audit->found[writer][step] = true;
    for (size_t i = 0; sound && i < ledger_step_events(audit->ledger, step); i++) {
        sound = (i == 0 || succeeds(audit, tally_cursor_next(cursor, &event, &audit->call))) &&
                require(event != NULL && event->position == ++*position &&
                            ledger_wrote(event, writer, step, i),
                        "step %zu.%zu is torn at its event %zu", writer, step, i);
        audit->sample_digest += i % 6 == 1 ? test_random(&(uint64_t){*position}) : 0;
    }
    return sound;
}

static bool audit_log(struct audit *audit)
{
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    uint64_t position = 0;
    bool sound = succeeds(audit, tally_read(audit->store, NULL, NULL, &cursor, &audit->call));
    while (sound && (sound = succeeds(audit, tally_cursor_next(cursor, &event, &audit->call))) &&
           event != NULL) {
        sound = audit_step(audit, cursor, event, &position);
    }
    sound = sound && require(tally_cursor_head(cursor) == position, "the head is not the end");
    tally_cursor_close(cursor);
    return sound;
}

static bool audit_index(struct audit *audit)
{
    tally_query_item sample = {(const char *[]){"Odd"}, 1, (const char *[]){"third=1"}, 1};
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    uint64_t digest = 0;
    tally_status status =
        tally_read(audit->store, &(tally_query){&sample, 1}, NULL, &cursor, &audit->call);
    while (status == TALLY_OK &&
           (status = tally_cursor_next(cursor, &event, &audit->call)) == TALLY_OK &&
           event != NULL) {
        digest += test_random(&(uint64_t){event->position});
    }
    tally_cursor_close(cursor);
    return succeeds(audit, status) &&
           require(digest == audit->sample_digest, "a query disagrees with the log");
}

static bool audit_writer(struct audit *audit, size_t writer)
{
    const struct entry *entries = audit->ledger->entries[writer];
    char name[24];
    snprintf(name, sizeof name, "%zu", writer);
    uint64_t saved = 0;
    bool sound = succeeds(audit, tally_checkpoint_get(audit->store, name, &saved, &audit->call)) &&
                 require(saved == 0 || (saved < LEDGER_STEPS && may_be_stored(&entries[saved])),
                         "checkpoint %zu was never raised to %" PRIu64, writer, saved);
    for (size_t step = 0; sound && step < LEDGER_STEPS; step++) {
        bool kept =
            step % STEP_KINDS == STEP_COUNTER ||
            (step % STEP_KINDS == STEP_CHECKPOINT ? saved >= step : audit->found[writer][step]);
        sound = require(kept || entries[step].fate != ACKNOWLEDGED,
                        "step %zu.%zu was acknowledged, but is lost", writer, step);
    }
    return sound;
}

static bool audit_counter(struct audit *audit)
{
    int64_t value = 0;
    int64_t most = 0;
    bool given[LEDGER_WRITERS * (LEDGER_STEPS / STEP_KINDS + 1) + 1] = {0};
    bool sound = succeeds(audit, tally_counter_current(audit->store, "n", &value, &audit->call));
    for (size_t writer = 0; writer < LEDGER_WRITERS; writer++) {
        for (size_t step = STEP_COUNTER; sound && step < LEDGER_STEPS; step += STEP_KINDS) {
            const struct entry *entry = &audit->ledger->entries[writer][step];
            most += may_be_stored(entry);
            if (entry->fate == ACKNOWLEDGED) {
                uint64_t number = entry->result;
                sound = require(number <= (uint64_t)value, "number %" PRIu64 " is lost", number) &&
                        require(!given[number], "number %" PRIu64 " was given twice", number);
                given[number] = true;
            }
        }
    }
    return sound &&
           require(value <= most, "the counter has counted a call twice, or a refused one");
}

const char *ledger_audit(const struct ledger *ledger, tally_store *store)
{
    struct audit audit = {.ledger = ledger, .store = store, .call = TALLY_CALL()};
    bool sound = audit_log(&audit) && audit_index(&audit) && audit_counter(&audit);
    for (size_t writer = 0; sound && writer < LEDGER_WRITERS; writer++) {
        sound = ledger->entries[writer][0].fate == UNTRIED || audit_writer(&audit, writer);
    }
    sound = sound && succeeds(&audit, tally_check(store, NULL, NULL, &audit.call));
    return sound ? "" : problem;
}

const char *ledger_audit_path(const struct ledger *ledger, const char *path)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    tally_status status = tally_open(path, NULL, &store, &call);
    const char *result =
        require(status == TALLY_OK, "%s", call.message) ? ledger_audit(ledger, store) : problem;
    tally_close(store);
    return result;
}
