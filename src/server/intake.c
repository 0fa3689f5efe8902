#include "server/intake.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "platform/sockets.h"
#include "server/budget.h"
#include "server/linger.h"
#include "server/reply.h"
#include "server/response.h"
#include "server/routes/routes.h"

/* No reply can be sent in the middle of a body. One that proves too large is dropped for this long
 * in the hope of its end, and then its connection is closed. */
#define MOST_DROPPED_BYTES (64 * MIB)

/* How long a connection keeps its slot against a client that needs one: between two requests, and
 * in a body for each so many bytes. Before its first request's headers are in, it has no claim. */
#define KEEP_ALIVE_US SECOND_US
#define STALLED_UPLOAD_US (5 * SECOND_US)
#define UPLOAD_PROGRESS_BYTES (4 * KIB)

/* ---- Headers ---- */

#define NAMED(text)                                                                                \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

static const struct slice header_names[HEADER_COUNT] = {
    [HEADER_HOST] = NAMED("Host"),
    [HEADER_CONTENT_TYPE] = NAMED("Content-Type"),
    [HEADER_CONTENT_LENGTH] = NAMED("Content-Length"),
    [HEADER_TRANSFER_ENCODING] = NAMED("Transfer-Encoding"),
    [HEADER_ACCEPT] = NAMED("Accept"),
    [HEADER_AUTHORIZATION] = NAMED("Authorization"),
    [HEADER_IDEMPOTENCY_KEY] = NAMED("Idempotency-Key"),
    [HEADER_LAST_EVENT_ID] = NAMED("Last-Event-ID"),
    [HEADER_ORIGIN] = NAMED("Origin"),
    [HEADER_FETCH_SITE] = NAMED("Sec-Fetch-Site"),
};

static tally_status keep_header(struct exchange *exchange, enum header header, const char *value,
                                size_t size)
{
    if (exchange->headers[header] != NULL && header != HEADER_ACCEPT) {
        return call_fail(&exchange->own, TALLY_INVALID, "the header %s is repeated",
                         (const char *)header_names[header].bytes);
    }
    while (size > 0 && (value[size - 1] == ' ' || value[size - 1] == '\t')) {
        size--;
    }
    exchange->headers[header] =
        value[size] == '\0' ? value : arena_text(&exchange->arena, value, size);
    return exchange->headers[header] == NULL ? call_no_memory(&exchange->own) : TALLY_OK;
}

static enum MHD_Result note_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_size, const char *value, size_t size)
{
    struct exchange *exchange = context;
    tally_status status = TALLY_OK;
    if (strpbrk(name, " \t") != NULL) { /* or "Idempotency-Key : k" would pass for another */
        status = call_fail(&exchange->own, TALLY_INVALID, "the name of a header has a blank");
    }
    for (enum header header = 0; header < HEADER_COUNT; header++) {
        if (name_size == header_names[header].size &&
            strcasecmp(name, (const char *)header_names[header].bytes) == 0) {
            status = keep_header(exchange, header, value, size);
        }
    }
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
    }
    return status == TALLY_OK ? MHD_YES : MHD_NO;
}

static uint64_t stated_length(const struct exchange *exchange)
{
    const char *text = exchange->headers[HEADER_CONTENT_LENGTH];
    uint64_t length = 0;
    return text == NULL || text_to_u64(text, &length) ? length : UINT64_MAX;
}

/* ---- Checking a request before its body. Each check that gives false has set the reply. ---- */

/* Whether it is served without a slot, as its connection's last request. Those that would hold
 * slots for good, subscriptions and waits, are thus the only ones that they keep out. */
static bool may_exceed_limit(const struct exchange *exchange)
{
    const struct server *server = exchange->server;
    if (exchange->route == NULL || stated_length(exchange) > SMALL_APPEND_BYTES ||
        exchange->headers[HEADER_TRANSFER_ENCODING] != NULL) {
        return false;
    }
    size_t followers = server->subscribers.count + server->waits.count;
    return exchange->route->kind == ROUTE_READ ? 2 * followers > server->options.max_connections
                                               : exchange->route->kind != ROUTE_FOLLOW;
}

static bool admit_surplus(struct exchange *exchange)
{
    if (exchange->route->kind == ROUTE_HEALTH) {
        return true;
    }
    exchange->is_surplus = true;
    return exchange->server->surplus_requests++ < SURPLUS_REQUESTS;
}

static bool check_room(struct exchange *exchange)
{
    struct server *server = exchange->server;
    if (server->phase != PHASE_SERVING) {
        reply_failure(exchange, TALLY_CANCELLED);
    } else if (!connections_claim_slot(&server->connections, exchange->client)) {
        exchange->reply.is_last = true;
        if (!may_exceed_limit(exchange) || !admit_surplus(exchange)) {
            reply_refusal(exchange, REFUSAL_BUSY,
                          "the server has its limit of %" PRIu64 " connections",
                          server->options.max_connections);
        }
    }
    return exchange->reply.status == 0;
}

