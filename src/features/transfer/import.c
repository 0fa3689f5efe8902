/* tally_import: the grammar of an export (see export_writer.h). The store is fenced first, and the
 * fence is lifted only once the checksum has matched and the input has ended. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/timestamp.h"
#include "core/store.h"
#include "features/transfer/export_writer.h"
#include "features/transfer/loader.h"
#include "format/event.h"
#include "json/drafts.h"

#define READ_BYTES (64 * KIB)

/* The parts of an export, in their order. */
enum part { NOTHING, HEADER, CHECKPOINTS, EVENTS, KEYS, COUNTERS, TOTALS, CHECKSUM };

struct import {
    struct json_parser parser;
    struct export_writer export_writer;
    struct loader loader;
    enum part part;
    uint64_t version;

    /* The fields of the line being read. */
    struct event_draft event;
    char name[TALLY_MAX_NAME_BYTES + 1]; /* of a register, or an event's key; "" for none */
    char counter_key[TALLY_MAX_NAME_BYTES + 1];
    struct buffer request_digest;
    int64_t value;
    int64_t delta;
    tally_totals stated;

    /* The first time that is not written as exports write it, to explain a wrong checksum. */
    char odd_time[48];
    uint64_t odd_time_line;
    uint64_t line;

    uint8_t piece[READ_BYTES];
};

static tally_status enter(struct import *import, enum part part, const struct json_value *value,
                          struct call *call)
{
    bool repeats = part == CHECKPOINTS || part == EVENTS || part == KEYS || part == COUNTERS;
    if (part < import->part || (part == import->part && !repeats) ||
        (part == HEADER) != (import->part == NOTHING) ||
        (part == CHECKSUM) != (import->part == TOTALS)) {
        return call_fail(call, TALLY_INVALID, "a line with \"%s\" is out of place here",
                         value->name);
    }
    import->part = part;
    return TALLY_OK;
}

/* ---- Fields ---- */

static tally_status take_name(void *target, const struct json_value *value, struct call *call)
{
    tally_status status = name_check(value->name, value->text, call);
    if (status == TALLY_OK) {
        memcpy(target, value->text, value->size + 1);
    }
    return status;
}

static tally_status take_time(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    if (!timestamp_parse(value->text, &import->event.view.event.time_us)) {
        return call_fail(call, TALLY_INVALID, "\"%.64s\" is not a time in RFC 3339", value->text);
    }
    if (import->odd_time_line == 0 && value->size != TIMESTAMP_BYTES - 1) {
        snprintf(import->odd_time, sizeof import->odd_time, "%s", value->text);
        import->odd_time_line = import->line;
    }
    return TALLY_OK;
}

static tally_status take_digest(void *target, const struct json_value *value, struct call *call)
{
    struct buffer *request_digest = target;
    bool decoded = base64_decode(request_digest, slice_of_text(value->text));
    if (request_digest->failed) {
        return call_no_memory(call);
    }
    if (!decoded || request_digest->size != RECORD_DIGEST_BYTES) {
        return call_fail(call, TALLY_INVALID, "a seal is %d bytes in base64", RECORD_DIGEST_BYTES);
    }
    return TALLY_OK;
}

/* ---- Lines ---- */

static tally_status take_header(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    uint64_t version = 0;
    tally_status status = json_unsigned.take(&version, value, call);
    if (status == TALLY_OK) {
        status = enter(import, HEADER, value, call);
    }
    if (status == TALLY_OK && (version == 0 || version > EXPORT_WRITER_VERSION)) {
        return call_fail(call, version == 0 ? TALLY_INVALID : TALLY_UNSUPPORTED,
                         "the export has format version %" PRIu64
                         ", and this release of Tally reads versions 1 to %d",
                         version, EXPORT_WRITER_VERSION);
    }
    import->version = version;
    return status == TALLY_OK ? export_writer_begin(&import->export_writer, (int)version, call)
                              : status;
}

static void open_line(void *target, struct json_place place)
{
    struct import *import = target;
    event_draft_clear(&import->event);
    buffer_clear(&import->request_digest);
    import->name[0] = '\0';
    import->line = place.line;
}

static tally_status take_event(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    const tally_event *event = &import->event.view.event;
    const char *key = import->name[0] != '\0' ? import->name : NULL;
    const uint8_t *request_digest =
        import->request_digest.size > 0 ? import->request_digest.bytes : NULL;
    if (request_digest != NULL && key == NULL) {
        return call_fail(call, TALLY_INVALID, "an event with a seal needs the field \"key\"");
    }
    tally_status status = enter(import, EVENTS, value, call);
    if (status == TALLY_OK) {
        status = loader_add_event(&import->loader, event, key, request_digest, call);
    }
    return status == TALLY_OK
               ? export_writer_add_event(&import->export_writer, event, key, request_digest, call)
               : status;
}

