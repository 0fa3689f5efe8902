/* /v1/counters and /v1/checkpoints */
#include "core/store.h"
#include "server/reply.h"
#include "json/writer.h"

/* ---- One counter or checkpoint ---- */

static const struct json_field by_fields[] = {{"by", &json_signed}, {0}};
static const struct json_field value_fields[] = {{"value", &json_signed, .required = true}, {0}};
static const struct json_field position_fields[] = {{"position", &json_unsigned, .required = true},
                                                    {0}};

/* Reads a body that is an object with one number. */
static tally_status parse_body(struct exchange *exchange, const struct json_field *fields,
                               void *number)
{
    const struct json_rule body = {JSON_OBJECT, "an object", fields};
    return json_parse(buffer_slice(&exchange->body), &body, number, &exchange->own);
}

static void reply_counter(struct exchange *exchange, tally_status status, int64_t value)
{
    json_put_counter(&exchange->reply.text, exchange->name, value);
    reply_result(exchange, status);
}

static void reply_checkpoint(struct exchange *exchange, tally_status status, uint64_t position)
{
    json_put_checkpoint(&exchange->reply.text, exchange->name, position, NULL);
    reply_result(exchange, status);
}

static void get_counter(struct exchange *exchange)
{
    int64_t value = 0;
    tally_status status =
        tally_counter_current(exchange->server->store, exchange->name, &value, &exchange->library);
    reply_counter(exchange, status, value);
}

static void add_to_counter(struct exchange *exchange)
{
    int64_t delta = 1;
    int64_t value = 0;
    tally_status status =
        exchange->body.size == 0 ? TALLY_OK : parse_body(exchange, by_fields, &delta);
    if (status == TALLY_OK && exchange->headers[HEADER_IDEMPOTENCY_KEY] != NULL) {
        status = call_fail(&exchange->own, TALLY_INVALID,
                           "a counter takes no Idempotency-Key: a repeat would count again");
    }
    if (status == TALLY_OK) {
        status = tally_counter_next(exchange->server->store, exchange->name, delta, &value,
                                    &exchange->library);
    }
    reply_counter(exchange, status, value);
}

static void set_counter(struct exchange *exchange)
{
    int64_t value = 0;
    tally_status status = parse_body(exchange, value_fields, &value);
    if (status == TALLY_OK) {
        status =
            tally_counter_reset(exchange->server->store, exchange->name, value, &exchange->library);
    }
    reply_counter(exchange, status, value);
}

static void get_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = tally_checkpoint_get(exchange->server->store, exchange->name, &position,
                                               &exchange->library);
    reply_checkpoint(exchange, status, position);
}

static void raise_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = parse_body(exchange, position_fields, &position);
    if (status == TALLY_OK) {
        status = tally_checkpoint_advance(exchange->server->store, exchange->name, position,
                                          &position, &exchange->library);
    }
    reply_checkpoint(exchange, status, position);
}

static void set_checkpoint(struct exchange *exchange)
{
    uint64_t position = 0;
    tally_status status = parse_body(exchange, position_fields, &position);
    if (status == TALLY_OK) {
        status = tally_checkpoint_reset(exchange->server->store, exchange->name, position,
                                        &exchange->library);
    }
    reply_checkpoint(exchange, status, position);
}

static bool is_pointless(void *context)
{
    const struct exchange *exchange = context;
    return exchange->server->phase != PHASE_SERVING || exchange_is_deserted(exchange);
}

/* The time that the request spent in the lane's queue counts as waited. */
static void await_checkpoint(struct exchange *exchange)
{
    const struct parameter_values *given = exchange->parameters.of;
    uint64_t timeout_ms = (uint64_t)(exchange->own.timeout_us / MILLISECOND_US);
    if (given[PARAMETER_TIMEOUT_MS].count > 0) {
        timeout_ms = LESSER(timeout_ms, given[PARAMETER_TIMEOUT_MS].number);
    }
    uint64_t queued_ms =
        (uint64_t)((call_now_us(&exchange->own) - exchange->started_us) / MILLISECOND_US);
    exchange->library.timeout_ms = timeout_ms > queued_ms ? timeout_ms - queued_ms : 1;
    exchange->library.cancelled = is_pointless;
    exchange->library.context = exchange;
    tally_status status =
        tally_checkpoint_wait(exchange->server->store, exchange->name,
                              given[PARAMETER_POSITION].number, &exchange->library);
    if (status == TALLY_CANCELLED && exchange->server->phase == PHASE_SERVING) {
        reply_refusal(exchange, REFUSAL_BUSY, "the client has closed its side of the connection");
    } else if (status != TALLY_OK) {
        reply_failure(exchange, status);
    } else {
        exchange->library.timeout_ms = 0;
        get_checkpoint(exchange);
    }
}