static bool check_access(struct exchange *exchange)
{
    switch (exchange_check_access(exchange)) {
    case DENIAL_NONE:
        return true;
    case DENIAL_TOKEN:
        reply_header(exchange, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
        reply_refusal(exchange, REFUSAL_UNAUTHORIZED,
                      "send a valid token, as Authorization: Bearer TOKEN");
        break;
    case DENIAL_PERMISSION:
        reply_refusal(exchange, REFUSAL_FORBIDDEN, "this needs a token that may %s",
                      permission_name(route_permission(exchange->route)));
        break;
    case DENIAL_HOST:
        reply_refusal(exchange, REFUSAL_FORBIDDEN,
                      "a server without a token answers only if Host is "
                      "localhost, 127.0.0.1 or [::1]");
        break;
    case DENIAL_SITE:
        reply_refusal(exchange, REFUSAL_FORBIDDEN,
                      "a server without a token does not answer other sites' pages");
        break;
    }
    return false;
}

/* A web page can send a form or plain text anywhere, but these only where it has been allowed. */
static bool check_type(struct exchange *exchange)
{
    static const char *const types[] = {TYPE_JSON, TYPE_JSON_LINES, "application/jsonl"};
    const char *given = exchange->headers[HEADER_CONTENT_TYPE];
    size_t size = given == NULL ? 0 : strcspn(given, "; \t");
    for (size_t i = 0; size > 0 && i < COUNT_OF(types); i++) {
        if (size == strlen(types[i]) && strncasecmp(given, types[i], size) == 0) {
            return true;
        }
    }
    reply_refusal(exchange, REFUSAL_MEDIA_TYPE, "send the header Content-Type: " TYPE_JSON);
    return false;
}

static bool check_size(struct exchange *exchange, uint64_t size)
{
    uint64_t most = exchange->server->options.max_body_bytes;
    if (size > most) {
        reply_refusal(exchange, REFUSAL_TOO_LARGE,
                      "the body exceeds the server's limit of %" PRIu64 " bytes", most);
    }
    return size <= most;
}

static bool promises_body(const struct exchange *exchange)
{
    return stated_length(exchange) > 0 || exchange->headers[HEADER_TRANSFER_ENCODING] != NULL;
}

static tally_status check_framing(struct exchange *exchange)
{
    const char *coding = exchange->headers[HEADER_TRANSFER_ENCODING];
    if (!exchange->has_body && promises_body(exchange)) {
        return call_fail(&exchange->own, TALLY_INVALID, "only POST and PUT take a body");
    }
    /* A proxy in front might see the body end elsewhere. */
    if (coding != NULL &&
        (strcasecmp(coding, "chunked") != 0 || exchange->headers[HEADER_CONTENT_LENGTH] != NULL)) {
        return call_fail(&exchange->own, TALLY_INVALID,
                         "send either Content-Length or Transfer-Encoding: chunked");
    }
    return TALLY_OK;
}

static void check_request(struct exchange *exchange, const char *method, const char *path)
{
    exchange->is_head = strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
    exchange->route = route_find(exchange->is_head ? MHD_HTTP_METHOD_GET : method, path);
    const struct route *route = exchange->route;
    MHD_get_connection_values_n(exchange->connection, MHD_HEADER_KIND, note_header, exchange);
    if (exchange->reply.status != 0 || !check_access(exchange) || !check_room(exchange)) {
        return;
    }
    if (route == NULL) {
        route_refuse(exchange, path);
        return;
    }
    exchange->has_body = strcmp(route->method, MHD_HTTP_METHOD_POST) == 0 ||
                         strcmp(route->method, MHD_HTTP_METHOD_PUT) == 0;
    if (exchange->has_body &&
        !(check_type(exchange) && check_size(exchange, stated_length(exchange)))) {
        return;
    }
    struct slice name = route_name(route, path);
    tally_status status = parameters_take(&exchange->parameters, exchange->connection,
                                          route->parameters, &exchange->arena, &exchange->own);
    if (status == TALLY_OK && name.size > 0) {
        status =
            parameters_unescape("name", name, &exchange->name, &exchange->arena, &exchange->own);
    }
    if (status == TALLY_OK) {
        status = check_framing(exchange);
    }
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
    }
}

/* ---- The callbacks ---- */

/* A reply at this point closes the connection, so it is sent only to spare a body. */
static enum MHD_Result take_headers(struct exchange *exchange, const char *method, const char *path)
{
    if (!connection_protect(exchange->client, exchange->started_us + STALLED_UPLOAD_US)) {
        return MHD_NO;
    }
    check_request(exchange, method, path);
    return exchange->reply.status != 0 && promises_body(exchange) ? response_send(exchange)
                                                                  : MHD_YES;
}

