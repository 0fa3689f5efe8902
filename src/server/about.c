/* /health and /v1/openapi.json, which need no token. */
#include "server/reply.h"

#define HEALTH_TIMEOUT_MS 5000

/* A good answer is kept this long, so that nobody without a token can run up the store's bill. */
#define HEALTH_KEPT_US SECOND_US

static const uint8_t openapi[] = {
#include "openapi.inc"
};

void handle_openapi(struct exchange *exchange)
{
    buffer_put(&exchange->reply.text, openapi, sizeof openapi);
    reply_ok(exchange, TYPE_JSON);
}

static void reply_healthy(struct exchange *exchange)
{
    buffer_put_text(&exchange->reply.text, "{\"status\":\"ok\"}");
    reply_ok(exchange, TYPE_JSON);
}

static void probe_store(struct exchange *exchange)
{
    struct server *server = exchange->server;
    uint64_t head = 0;
    exchange->library.timeout_ms = HEALTH_TIMEOUT_MS;
    if (tally_head(server->store, &head, &exchange->library) != TALLY_OK) {
        server->options.log("%s: %s", exchange->route->path, exchange->library.message);
        reply_refusal(exchange, REFUSAL_BUSY,
                      "the store cannot be read; the server's log says why");
        return;
    }
    server->healthy_until_us = call_now_us(&exchange->own) + HEALTH_KEPT_US;
    reply_healthy(exchange);
}

void handle_health(struct exchange *exchange)
{
    if (exchange->started_us < exchange->server->healthy_until_us) {
        reply_healthy(exchange);
    } else {
        exchange_look(exchange, probe_store);
    }
}