void handle_counter_current(struct exchange *exchange)
{
    exchange_look(exchange, get_counter);
}

void handle_counter_next(struct exchange *exchange)
{
    exchange_defer(exchange, LANE_WRITES, add_to_counter);
}

void handle_counter_reset(struct exchange *exchange)
{
    exchange_defer(exchange, LANE_WRITES, set_counter);
}

void handle_checkpoint_get(struct exchange *exchange)
{
    exchange_look(exchange, get_checkpoint);
}

void handle_checkpoint_advance(struct exchange *exchange)
{
    exchange_defer(exchange, LANE_WRITES, raise_checkpoint);
}

void handle_checkpoint_reset(struct exchange *exchange)
{
    exchange_defer(exchange, LANE_WRITES, set_checkpoint);
}

void handle_checkpoint_wait(struct exchange *exchange)
{
    if (exchange->parameters.of[PARAMETER_POSITION].count == 0) {
        reply_failure(exchange, call_fail(&exchange->own, TALLY_INVALID,
                                          "the parameter \"position\" is missing"));
    } else {
        exchange_defer(exchange, LANE_WAITS, await_checkpoint);
    }
}

/* ---- Listings, which pause between the engine's pages and so cannot use the public callback ----
 */

struct listing {
    enum cell_kind kind;
    uint64_t head;
    char last_name[TALLY_MAX_NAME_BYTES + 1];
};

static step_fn defer_piece;

static void put_cell(struct buffer *text, struct listing *listing, const struct cell *cell)
{
    buffer_put_text(text, listing->last_name[0] == '\0' ? "" : ",");
    if (listing->kind == CELL_COUNTER) {
        json_put_counter(text, cell->name, cell->value);
    } else {
        json_put_checkpoint(text, cell->name, (uint64_t)cell->value, &listing->head);
    }
    memcpy(listing->last_name, cell->name, strlen(cell->name) + 1);
}

static void put_piece(struct exchange *exchange)
{
    struct listing *listing = exchange->state;
    struct engine *engine = exchange->server->store->engine;
    struct reply *reply = &exchange->reply;
    reply->more = defer_piece;
    while (reply->more != NULL && reply->text.size < REPLY_PIECE_BYTES && !reply->text.failed) {
        struct cell_page page = {0};
        tally_status status = engine->ops->cell_list(engine, listing->kind, listing->last_name,
                                                     &page, &exchange->own);
        for (size_t i = 0; status == TALLY_OK && i < page.count; i++) {
            put_cell(&reply->text, listing, &page.cells[i]);
        }
        if (status != TALLY_OK) {
            reply_failure(exchange, status);
        } else if (page.count == 0) {
            buffer_put_text(&reply->text, "]}");
            reply->more = NULL;
        }
        arena_free(&page.names);
    }
}

static void defer_piece(struct exchange *exchange)
{
    exchange_defer(exchange, LANE_READS, put_piece);
}

static void put_first_piece(struct exchange *exchange)
{
    struct listing *listing = exchange->state;
    bool counters = listing->kind == CELL_COUNTER;
    tally_status status =
        counters ? TALLY_OK
                 : tally_head(exchange->server->store, &listing->head, &exchange->library);
    reply_result(exchange, status);
    if (status == TALLY_OK) {
        buffer_put_text(&exchange->reply.text, counters ? "{\"counters\":[" : "{\"checkpoints\":[");
        put_piece(exchange);
    }
}

static void start_listing(struct exchange *exchange, enum cell_kind kind)
{
    struct listing *listing = exchange_keep(exchange, sizeof *listing, NULL);
    if (listing != NULL) {
        listing->kind = kind;
        exchange_defer(exchange, LANE_READS, put_first_piece);
    }
}

void handle_counter_list(struct exchange *exchange)
{
    start_listing(exchange, CELL_COUNTER);
}

void handle_checkpoint_list(struct exchange *exchange)
{
    start_listing(exchange, CELL_CHECKPOINT);
}
