#include "server/exchange.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "core/store.h"
#include "server/reply.h"

/* All bodies together may take this much, or as much as one may if that is more. */
#define MOST_BODY_BYTES (256 * MIB)

static bool is_abandoned(void *context)
{
    const struct server *server = context;
    return server->phase == PHASE_ABANDONING;
}

struct exchange *exchange_open(struct server *server, struct MHD_Connection *connection)
{
    struct exchange *exchange = malloc(sizeof *exchange);
    if (exchange == NULL) {
        return NULL;
    }
    memset(exchange, 0, offsetof(struct exchange, own));
    exchange->server = server;
    exchange->connection = connection;
    exchange->socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    exchange->library = TALLY_CALL(.cancelled = is_abandoned, .context = server);
    store_enter(server->store, &exchange->own, &exchange->library);
    exchange->started_us = call_now_us(&exchange->own);
    server->exchanges++;
    return exchange;
}

void exchange_close(struct exchange *exchange)
{
    struct server *server = exchange->server;
    if (exchange->release != NULL) {
        exchange->release(exchange);
    }
    metrics_take_cost(&server->metrics, &exchange->own.cost);
    metrics_take_cost(&server->metrics, &exchange->library.cost);
    exchange_drop_body(exchange);
    buffer_free(&exchange->reply.text);
    arena_free(&exchange->arena);
    free(exchange);
    server->exchanges--;
}

void *exchange_keep(struct exchange *exchange, size_t size, step_fn *release)
{
    exchange->state = arena_array(&exchange->arena, 1, size);
    if (exchange->state == NULL) {
        reply_failure(exchange, call_no_memory(&exchange->own));
    } else {
        exchange->release = release;
    }
    return exchange->state;
}

bool exchange_add_body(struct exchange *exchange, const void *bytes, size_t size)
{
    struct server *server = exchange->server;
    if (server->body_bytes + size > GREATER(MOST_BODY_BYTES, server->options.max_body_bytes)) {
        return false;
    }
    buffer_put(&exchange->body, bytes, size);
    server->body_bytes += exchange->body.failed ? 0 : size;
    return !exchange->body.failed;
}

void exchange_drop_body(struct exchange *exchange)
{
    if (exchange->body.size > 0) {
        exchange->server->body_bytes -= exchange->body.size;
    }
    buffer_free(&exchange->body);
}

/* The loops must not be stopped with a connection suspended. This counts first and then looks at
 * the phase, and the shutdown does the reverse, so one of them sees the other. */
void exchange_defer(struct exchange *exchange, enum lane_id lane, step_fn *step)
{
    struct server *server = exchange->server;
    server->suspended++;
    if (server->phase == PHASE_ABANDONING) {
        server->suspended--;
        reply_failure(exchange, TALLY_CANCELLED);
        return;
    }
    exchange->step = step;
    exchange->queued_us = call_now_us(&exchange->own);
    exchange->deferred = true;
    MHD_suspend_connection(exchange->connection);
    lane_add(&server->lanes[lane], &exchange->job);
}

void exchange_look(struct exchange *exchange, step_fn *step)
{
    if (exchange->server->store->engine->local) {
        step(exchange);
    } else {
        exchange_defer(exchange, LANE_READS, step);
    }
}

void exchange_resume(struct exchange *exchange)
{
    struct server *server = exchange->server;
    MHD_resume_connection(exchange->connection);
    server->suspended--;
}

/* A reply that has begun could only be broken off, so its next piece waits as long as it must. */
bool exchange_expire(struct exchange *exchange)
{
    const struct call *call = &exchange->own;
    if (exchange->reply.begun || call_now_us(call) - exchange->queued_us < call->timeout_us) {
        return false;
    }
    reply_refusal(exchange, REFUSAL_BUSY, "timed out after %" PRId64 " ms behind other requests",
                  call->timeout_us / MILLISECOND_US);
    exchange_resume(exchange);
    return true;
}

void exchange_run_step(struct job *job)
{
    struct exchange *exchange = exchange_of(job);
    if (!exchange_expire(exchange)) {
        exchange->step(exchange);
        exchange_resume(exchange);
    }
}

bool exchange_defers(struct exchange *exchange, step_fn *step)
{
    exchange->deferred = false;
    step(exchange);
    return exchange->deferred;
}

bool exchange_is_deserted(const struct exchange *exchange)
{
    return poll(&(struct pollfd){exchange->socket, POLLRDHUP, 0}, 1, 0) > 0;
}
