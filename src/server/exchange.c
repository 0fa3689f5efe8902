#include "server/exchange.h"

#include <stdlib.h>

#include "platform/sockets.h"
#include "server/budget.h"

struct exchange *exchange_open(struct server *server, struct MHD_Connection *connection,
                               struct client_connection *client)
{
    struct exchange *exchange = malloc(sizeof *exchange);
    if (exchange == NULL) {
        return NULL;
    }
    memset(exchange, 0, offsetof(struct exchange, own));
    exchange->server = server;
    exchange->connection = connection;
    exchange->client = client;
    exchange->socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    exchange->library = TALLY_CALL();
    call_init(&exchange->own, &host_system, server->timeout_us);
    exchange->started_us = server_now_us();
    server->exchanges++;
    return exchange;
}

enum denial exchange_check_access(struct exchange *exchange)
{
    struct access *access = &exchange->server->access;
    if (exchange->verdict.version == access->version) {
        return exchange->verdict.denial;
    }
    const struct credentials credentials = {
        .authorization = exchange->headers[HEADER_AUTHORIZATION],
        .host = exchange->headers[HEADER_HOST],
        .origin = exchange->headers[HEADER_ORIGIN],
        .fetch_site = exchange->headers[HEADER_FETCH_SITE],
    };
    struct verdict verdict = access_check(access, &credentials, route_permission(exchange->route));
    if (verdict.denial == DENIAL_TOKEN) { /* the log still names a token that has been revoked */
        memcpy(verdict.bearer.name, exchange->verdict.bearer.name, sizeof verdict.bearer.name);
    }
    exchange->verdict = verdict;
    return verdict.denial;
}

void exchange_release(struct exchange *exchange)
{
    if (exchange->release != NULL) {
        exchange->release(exchange);
        exchange->release = NULL;
    }
    exchange_drop_body(exchange);
    if (exchange->query_bytes > 0) {
        exchange->server->query_bytes -= exchange->query_bytes;
        exchange->query_bytes = 0;
    }
}

void exchange_close(struct exchange *exchange)
{
    struct server *server = exchange->server;
    exchange_release(exchange);
    if (exchange->is_surplus) {
        server->surplus_requests--;
    }
    if (exchange->has_large_reply) {
        server->large_replies--;
    }
    metrics_take_cost(&server->metrics, &exchange->library.cost);
    buffer_free(&exchange->reply.text);
    arena_free(&exchange->arena);
    free(exchange);
    server->exchanges--;
}

void *exchange_keep(struct exchange *exchange, size_t size, void (*release)(struct exchange *))
{
    exchange->state = arena_array(&exchange->arena, 1, size);
    exchange->release = exchange->state == NULL ? NULL : release;
    return exchange->state;
}

void exchange_drop_body(struct exchange *exchange)
{
    uploads_drop(&exchange->server->uploads, &exchange->upload);
}

/* A subscription keeps its query for as long as it likes, so it leaves room for those of reads;
 * and queries that only a body can carry leave room for those of a URL. */
static size_t limit_on_queries(const struct exchange *exchange, size_t size)
{
    size_t unit = (size_t)GREATER(QUERIES_BYTES, exchange->server->options.max_body_bytes);
    bool follows = exchange->route->kind == ROUTE_FOLLOW;
    if (size > SMALL_BODY_BYTES) {
        return follows ? unit : unit + unit / 2;
    }
    return follows ? 2 * unit - unit / 4 : 2 * unit;
}

tally_status exchange_admit_query(struct exchange *exchange)
{
    struct server *server = exchange->server;
    size_t size = exchange_query_size(exchange);
    if (size <= SMALL_QUERY_BYTES) {
        return TALLY_OK;
    }
    size_t held = server->query_bytes;
    do {
        if (held + size > limit_on_queries(exchange, size)) {
            return call_fail(&exchange->own, TALLY_BUSY,
                             "the server is running too many long queries at once");
        }
    } while (!atomic_compare_exchange_weak(&server->query_bytes, &held, held + size));
    exchange->query_bytes = size;
    uploads_uncount(&server->uploads, &exchange->upload);
    return TALLY_OK;
}

tally_status exchange_parse_query(struct exchange *exchange, struct query_draft *draft)
{
    return exchange->has_body
               ? json_parse(exchange_body(exchange), &json_query, draft, &exchange->own)
               : parameters_query(&exchange->parameters, draft, &exchange->own);
}

tally_status exchange_check_client(struct exchange *exchange)
{
    return sockets_peer_has_closed(exchange->socket)
               ? call_fail(&exchange->own, TALLY_BUSY,
                           "the client has closed its side of the connection")
               : TALLY_OK;
}
