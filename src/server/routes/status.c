/* What the server says about itself: /v1/status, /health and /v1/openapi.json. */
#include <inttypes.h>

#include "internal/internal.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "json/writer.h"

#define HEALTH_TIMEOUT_MS 5000

/* A remote store's answer is kept this long, so that nobody without a token can run up its bill. */
#define HEALTH_KEPT_US SECOND_US

static const uint8_t openapi[] = {
#include "openapi.inc"
};

void handle_openapi(struct exchange *exchange)
{
    buffer_put(&exchange->reply.text, openapi, sizeof openapi);
    reply_ok(exchange, TYPE_JSON);
}

static void put_access(struct buffer *out, const struct exchange *exchange)
{
    const struct bearer *bearer = &exchange->verdict.bearer;
    unsigned permissions = PERMISSION_READ | PERMISSION_CONSUME | PERMISSION_WRITE;
    if (exchange->server->access.has_tokens) {
        permissions = bearer->permissions;
        buffer_put_text(out, ",\"token\":");
        json_put_string(out, bearer->name);
    }
    buffer_put_text(out, ",\"permissions\":[\"read\"");
    for (unsigned one = PERMISSION_CONSUME; one <= PERMISSION_ERASE; one *= 2) {
        if ((permissions & one) != 0) {
            buffer_printf(out, ",\"%s\"", permission_name(one));
        }
    }
    buffer_put_byte(out, ']');
}

static enum work_result get_status(struct exchange *exchange)
{
    struct store_status store;
    tally_status status = internal_status(exchange->server->store, &store, &exchange->library);
    if (status != TALLY_OK) {
        return dispatch_fail(exchange, status);
    }
    tally_cost cost = metrics_cost(&exchange->server->metrics);
    struct buffer *out = &exchange->reply.text;
    buffer_printf(out,
                  "{\"version\":\"%s\",\"engine\":\"%s\",\"head\":%" PRIu64
                  ",\"last_position\":%" PRIu64 ",\"unfinished_appends\":%" PRIu64
                  ",\"spent\":{\"requests\":%" PRIu64
                  ",\"read_units\":%.15g,\"write_units\":%.15g}",
                  tally_version(), store.engine, store.head, store.last_position,
                  store.unfinished_appends, cost.requests, cost.read_units, cost.write_units);
    put_access(out, exchange);
    buffer_put_byte(out, '}');
    reply_ok(exchange, TYPE_JSON);
    return WORK_DONE;
}

void handle_status(struct exchange *exchange)
{
    dispatch_quick_read(exchange, get_status);
}

static bool can_read(struct exchange *exchange, uint64_t timeout_ms)
{
    uint64_t head = 0;
    exchange->library.timeout_ms = timeout_ms;
    return tally_head(exchange->server->store, &head, &exchange->library) == TALLY_OK;
}

static void reply_health(struct exchange *exchange, bool healthy)
{
    if (healthy) {
        buffer_put_text(&exchange->reply.text, "{\"status\":\"ok\"}");
        reply_ok(exchange, TYPE_JSON);
    } else {
        reply_refusal(exchange, REFUSAL_BUSY,
                      "the store cannot be read; the server's log says why");
    }
}

/* The requests that have queued behind a probe share its answer, so none waits for two. */
static enum work_result probe(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct health *health = &server->health;
    int64_t kept_us = server->store_is_local ? 0 : HEALTH_KEPT_US;
    bool healthy = exchange->started_us < health->good_until_us;
    if (!healthy && exchange->started_us >= health->failed_until_us) {
        healthy = can_read(exchange, HEALTH_TIMEOUT_MS);
        if (healthy) {
            health->good_until_us = server_now_us() + kept_us;
        } else {
            health->failed_until_us = server_now_us() + kept_us;
            server->options.log("%s: %s", exchange->route->path, exchange->library.message);
        }
    }
    reply_health(exchange, healthy);
    return WORK_DONE;
}

void handle_health(struct exchange *exchange)
{
    const struct server *server = exchange->server;
    if (server->store_is_local ? can_read(exchange, 1)
                               : exchange->started_us < server->health.good_until_us) {
        reply_health(exchange, true);
    } else {
        dispatch_work(exchange, POOL_HEALTH, probe);
    }
}
