#include "server/response.h"

#include "server/stream.h"

/* Only HTTP/1.0 clients, which take no chunks, are served through this buffer. */
#define RESPONSE_BLOCK_BYTES (4 * KIB)

/* A client that takes nothing for this long may lose its connection to one that needs the slot. */
#define STALLED_READER_US (10 * SECOND_US)

static ssize_t read_content(void *context, uint64_t offset, char *bytes, size_t capacity)
{
    struct exchange *exchange = context;
    if (exchange_check_access(exchange) != DENIAL_NONE) {
        return MHD_CONTENT_READER_END_WITH_ERROR; /* its token has been revoked */
    }
    server_note_traffic(exchange->server);
    connection_protect(exchange->client, server_now_us() + STALLED_READER_US);
    return stream_read(exchange->reply.stream, bytes, capacity);
}

/* libmicrohttpd 0.9.75 sends a last chunk even in answer to HEAD, and the client would take it for
 * the start of the next reply. So that answer has no chunks, and ends the connection. */
static struct MHD_Response *make_stream(struct exchange *exchange)
{
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, RESPONSE_BLOCK_BYTES, read_content, exchange, NULL);
    if (response != NULL && exchange->is_head) {
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    }
    return response;
}

static struct MHD_Response *make_response(struct exchange *exchange)
{
    struct reply *reply = &exchange->reply;
    if (reply->stream != NULL) {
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
        {"X-Content-Type-Options", exchange->has_body ? NULL : "nosniff"},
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
enum MHD_Result response_send(struct exchange *exchange)
{
    struct reply *reply = &exchange->reply;
    assert(reply->status != 0);
    struct MHD_Response *response = reply->text.failed ? NULL : make_response(exchange);
    if (response == NULL) {
        return MHD_NO;
    }
    reply->begun = true;
    int64_t now_us = server_now_us();
    connection_protect(exchange->client, now_us + STALLED_READER_US);
    metrics_count_reply(&exchange->server->metrics, exchange->route, reply->status,
                        now_us - exchange->started_us);
    enum MHD_Result result = MHD_NO;
    if (add_headers(exchange, response)) {
        result = MHD_queue_response(exchange->connection, reply->status, response);
    }
    MHD_destroy_response(response);
    return result;
}
