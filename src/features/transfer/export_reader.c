/* The grammar of an export (see export_writer.h). For a whole one the store is fenced after the
 * first line, and the fence is lifted only once the checksum has matched and the input has ended. A
 * continuation is set aside until then, unless it has everything and the store is empty. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/timestamp.h"
#include "features/erasure/erasure.h"
#include "features/transfer/continuation.h"
#include "features/transfer/feed.h"
#include "features/transfer/import.h"
#include "format/event.h"
#include "json/drafts.h"

/* The parts of an export, in their order. */
enum part { NOTHING, HEADER, CHECKPOINTS, EVENTS, KEYS, COUNTERS, TOTALS, CHECKSUM };

/* Bits of a line's `present`, which follow line_fields. */
enum { HAS_VERSION = 1, CONTINUATION_FIELDS = 1 | 2 | 4 | 8 };

struct import {
    struct feed feed;
    struct export_writer export_writer;
    struct export_header header;
    struct loader loader;
    struct continuation continuation;
    enum part part;
    uint64_t registers_digest;
    bool set_aside;
    bool has_erasure;
    bool refused; /* by a store that is not empty */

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
};

static tally_status enter(struct import *import, enum part part, const struct json_value *value,
                          struct call *call)
{
    bool repeats = part == CHECKPOINTS || part == EVENTS || part == KEYS || part == COUNTERS;
    if (part == HEADER && import->part == CHECKSUM) {
        return call_fail(call, TALLY_INVALID, "a second export starts here; import one at a time");
    }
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
    tally_status status = feed_take_time(&import->event.view.event.time_us, value, call);
    if (import->odd_time_line == 0 && value->size != TIMESTAMP_BYTES - 1) {
        snprintf(import->odd_time, sizeof import->odd_time, "%s", value->text);
        import->odd_time_line = import->line;
    }
    return status;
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

static tally_status take_anchor(void *target, const struct json_value *value, struct call *call)
{
    struct anchor *anchor = target;
    struct buffer bytes = {0};
    bool sound = base64_decode(&bytes, slice_of_text(value->text)) &&
                 bytes.size <= sizeof anchor->bytes && bytes.size % ANCHOR_EVENT_BYTES == 0;
    tally_status status = bytes.failed ? call_no_memory(call)
                          : sound      ? TALLY_OK
                                       : call_fail(call, TALLY_INVALID, "the anchor is malformed");
    if (status == TALLY_OK && bytes.size > 0) {
        memcpy(anchor->bytes, bytes.bytes, bytes.size);
        anchor->size = bytes.size;
    }
    buffer_free(&bytes);
    return status;
}

/* ---- Lines ---- */

static tally_status take_version(void *target, const struct json_value *value, struct call *call)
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
    import->header.version = version;
    return status;
}

static tally_status take_header(struct import *import, uint32_t present, struct call *call)
{
    struct export_header *header = &import->header;
    header->continues = present != HAS_VERSION;
    if (header->continues && (present != CONTINUATION_FIELDS || header->version == 1)) {
        return call_fail(
            call, TALLY_INVALID,
            "a continuation starts with version 2, \"after\", \"time\" and \"anchor\"");
    }
    tally_status status = header->after == 0 ? loader_begin(&import->loader, call) : TALLY_INVALID;
    import->refused = status == TALLY_INVALID && !header->continues;
    import->set_aside = status == TALLY_INVALID && header->continues;
    if (import->set_aside) {
        status = feed_take_head(&import->feed, header->after, call);
    }
    return status == TALLY_OK ? export_writer_begin(&import->export_writer, header, call) : status;
}

