#include "server/reply.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "json/writer.h"

/* Only HTTP/1.0 clients, which take no chunks, are served through this buffer. */
#define RESPONSE_BLOCK_BYTES (4 * KIB)

struct problem {
    unsigned status;
    const char *code;
    const char *detail;
};

void reply_ok(struct exchange *exchange, const char *type)
{
    exchange->reply.status = MHD_HTTP_OK;
    exchange->reply.type = type;
}

void reply_header(struct exchange *exchange, const char *name, const char *value)
{
    exchange->reply.header_name = name;
    exchange->reply.header_value = value;
}

/* ---- Problems ---- */

static void put_problem(struct buffer *out, struct problem problem, const tally_receipt *conflict)
{
    buffer_printf(out,
                  "{\"type\":\"about:blank\",\"title\":\"%s\",\"status\":%u,\"code\":\"%s\","
                  "\"detail\":",
                  MHD_get_reason_phrase_for(problem.status), problem.status, problem.code);
    json_put_string(out, problem.detail);
    if (conflict != NULL) {
        buffer_printf(out, ",\"command_index\":%" PRIu64 ",\"position\":%" PRIu64,
                      conflict->conflict_command, conflict->conflict_position);
    }
    buffer_put_byte(out, '}');
}

static void set_problem(struct exchange *exchange, struct problem problem,
                        const tally_receipt *conflict)
{
    struct reply *reply = &exchange->reply;
    reply->more = NULL;
    if (reply->begun) {
        reply->broken = true;
        return;
    }
    reply->status = problem.status;
    reply->type = "application/problem+json";
    if (problem.status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        reply_header(exchange, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    }
    buffer_clear(&reply->text);
    put_problem(&reply->text, problem, conflict);
}

void reply_refusal(struct exchange *exchange, enum refusal refusal, const char *format, ...)
{
    static const struct problem problems[] = {
        [REFUSAL_UNAUTHORIZED] = {401, "unauthorized"},
        [REFUSAL_FORBIDDEN] = {403, "forbidden"},
        [REFUSAL_NOT_FOUND] = {404, "not_found"},
        [REFUSAL_METHOD] = {405, "method_not_allowed"},
        [REFUSAL_TOO_LARGE] = {413, "too_large"},
        [REFUSAL_MEDIA_TYPE] = {415, "unsupported_media_type"},
        [REFUSAL_BUSY] = {503, "busy"},
    };
    char detail[TALLY_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    struct problem problem = problems[refusal];
    problem.detail = detail;
    set_problem(exchange, problem, NULL);
}

/* An unknown outcome is a 500, because proxies and clients repeat a request after 502 to 504. */
static unsigned http_status_of(tally_status status)
{
    switch (status) {
    case TALLY_INVALID:
        return 400;
    case TALLY_CONFLICT:
        return 409;
    case TALLY_OVERFLOW:
        return 422;
    case TALLY_BUSY:
    case TALLY_NOT_READY:
        return 503;
    default:
        return 500;
    }
}

static struct problem explain(const struct exchange *exchange, tally_status status)
{
    const char *detail =
        exchange->own.message[0] != '\0' ? exchange->own.message : exchange->library.message;
    if (status == TALLY_CANCELLED) {
        status = TALLY_BUSY;
        detail = "the server is stopping";
    }
    struct problem problem = {http_status_of(status), tally_status_name(status), detail};
    if (problem.status == MHD_HTTP_INTERNAL_SERVER_ERROR) {
        exchange->server->options.log("%s: %s", route_label(exchange->route), detail);
    }
    return problem;
}

void reply_failure(struct exchange *exchange, tally_status status)
{
    set_problem(exchange, explain(exchange, status), NULL);
}

void reply_conflict(struct exchange *exchange, const tally_receipt *receipt)
{
    set_problem(exchange, explain(exchange, TALLY_CONFLICT), receipt);
}

void reply_result(struct exchange *exchange, tally_status status)
{
    if (status == TALLY_OK) {
        reply_ok(exchange, TYPE_JSON);
    } else {
        reply_failure(exchange, status);
    }
}

void reply_put_failure(struct exchange *exchange, tally_status status)
{
    put_problem(&exchange->reply.text, explain(exchange, status), NULL);
}

/* ---- Sending ---- */

static ssize_t give_piece(void *context, uint64_t offset, char *bytes, size_t capacity)
{
    struct exchange *exchange = context;
    struct reply *reply = &exchange->reply;
    server_note_traffic(exchange->server);
    while (reply->sent == reply->text.size && reply->more != NULL && !reply->text.failed) {
        buffer_clear(&reply->text);
        reply->sent = 0;
        if (exchange_defers(exchange, reply->more)) {
            return 0;
        }
    }
    size_t size = LESSER(reply->text.size - reply->sent, capacity);
    if (reply->text.failed || (size == 0 && reply->broken)) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (size == 0) {
        return MHD_CONTENT_READER_END_OF_STREAM;
    }
    memcpy(bytes, reply->text.bytes + reply->sent, size);
    reply->sent += size;
    return (ssize_t)size;
}

/* libmicrohttpd 0.9.75 sends a last chunk even in answer to HEAD, and the client would take it for
 * the start of the next reply. So that answer has no chunks, and ends the connection. */
static struct MHD_Response *make_stream(struct exchange *exchange)
{
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, RESPONSE_BLOCK_BYTES, give_piece, exchange, NULL);
    if (response != NULL && exchange->is_head) {
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    }
    return response;
}

static struct MHD_Response *make_response(struct exchange *exchange)
{
    struct reply *reply = &exchange->reply;
    if (reply->more != NULL) {
        return make_stream(exchange);
    }
    return MHD_create_response_from_buffer(reply->text.size, reply->text.bytes,
                                           MHD_RESPMEM_PERSISTENT);
}

static bool add_headers(const struct exchange *exchange, struct MHD_Response *response)
{
    const struct reply *reply = &exchange->reply;
    bool last = reply->is_last || exchange->server->phase != PHASE_SERVING;
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, reply->type},
        {MHD_HTTP_HEADER_CACHE_CONTROL, exchange->has_body ? NULL : "no-store"},
        {MHD_HTTP_HEADER_CONNECTION, last ? "close" : NULL},
        {reply->header_name, reply->header_value},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (headers[i][1] != NULL &&
            MHD_add_response_header(response, headers[i][0], headers[i][1]) != MHD_YES) {
            return false;
        }
    }
    return true;
}

/* Without memory for the reply it closes the connection, since the work may have been done. */
enum MHD_Result reply_send(struct exchange *exchange)
{
    struct reply *reply = &exchange->reply;
    assert(reply->status != 0);
    struct MHD_Response *response = reply->text.failed ? NULL : make_response(exchange);
    if (response == NULL) {
        return MHD_NO;
    }
    reply->begun = true;
    metrics_count_reply(&exchange->server->metrics, exchange->route, reply->status,
                        call_now_us(&exchange->own) - exchange->started_us);
    enum MHD_Result result = MHD_NO;
    if (add_headers(exchange, response)) {
        result = MHD_queue_response(exchange->connection, reply->status, response);
    }
    MHD_destroy_response(response);
    return result;
}
