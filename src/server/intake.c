#include "server/intake.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "server/linger.h"
#include "server/reply.h"

/* No reply can be sent in the middle of a body. One that proves too large is dropped for this long
 * in the hope of its end, and then its connection is closed. */
#define MOST_DROPPED_BYTES (64 * MIB)

/* How long a connection over the limit may take to ask for its refusal. */
#define SURPLUS_TIMEOUT_S 2U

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

/* ---- Judging a request before its body. Each check that gives false has set the reply. ---- */

static bool check_room(struct exchange *exchange)
{
    const struct server *server = exchange->server;
    if (server->phase != PHASE_SERVING) {
        reply_failure(exchange, TALLY_CANCELLED);
    } else if (MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                   ->socket_context == NULL) {
        exchange->reply.is_last = true;
        reply_refusal(exchange, REFUSAL_BUSY, "the server has its limit of %" PRIu64 " connections",
                      server->options.max_connections);
    }
    return exchange->reply.status == 0;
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
        return call_fail(&exchange->own, TALLY_INVALID, "GET takes no body");
    }
    /* A proxy in front might see the body end elsewhere. */
    if (coding != NULL &&
        (strcasecmp(coding, "chunked") != 0 || exchange->headers[HEADER_CONTENT_LENGTH] != NULL)) {
        return call_fail(&exchange->own, TALLY_INVALID,
                         "send either Content-Length or Transfer-Encoding: chunked");
    }
    return TALLY_OK;
}

static void judge(struct exchange *exchange, const char *method, const char *path)
{
    exchange->is_head = strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
    exchange->route = route_find(exchange->is_head ? MHD_HTTP_METHOD_GET : method, path);
    const struct route *route = exchange->route;
    MHD_get_connection_values_n(exchange->connection, MHD_HEADER_KIND, note_header, exchange);
    if (exchange->reply.status != 0 || !check_room(exchange) ||
        !access_admit(&exchange->server->access, exchange,
                      route == NULL ? RIGHT_READ : route->right)) {
        return;
    }
    if (route == NULL) {
        route_refuse(exchange, path);
        return;
    }
    exchange->has_body = strcmp(route->method, MHD_HTTP_METHOD_GET) != 0;
    if (exchange->has_body &&
        !(check_type(exchange) && check_size(exchange, stated_length(exchange)))) {
        return;
    }
    tally_status status = parameters_take(exchange, route_name(route, path));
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
    judge(exchange, method, path);
    return exchange->reply.status != 0 && promises_body(exchange) ? reply_send(exchange) : MHD_YES;
}

/* libmicrohttpd misses the end of a stream that arrives together with its last bytes, and would
 * hold the body until the idle timeout. The shutdown loses nothing, and makes it read once more. */
static void notice_desertion(const struct exchange *exchange)
{
    if (exchange->received_bytes != stated_length(exchange) && exchange_is_deserted(exchange)) {
        shutdown(exchange->socket, SHUT_RD);
    }
}

static enum MHD_Result take_piece(struct exchange *exchange, const char *bytes, size_t size)
{
    server_note_traffic(exchange->server);
    exchange->received_bytes += size;
    notice_desertion(exchange);
    if (exchange->reply.status == 0 && check_size(exchange, exchange->received_bytes) &&
        !exchange_add_body(exchange, bytes, size)) {
        reply_refusal(exchange, REFUSAL_BUSY, "the server is receiving too much at once");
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
    exchange->is_whole = true;
    if (exchange->reply.status == 0 && exchange_defers(exchange, exchange->route->handle)) {
        return MHD_YES;
    }
    exchange_drop_body(exchange);
    return reply_send(exchange);
}

enum MHD_Result intake_request(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **exchange)
{
    if (*exchange == NULL) {
        *exchange = exchange_open(server, connection);
        return *exchange == NULL ? MHD_NO : take_headers(*exchange, method, path);
    }
    size_t given = *size;
    *size = 0;
    return given > 0 ? take_piece(*exchange, bytes, given) : take_end(*exchange);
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
    exchange_close(ended);
    *exchange = NULL;
}

/* A connection within the limit is counted, and marked with any pointer. */
void intake_connection(void *context, struct MHD_Connection *connection, void **mark,
                       enum MHD_ConnectionNotificationCode change)
{
    struct server *server = context;
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
        server->connections -= *mark != NULL;
    } else if (server->connections++ < server->options.max_connections) {
        *mark = server;
    } else {
        server->connections--;
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, SURPLUS_TIMEOUT_S);
    }
}

size_t intake_keep_escapes(void *server, struct MHD_Connection *connection, char *text)
{
    return strlen(text);
}
