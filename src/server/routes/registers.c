/* The routes of one counter or checkpoint. */
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "server/routes/waits.h"
#include "json/writer.h"

static const struct json_field by_fields[] = {{"by", &json_signed}, {0}};
static const struct json_field value_fields[] = {{"value", &json_signed, .required = true}, {0}};
static const struct json_field position_fields[] = {{"position", &json_unsigned, .required = true},
                                                    {0}};

/* Reads a body that is an object with one number. */
static tally_status parse_body(struct exchange *exchange, const struct json_field *fields,
                               void *number)
{
    const struct json_rule body = {.kind = JSON_OBJECT, .noun = "an object", .fields = fields};
    return json_parse(exchange_body(exchange), &body, number, &exchange->own);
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
    int64_t delta = 1;
    int64_t value = 0;
    tally_status status =
        exchange_body(exchange).size == 0 ? TALLY_OK : parse_body(exchange, by_fields, &delta);
    if (status == TALLY_OK && exchange->headers[HEADER_IDEMPOTENCY_KEY] != NULL) {
        status = call_fail(&exchange->own, TALLY_INVALID,
                           "a counter takes no Idempotency-Key: a repeat would count again");
    }
    if (status == TALLY_OK) {
        status = tally_counter_next(exchange->server->store, exchange->name, delta, &value,
                                    &exchange->library);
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

void handle_counter_current(struct exchange *exchange)
{
    dispatch_quick_read(exchange, get_counter);
}

void handle_counter_next(struct exchange *exchange)
{
    dispatch_work(exchange, POOL_REGISTERS, add_to_counter);
}

void handle_counter_reset(struct exchange *exchange)
{
    dispatch_work(exchange, POOL_REGISTERS, set_counter);
}

void handle_checkpoint_get(struct exchange *exchange)
{
    dispatch_quick_read(exchange, get_checkpoint);
}

void handle_checkpoint_advance(struct exchange *exchange)
{
    dispatch_work(exchange, POOL_REGISTERS, raise_checkpoint);
}

void handle_checkpoint_reset(struct exchange *exchange)
{
    dispatch_work(exchange, POOL_REGISTERS, set_checkpoint);
}