/* libmicrohttpd misses the end of a stream that arrives together with its last bytes, and would
 * hold the body until the idle timeout. The shutdown loses nothing, and makes it read once more. */
static void notice_hang_up(const struct exchange *exchange)
{
    if (exchange->received_bytes != stated_length(exchange) &&
        sockets_peer_has_closed(exchange->socket)) {
        shutdown(exchange->socket, SHUT_RD);
    }
}

static void refuse_upload(struct exchange *exchange)
{
    reply_refusal(exchange, REFUSAL_BUSY, "the server is receiving too much at once");
}

static enum MHD_Result take_piece(struct exchange *exchange, const char *bytes, size_t size)
{
    struct server *server = exchange->server;
    server_note_traffic(server);
    if (exchange->received_bytes % UPLOAD_PROGRESS_BYTES + size >= UPLOAD_PROGRESS_BYTES) {
        connection_protect(exchange->client, server_now_us() + STALLED_UPLOAD_US);
    }
    exchange->received_bytes += size;
    notice_hang_up(exchange);
    if (exchange->reply.status == 0 && check_size(exchange, exchange->received_bytes) &&
        !uploads_add(&server->uploads, &exchange->upload,
                     (struct slice){(const uint8_t *)bytes, size}, stated_length(exchange))) {
        refuse_upload(exchange);
    }
    if (exchange->reply.status == 0) {
        return MHD_YES;
    }
    exchange_drop_body(exchange);
    exchange->dropped_bytes += size;
    return exchange->dropped_bytes <= MOST_DROPPED_BYTES ? MHD_YES : MHD_NO;
}

/* After a deferral this is called again, when the reply is ready. */
static enum MHD_Result take_end(struct exchange *exchange)
{
    if (!exchange->is_whole) {
        /* A connection that has lost its slot could not hear the outcome, so nothing is done. */
        if (!connection_protect(exchange->client, NEVER_US)) {
            return MHD_NO;
        }
        exchange->is_whole = true;
        if (!uploads_finish(&exchange->server->uploads, &exchange->upload)) {
            refuse_upload(exchange);
        }
        /* Its token may have been revoked while the body came. */
        if (exchange->reply.status == 0 && check_access(exchange)) {
            exchange->route->handle(exchange);
        }
        if (exchange->dispatch.deferred) {
            return MHD_YES;
        }
    }
    if (exchange->reply.stream == NULL) {
        exchange_release(exchange);
    }
    return response_send(exchange);
}

enum MHD_Result intake_request(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **exchange)
{
    if (*exchange == NULL) {
        struct client_connection *client =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        *exchange = client == NULL ? NULL : exchange_open(server, connection, client);
        return *exchange == NULL ? MHD_NO : take_headers(*exchange, method, path);
    }
    size_t given = *size;
    *size = 0;
    return given > 0 ? take_piece(*exchange, bytes, given) : take_end(*exchange);
}

static void log_request(const struct exchange *exchange)
{
    const struct route *route = exchange->route;
    const union MHD_ConnectionInfo *peer =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    const char *method = route == NULL ? NULL : route->method;
    request_log_add(&exchange->server->request_log,
                    &(struct logged_request){
                        .route = route,
                        .method = exchange->is_head ? MHD_HTTP_METHOD_HEAD : method,
                        .status = exchange->reply.status,
                        .code = exchange->reply.code,
                        .token_name = exchange->verdict.bearer.name,
                        .client = peer->client_addr,
                        .duration_us = server_now_us() - exchange->started_us,
                        .received_bytes = exchange->received_bytes,
                    });
}

void intake_completed(void *server, struct MHD_Connection *connection, void **exchange,
                      enum MHD_RequestTerminationCode reason)
{
    struct exchange *ended = *exchange;
    if (ended == NULL) {
        return;
    }
    if (ended->reply.begun && !ended->is_whole) {
        linger_start(server, ended->socket);
    }
    if (ended->server->request_log.writer != NULL) {
        log_request(ended);
    }
    connection_protect(ended->client, server_now_us() + KEEP_ALIVE_US);
    exchange_close(ended);
    *exchange = NULL;
}

void intake_connection(void *context, struct MHD_Connection *connection, void **client,
                       enum MHD_ConnectionNotificationCode change)
{
    struct server *server = context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        *client = connections_add(
            &server->connections,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    } else if (*client != NULL) {
        connections_remove(&server->connections, *client);
    }
}

size_t intake_keep_escapes(void *server, struct MHD_Connection *connection, char *text)
{
    return strlen(text);
}