static tally_status take_register(struct import *import, enum register_kind kind, const char *name,
                                  const struct json_value *value, struct call *call)
{
    static const enum part parts[] = {
        [REGISTER_COUNTER] = COUNTERS, [REGISTER_CHECKPOINT] = CHECKPOINTS, [REGISTER_KEY] = KEYS};
    struct named_value reg = {.name = name, .value = import->value, .delta = import->delta};
    tally_status status = enter(import, parts[kind], value, call);
    if (status == TALLY_OK) {
        status = loader_add_register(&import->loader, kind, &reg, call);
    }
    return status == TALLY_OK ? export_writer_add_register(&import->export_writer, kind, &reg, call)
                              : status;
}

static tally_status take_counter(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    return take_register(import, REGISTER_COUNTER, import->name, value, call);
}

static tally_status take_key(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    if (import->version == 1) {
        return call_fail(call, TALLY_INVALID, "an export of version 1 has no \"%s\"", value->name);
    }
    tally_status status = register_key_check(import->name, import->counter_key, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct register_name name = register_key_name(import->name, import->counter_key);
    return take_register(import, REGISTER_KEY, name.text, value, call);
}

static tally_status take_checkpoint(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    if ((uint64_t)import->value > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID, "%" PRId64 " is not a position", import->value);
    }
    return take_register(import, REGISTER_CHECKPOINT, import->name, value, call);
}

static tally_status take_totals(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    tally_totals *found = import->export_writer.totals;
    const tally_totals *stated = &import->stated;
    found->head = stated->head;
    if (memcmp(found, stated, sizeof *found) != 0) {
        return call_fail(call, TALLY_INVALID,
                         "the export was altered: it has %" PRIu64 " of %" PRIu64
                         " events, %" PRIu64 " of %" PRIu64 " counters and %" PRIu64 " of %" PRIu64
                         " checkpoints",
                         found->events, stated->events, found->counters, stated->counters,
                         found->checkpoints, stated->checkpoints);
    }
    return enter(import, TOTALS, value, call);
}

static tally_status take_checksum(void *target, const struct json_value *value, struct call *call)
{
    struct import *import = target;
    char checksum[EXPORT_WRITER_CHECKSUM_BYTES];
    tally_status status = enter(import, CHECKSUM, value, call);
    if (status == TALLY_OK) {
        status = export_writer_end(&import->export_writer, checksum, call);
    }
    if (status != TALLY_OK || strcmp(checksum, value->text) == 0) {
        return status;
    }
    if (import->odd_time_line != 0) {
        return call_fail(
            call, TALLY_INVALID,
            "the export was altered: line %" PRIu64 " has the time \"%s\", where an "
            "export has six fractional digits and Z; import the file as it was written",
            import->odd_time_line, import->odd_time);
    }
    return call_fail(call, TALLY_INVALID,
                     "the export was altered: its checksum does not match its contents; a tool "
                     "that rewrites numbers, escapes or the order of fields has that effect");
}

static tally_status take_line(void *target, const struct json_value *value, struct call *call)
{
    if (__builtin_popcount(value->present) != 1) {
        return call_fail(call, TALLY_INVALID, "a line of an export has exactly one field");
    }
    return TALLY_OK;
}

#define AT(member) offsetof(struct import, member)

static const struct json_rule name_rule = {JSON_STRING, "a string", .take = take_name};
static const struct json_rule time_rule = {JSON_STRING, "a string", .take = take_time};
static const struct json_rule digest_rule = {JSON_STRING, "a string", .take = take_digest};

static const struct json_field event_fields[] = {
    {"position", &json_unsigned, AT(event.view.event.position), true},
    {"time", &time_rule, 0, true},
    JSON_EVENT_FIELDS(AT(event), true),
    {"key", &name_rule, AT(name)},
    {"seal", &digest_rule, AT(request_digest)},
    {0},
};
static const struct json_field counter_fields[] = {
    {"name", &name_rule, AT(name), true},
    {"value", &json_signed, AT(value), true},
    {0},
};
static const struct json_field key_fields[] = {
    {"counter", &name_rule, AT(name), true},
    {"key", &name_rule, AT(counter_key), true},
    {"by", &json_signed, AT(delta), true},
    {"value", &json_signed, AT(value), true},
    {0},
};
static const struct json_field checkpoint_fields[] = {
    {"name", &name_rule, AT(name), true},
    {"position", &json_signed, AT(value), true},
    {0},
};
static const struct json_field totals_fields[] = {
    {"events", &json_unsigned, AT(stated.events), true},
    {"counters", &json_unsigned, AT(stated.counters), true},
    {"checkpoints", &json_unsigned, AT(stated.checkpoints), true},
    {"head", &json_unsigned, AT(stated.head), true},
    {0},
};

