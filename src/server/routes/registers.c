/* The routes of one counter or checkpoint. */
#include <inttypes.h>

#include "base/hash.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "server/routes/waits.h"
#include "json/writer.h"

enum kind { COUNTER, CHECKPOINT };

struct increment {
    int64_t by;
    tally_counter_options options;
};

static tally_status take_min(void *target, const struct json_value *value, struct call *call)
{
    tally_counter_options *options = target;
    options->has_min = true;
    return json_signed.take(&options->min, value, call);
}

static tally_status take_max(void *target, const struct json_value *value, struct call *call)
{
    tally_counter_options *options = target;
    options->has_max = true;
    return json_signed.take(&options->max, value, call);
}

static const struct json_rule min_rule = {
    .kind = JSON_NUMBER, .noun = "a whole number", .take = take_min};
static const struct json_rule max_rule = {
    .kind = JSON_NUMBER, .noun = "a whole number", .take = take_max};

static const struct json_field increment_fields[] = {
    {"by", &json_signed, offsetof(struct increment, by)},
    {"min", &min_rule, offsetof(struct increment, options)},
    {"max", &max_rule, offsetof(struct increment, options)},
    {0},
};
static const struct json_field value_fields[] = {{"value", &json_signed, .required = true}, {0}};
static const struct json_field position_fields[] = {{"position", &json_unsigned, .required = true},
                                                    {0}};

struct terms {
    const char *owner;
    uint64_t lease_ms;
    struct arena *arena;
};

static tally_status take_owner(void *target, const struct json_value *value, struct call *call)
{
    struct terms *terms = target;
    terms->owner = arena_text(terms->arena, value->text, value->size);
    return terms->owner == NULL ? call_no_memory(call) : TALLY_OK;
}

static const struct json_rule owner_rule = {
    .kind = JSON_STRING, .noun = "a string", .take = take_owner};
static const struct json_field terms_fields[] = {
    {"owner", &owner_rule}, {"lease_ms", &json_unsigned, offsetof(struct terms, lease_ms)}, {0}};
static const struct json_field lease_fields[] = {
    {"token", &json_unsigned, offsetof(tally_lease, token), .required = true},
    {"position", &json_unsigned, offsetof(tally_lease, position)},
    {0},
};

static tally_status parse_body(struct exchange *exchange, const struct json_field *fields,
                               void *target)
{
    const struct json_rule body = {.kind = JSON_OBJECT, .noun = "an object", .fields = fields};
    return json_parse(exchange_body(exchange), &body, target, &exchange->own);
}

static enum work_result reply_counter(struct exchange *exchange, tally_status status, int64_t value)
{
    json_put_counter(&exchange->reply.text, exchange->name, value);
    reply_result(exchange, status);
    return WORK_DONE;
}

static enum work_result reply_checkpoint(struct exchange *exchange, tally_status status,
                                         uint64_t position)
{
    json_put_checkpoint(&exchange->reply.text, exchange->name, position, NULL);
    reply_result(exchange, status);
    return WORK_DONE;
}

static enum work_result get_counter(struct exchange *exchange)
{
    int64_t value = 0;
    tally_status status =
        tally_counter_current(exchange->server->store, exchange->name, &value, &exchange->library);
    return status != TALLY_OK ? dispatch_fail(exchange, status)
                              : reply_counter(exchange, status, value);
}

static enum work_result add_to_counter(struct exchange *exchange)
{
    struct increment increment = {
        .by = 1,
        .options = TALLY_COUNTER_OPTIONS(.key = exchange->headers[HEADER_IDEMPOTENCY_KEY])};
    int64_t value = 0;
    tally_status status = exchange_body(exchange).size == 0
                              ? TALLY_OK
                              : parse_body(exchange, increment_fields, &increment);
    if (status == TALLY_OK) {
        status = tally_counter_add(exchange->server->store, exchange->name, increment.by,
                                   &increment.options, &value, &exchange->library);
    }
    return reply_counter(exchange, status, value);
}

static enum work_result set_counter(struct exchange *exchange)
{
    int64_t value = 0;
    tally_status status = parse_body(exchange, value_fields, &value);
    if (status == TALLY_OK) {
        status =
            tally_counter_reset(exchange->server->store, exchange->name, value, &exchange->library);
    }
    return reply_counter(exchange, status, value);
}

static enum work_result delete_counter(struct exchange *exchange)
{
    tally_status status =
        tally_counter_delete(exchange->server->store, exchange->name, &exchange->library);
    return reply_counter(exchange, status, 0);
}

