/* tally_import_events: another store's history, as `tally read` prints it in either of its formats.
 * The store is fenced first, and the fence is lifted only once the input has ended. */
#include <stdlib.h>

#include "core/store.h"
#include "features/transfer/feed.h"
#include "features/transfer/import.h"
#include "features/transfer/loader.h"
#include "json/drafts.h"

/* The fields of one object. An entry can hold a list of events, so each has its own. */
struct fields {
    struct history *history;
    struct event_draft event;
    uint64_t head;
};

struct history {
    struct fields entry; /* first, since it is the parser's target */
    struct fields listed;
    struct feed feed;
    struct loader loader;
    tally_totals *totals;
    int64_t invented_us; /* the last time given to an event without one */
};

/* Bits of `present`, which follow the tables of fields below. */
enum { HAS_POSITION = 1, HAS_TIME = 2, HAS_TYPE = 4 };

static void open_fields(void *target, struct json_place place)
{
    struct fields *fields = target;
    event_draft_clear(&fields->event);
    fields->event.view.flags = 0;
}

/* Events with one time pass for one append (see cut.h), so no two are given the same. */
static tally_status take_event(void *target, const struct json_value *value, struct call *call)
{
    struct fields *fields = target;
    struct history *history = fields->history;
    tally_event *event = &fields->event.view.event;
    if ((value->present & HAS_TYPE) == 0) {
        return call_fail(call, TALLY_INVALID, "an event needs the field \"type\"");
    }
    if ((value->present & HAS_POSITION) == 0) {
        return call_fail(call, TALLY_INVALID,
                         "an event needs the field \"position\"; to number events anew, append "
                         "them");
    }
    if ((value->present & HAS_TIME) == 0) {
        history->invented_us = GREATER(history->invented_us + 1, call->host->wall_us(call->host));
        event->time_us = history->invented_us;
    }
    struct record record;
    tally_status status =
        feed_take_event(&history->feed, &fields->event.view, NULL, NULL, &record, call);
    if (status != TALLY_OK) {
        return status;
    }
    history->totals->events++;
    return loader_add_record(&history->loader, &record, event->position, call);
}

static tally_status refuse_export(void *target, const struct json_value *value, struct call *call)
{
    return call_fail(call, TALLY_INVALID,
                     "this is an export, not a list of events; import it as an export");
}

static json_take_fn take_entry;

#define AT(member) offsetof(struct fields, member)
#define EVENT_FIELDS                                                                               \
    {"position", &json_unsigned, AT(event.view.event.position)},                                   \
        {"time", &feed_time, AT(event.view.event.time_us)}, JSON_EVENT_FIELDS(AT(event), false),   \
    {                                                                                              \
        "erased", &feed_erased, AT(event.view.flags)                                               \
    }

static const struct json_rule export_rule = {JSON_NUMBER, "a number", .take = refuse_export};

static const struct json_field listed_fields[] = {EVENT_FIELDS, {0}};
static const struct json_rule listed = {JSON_OBJECT, "an event", listed_fields, open_fields,
                                        take_event};
static const struct json_field each_listed = {.rule = &listed};
static const struct json_rule listing = {JSON_ARRAY, "an array of events", &each_listed};

static const struct json_field entry_fields[] = {
    EVENT_FIELDS,
    {"head", &json_unsigned, AT(head)},
    {"events", &listing, offsetof(struct history, listed)},
    {"tally_export", &export_rule},
    {0},
};
static const struct json_rule entry = {JSON_OBJECT, "an event", entry_fields, open_fields,
                                       take_entry};
static const struct json_field each_entry = {.rule = &entry};
static const struct json_rule entries = {JSON_ARRAY, "an event or an array of them", &each_entry,
                                         .otherwise = &entry};

static tally_status take_entry(void *target, const struct json_value *value, struct call *call)
{
    struct fields *fields = target;
    const uint32_t has_head = 1U << (COUNT_OF(listed_fields) - 1); /* it follows an event's */
    if (value->present < has_head) {
        return take_event(target, value, call);
    }
    if (value->present % has_head != 0) {
        return call_fail(call, TALLY_INVALID, "an event has no field \"head\" or \"events\"");
    }
    return value->present & has_head ? feed_take_head(&fields->history->feed, fields->head, call)
                                     : TALLY_OK;
}

static tally_status load(struct history *history, struct call *call)
{
    tally_status status = loader_begin(&history->loader, call);
    if (status == TALLY_OK) {
        status = feed_parse(&history->feed, call);
    }
    if (status == TALLY_OK && history->feed.parser.value_count == 0) {
        return call_fail(call, TALLY_INVALID, "the input is empty; a history without events is []");
    }
    struct receipt receipt = {.head = history->feed.last_position};
    history->totals->head = receipt.head;
    return status == TALLY_OK ? loader_commit(&history->loader, &receipt, call) : status;
}

tally_status import_history(tally_store *store, tally_read_fn read, void *context,
                            tally_totals *totals, struct call *call)
{
    struct history *history = calloc(1, sizeof *history);
    if (history == NULL) {
        return call_no_memory(call);
    }
    history->entry.history = history->listed.history = history;
    history->feed.read = read;
    history->feed.context = context;
    history->loader.engine = store->engine;
    history->totals = totals;
    json_parser_init(&history->feed.parser, &entries, history);

    tally_status status = load(history, call);
    loader_close(&history->loader, call);

    feed_free(&history->feed);
    event_draft_free(&history->entry.event);
    event_draft_free(&history->listed.event);
    free(history);
    return status;
}