static const struct json_rule header = {JSON_NUMBER, "a version number", .take = take_header};
static const struct json_rule event = {JSON_OBJECT, "an event", event_fields, .take = take_event};
static const struct json_rule counter = {JSON_OBJECT, "a counter", counter_fields,
                                         .take = take_counter};
static const struct json_rule counter_key = {JSON_OBJECT, "a counter's key", key_fields,
                                             .take = take_key};
static const struct json_rule checkpoint = {JSON_OBJECT, "a checkpoint", checkpoint_fields,
                                            .take = take_checkpoint};
static const struct json_rule totals_rule = {JSON_OBJECT, "the totals", totals_fields,
                                             .take = take_totals};
static const struct json_rule checksum = {JSON_STRING, "a checksum", .take = take_checksum};

static const struct json_field line_fields[] = {
    {"tally_export", &header}, {"checkpoint", &checkpoint},
    {"event", &event},         {"counter_key", &counter_key},
    {"counter", &counter},     {"totals", &totals_rule},
    {"sha256", &checksum},     {0},
};
static const struct json_rule line = {JSON_OBJECT, "a line of an export", line_fields, open_line,
                                      take_line};

/* ---- The whole ---- */

static tally_status read_all(struct import *import, tally_read_fn read, void *context,
                             struct call *call)
{
    for (;;) {
        size_t size = 0;
        tally_status status = call_check_cancelled(call);
        if (status == TALLY_OK) {
            status = read(context, import->piece, sizeof import->piece, &size);
            status = store_callback_result(status, "read", call);
        }
        if (status != TALLY_OK) {
            return status;
        }
        assert(size <= sizeof import->piece);
        status = size > 0
                     ? json_parser_feed(&import->parser, (struct slice){import->piece, size}, call)
                     : json_parser_finish(&import->parser, call);
        if (status == TALLY_INVALID && import->part == NOTHING) {
            return call_fail(call, status,
                             "not an export of Tally: %s; expected uncompressed JSON Lines that "
                             "start with {\"tally_export\":%d}",
                             call->message, EXPORT_WRITER_VERSION);
        }
        if (status != TALLY_OK || size == 0) {
            return status;
        }
    }
}

static tally_status load(struct import *import, tally_read_fn read, void *context,
                         struct call *call)
{
    tally_status status = read_all(import, read, context, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (import->part != CHECKSUM) {
        return call_fail(call, TALLY_INVALID, "the export is cut short: %s",
                         import->part == NOTHING ? "it is empty" : "it ends before its checksum");
    }
    return loader_commit(&import->loader, import->stated.head, call);
}

static tally_status import_store(tally_store *store, tally_read_fn read, void *context,
                                 tally_totals *totals, struct call *call)
{
    struct import *import = calloc(1, sizeof *import);
    if (import == NULL) {
        return call_no_memory(call);
    }
    import->export_writer.totals = totals;
    import->loader.engine = store->engine;
    json_parser_init(&import->parser, &line, import);

    tally_status status = loader_begin(&import->loader, call);
    if (status == TALLY_OK) {
        status = load(import, read, context, call);
    }
    loader_close(&import->loader, call);
    watch_signal(&store->watch);

    json_parser_free(&import->parser);
    export_writer_free(&import->export_writer);
    event_draft_free(&import->event);
    buffer_free(&import->request_digest);
    free(import);
    return status;
}

tally_status tally_import(tally_store *store, tally_read_fn read, void *context,
                          tally_totals *totals, tally_call *call)
{
    tally_totals unwanted;
    totals = totals != NULL ? totals : &unwanted;
    *totals = (tally_totals){0};

    struct call inner;
    tally_status status = store_enter(store, &inner, call);
    if (status == TALLY_OK) {
        status = store_require(read != NULL, "read", &inner);
    }
    if (status == TALLY_OK) {
        status = import_store(store, read, context, totals, &inner);
    }
    return store_leave(&inner, status, call);
}