static void open_line(void *target, struct json_place place)
{
    struct import *import = target;
    event_draft_clear(&import->event);
    import->event.view.flags = 0;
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
    import->has_erasure |= (import->event.view.flags & RECORD_ERASURE) != 0;
    struct record record;
    tally_status status = enter(import, EVENTS, value, call);
    if (status == TALLY_OK) {
        status =
            feed_take_event(&import->feed, &import->event.view, key, request_digest, &record, call);
    }
    if (status == TALLY_OK) {
        status =
            import->set_aside
                ? continuation_add_record(&import->continuation, &record, event->position, call)
                : loader_add_record(&import->loader, &record, event->position, call);
    }
    return status == TALLY_OK
               ? export_writer_add_event(&import->export_writer, &record, event->position, call)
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
        status = feed_take_name(&import->feed, kind, name, call);
    }
    if (status == TALLY_OK) {
        import->registers_digest += receipt_hash_of(kind, &reg);
        status = import->set_aside
                     ? continuation_add_register(&import->continuation, kind, &reg, call)
                     : loader_add_register(&import->loader, kind, &reg, call);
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
    if (import->header.version == 1) {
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
    if (value->present & HAS_VERSION) {
        return take_header(target, value->present, call);
    }
    if (__builtin_popcount(value->present) != 1 || (value->present & CONTINUATION_FIELDS) != 0) {
        return call_fail(call, TALLY_INVALID, "a line of an export has exactly one field");
    }
    return TALLY_OK;
}

#define AT(member) offsetof(struct import, member)

static const struct json_rule name_rule = {JSON_STRING, "a string", .take = take_name};
static const struct json_rule time_rule = {JSON_STRING, "a string", .take = take_time};
static const struct json_rule anchor_rule = {JSON_STRING, "a string", .take = take_anchor};
static const struct json_rule digest_rule = {JSON_STRING, "a string", .take = take_digest};

static const struct json_field event_fields[] = {
    {"position", &json_unsigned, AT(event.view.event.position), true},
    {"time", &time_rule, 0, true},
    JSON_EVENT_FIELDS(AT(event), true),
    {"erased", &feed_erased, AT(event.view.flags)},
    {"erasure", &feed_erasure, AT(event.view.flags)},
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

static const struct json_rule version_rule = {JSON_NUMBER, "a version number",
                                              .take = take_version};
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
    {"tally_export", &version_rule},
    {"after", &json_unsigned, AT(header.after)},
    {"time", &feed_time, AT(header.time_us)},
    {"anchor", &anchor_rule, AT(header.anchor)},
    {"checkpoint", &checkpoint},
    {"event", &event},
    {"counter_key", &counter_key},
    {"counter", &counter},
    {"totals", &totals_rule},
    {"sha256", &checksum},
    {0},
};
static const struct json_rule line = {JSON_OBJECT, "a line of an export", line_fields, open_line,
                                      take_line};

/* ---- The whole ---- */

static tally_status read_all(struct import *import, struct call *call)
{
    tally_status status = feed_parse(&import->feed, call);
    if (import->refused) {
        return engine_refuse_not_empty(call); /* the line is not to blame */
    }
    if (status == TALLY_INVALID && import->part == NOTHING && import->feed.malformed) {
        return call_fail(
            call, status,
            "not an export of Tally: %s; expected uncompressed JSON Lines that start "
            "with {\"tally_export\":%d}. For a list of events, use `tally import --events`",
            call->message, EXPORT_WRITER_VERSION);
    }
    if (status == TALLY_OK && import->part != CHECKSUM) {
        return call_fail(call, TALLY_INVALID, "the export is cut short: %s",
                         import->part == NOTHING ? "it is empty" : "it ends before its checksum");
    }
    return status == TALLY_OK ? feed_take_head(&import->feed, import->stated.head, call) : status;
}

static tally_status commit(struct import *import, struct call *call)
{
    struct receipt receipt = {.after = import->header.after,
                              .head = import->stated.head,
                              .time_us = import->header.time_us,
                              .imported_us = call->host->wall_us(call->host),
                              .digest = import->registers_digest};
    if (!import->set_aside) {
        return loader_commit(&import->loader, &receipt, call);
    }
    bool repeated = false;
    tally_status status = continuation_apply(&import->continuation, &receipt, &repeated, call);
    if (repeated) {
        *import->export_writer.totals = (tally_totals){.head = receipt.head};
    }
    return status;
}

tally_status import_export(tally_store *store, tally_read_fn read, void *context,
                           tally_totals *totals, struct call *call)
{
    struct import *import = calloc(1, sizeof *import);
    if (import == NULL) {
        return call_no_memory(call);
    }
    import->feed.read = read;
    import->feed.context = context;
    import->export_writer.totals = totals;
    import->loader.engine = store->engine;
    import->continuation.header = &import->header;
    import->continuation.loader = &import->loader;
    json_parser_init(&import->feed.parser, &line, import);

    tally_status status = read_all(import, call);
    if (status == TALLY_OK) {
        status = commit(import, call);
    }
    loader_close(&import->loader, call);

    /* A continuation also finishes the erasures of an earlier one that was interrupted here. */
    if (status == TALLY_OK && (import->has_erasure || import->set_aside) &&
        erasure_finish(store, call) != TALLY_OK) {
        status = call_wrap(call, TALLY_OUTCOME_UNKNOWN,
                           "all is imported, but its erasures are unfinished; run `tally recover`");
    }

    continuation_free(&import->continuation);
    feed_free(&import->feed);
    export_writer_free(&import->export_writer);
    event_draft_free(&import->event);
    buffer_free(&import->request_digest);
    free(import);
    return status;
}