static enum work_result get_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = tally_checkpoint_get(exchange->server->store, exchange->name, &position,
                                               &exchange->library);
    return status != TALLY_OK ? dispatch_fail(exchange, status)
                              : reply_checkpoint(exchange, status, position);
}

static enum work_result raise_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = parse_body(exchange, position_fields, &position);
    if (status == TALLY_OK) {
        status = tally_checkpoint_advance(exchange->server->store, exchange->name, position,
                                          &position, &exchange->library);
        waits_note_change(exchange->server, exchange->name);
    }
    return reply_checkpoint(exchange, status, position);
}

static enum work_result set_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = parse_body(exchange, position_fields, &position);
    if (status == TALLY_OK) {
        status = tally_checkpoint_reset(exchange->server->store, exchange->name, position,
                                        &exchange->library);
        waits_note_change(exchange->server, exchange->name);
    }
    return reply_checkpoint(exchange, status, position);
}

static enum work_result delete_checkpoint(struct exchange *exchange)
{
    tally_status status =
        tally_checkpoint_delete(exchange->server->store, exchange->name, &exchange->library);
    return reply_checkpoint(exchange, status, 0);
}

static enum work_result skip_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = tally_checkpoint_skip(exchange->server->store, exchange->name, &position,
                                                &exchange->library);
    waits_note_change(exchange->server, exchange->name);
    return reply_checkpoint(exchange, status, position);
}

static enum work_result reply_lease(struct exchange *exchange, tally_status status,
                                    tally_lease lease)
{
    struct buffer *text = &exchange->reply.text;
    buffer_put_text(text, "{\"name\":");
    json_put_string(text, exchange->name);
    buffer_printf(text, ",\"position\":%" PRIu64 ",\"token\":%" PRIu64 "}", lease.position,
                  lease.token);
    reply_result(exchange, status);
    return WORK_DONE;
}

static enum work_result acquire_lease(struct exchange *exchange)
{
    struct terms terms = {.owner = "a client of tally serve", .arena = &exchange->arena};
    tally_lease lease = {0};
    tally_status status =
        exchange_body(exchange).size == 0 ? TALLY_OK : parse_body(exchange, terms_fields, &terms);
    if (status == TALLY_OK) {
        status = tally_lease_acquire(exchange->server->store, exchange->name, terms.owner,
                                     terms.lease_ms, &lease, &exchange->library);
    }
    return reply_lease(exchange, status, lease);
}

static enum work_result report_on_lease(struct exchange *exchange, bool releases)
{
    tally_lease lease = {0};
    tally_status status = parse_body(exchange, lease_fields, &lease);
    if (status == TALLY_OK) {
        status = (releases ? tally_lease_release : tally_lease_renew)(
            exchange->server->store, exchange->name, &lease, &exchange->library);
        waits_note_change(exchange->server, exchange->name);
    }
    return reply_lease(exchange, status, lease);
}

static enum work_result renew_lease(struct exchange *exchange)
{
    return report_on_lease(exchange, false);
}

static enum work_result release_lease(struct exchange *exchange)
{
    return report_on_lease(exchange, true);
}

/* The key keeps a register that is locked from taking every thread. It still gets many, since the
 * library merges only the increments that are waiting in it. */
static void dispatch_change(struct exchange *exchange, enum kind kind, work_fn *change)
{
    exchange->dispatch.job.key = hash64(slice_of_text(exchange->name), kind) | 1;
    dispatch_work(exchange, POOL_REGISTERS, change);
}

void handle_counter_current(struct exchange *exchange)
{
    dispatch_quick_read(exchange, get_counter);
}

void handle_counter_next(struct exchange *exchange)
{
    dispatch_change(exchange, COUNTER, add_to_counter);
}

void handle_counter_reset(struct exchange *exchange)
{
    dispatch_change(exchange, COUNTER, set_counter);
}

void handle_counter_delete(struct exchange *exchange)
{
    dispatch_change(exchange, COUNTER, delete_counter);
}

void handle_checkpoint_get(struct exchange *exchange)
{
    dispatch_quick_read(exchange, get_checkpoint);
}

void handle_checkpoint_advance(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, raise_checkpoint);
}

void handle_checkpoint_reset(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, set_checkpoint);
}

void handle_checkpoint_delete(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, delete_checkpoint);
}

void handle_checkpoint_skip(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, skip_checkpoint);
}

void handle_checkpoint_acquire(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, acquire_lease);
}

void handle_checkpoint_renew(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, renew_lease);
}

void handle_checkpoint_release(struct exchange *exchange)
{
    dispatch_change(exchange, CHECKPOINT, release_lease);
}
