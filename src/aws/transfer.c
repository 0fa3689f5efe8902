#include "aws/transfer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#include "aws/libcurl_global.h"
#include "base/text.h"
#include "platform/process.h"

/* Older ones can raise SIGPIPE, and outstay a timeout while they wait for a name to resolve. */
#if !CURL_AT_LEAST_VERSION(7, 87, 0)
#error "Tally needs libcurl 7.87 or later"
#endif

#define MAX_HEADER_BYTES (64 * KIB)

/* The shares of an exchange's timeout, in percent, for which a connection may be silent. Both leave
 * time for another attempt. The second is above 50, when libcurl tries a host's next address. */
#define KEPT_SILENCE_PERCENT 40
#define CONNECT_SILENCE_PERCENT 60
#define SHORTEST_SILENCE_US (500 * MILLISECOND_US)

static void explain(struct http_reply *reply, const char *failure)
{
    snprintf(reply->failure, sizeof reply->failure, "%s", failure);
}

/* Runs once the connection is up, before the first byte of the request. It runs again when libcurl
 * is about to repeat a request whose reused connection closed in silence. The first copy may have
 * been applied, and only the caller knows whether a second is harmless. */
static int on_ready(void *context, char *peer, char *local, int peer_port, int local_port)
{
    struct http_reply *reply = &((struct transfer *)context)->exchange->reply;
    if (reply->outcome != HTTP_NOT_SENT) {
        explain(reply, "the connection closed without a reply");
        return CURL_PREREQFUNC_ABORT;
    }
    reply->outcome = HTTP_UNANSWERED;
    return CURL_PREREQFUNC_OK;
}

static size_t refuse_long_reply(struct http_reply *reply, const char *part, size_t limit)
{
    snprintf(reply->failure, sizeof reply->failure, "the reply's %s is longer than %zu bytes", part,
             limit);
    reply->lasting = true;
    return CURL_WRITEFUNC_ERROR;
}

static size_t on_header(char *bytes, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    transfer->header_bytes += size;
    if (transfer->header_bytes > MAX_HEADER_BYTES) {
        return refuse_long_reply(&transfer->exchange->reply, "head", MAX_HEADER_BYTES);
    }
    return size;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct http_exchange *exchange = ((struct transfer *)context)->exchange;
    struct buffer *body = &exchange->reply.body;
    if (size > exchange->request.max_reply_bytes - body->size) {
        return refuse_long_reply(&exchange->reply, "body", exchange->request.max_reply_bytes);
    }
    buffer_put(body, bytes, size);
    return body->failed ? CURL_WRITEFUNC_ERROR : size;
}

/* libcurl's own sockets would pass to every program that the process starts. */
static curl_socket_t on_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct transfer *transfer = context;
    transfer->sockets_opened++;
    transfer->socket = process_socket(address->family, address->socktype, address->protocol);
    return transfer->socket;
}

#define SET(option, value) (curl_easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)

/* With a bundle and no folder of certificates, libcurl parses the bundle once, not for every
 * connection. */
static bool set_trust(struct transfer *transfer, const char *ca_bundle)
{
    if (ca_bundle != NULL) {
        (void)SET(CAPATH, NULL); /* fails only with a TLS library that has no folders */
    }
    return SET(SSL_VERIFYPEER, 1L) && SET(SSL_VERIFYHOST, 2L) &&
           SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           (ca_bundle == NULL || SET(CAINFO, ca_bundle));
}

static bool set_connection(struct transfer *transfer)
{
    return SET(PROTOCOLS_STR, "http,https") && SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(USERAGENT, "tally/" TALLY_VERSION) && SET(NOSIGNAL, 1L) && SET(QUICK_EXIT, 1L) &&
           SET(MAXAGE_CONN, MAX_IDLE_SECONDS) && SET(OPENSOCKETFUNCTION, on_socket) &&
           SET(OPENSOCKETDATA, transfer);
}

static bool set_callbacks(struct transfer *transfer)
{
    return SET(PRIVATE, transfer) && SET(ERRORBUFFER, transfer->error) &&
           SET(PREREQFUNCTION, on_ready) && SET(PREREQDATA, transfer) &&
           SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, transfer) &&
           SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, transfer);
}

static bool create_handle(struct transfer *transfer, const char *ca_bundle)
{
    transfer->easy = libcurl_easy_init();
    if (transfer->easy != NULL &&
        !(set_trust(transfer, ca_bundle) && set_connection(transfer) && set_callbacks(transfer))) {
        curl_easy_cleanup(transfer->easy);
        transfer->easy = NULL;
    }
    return transfer->easy != NULL;
}

static bool add_header(struct transfer *transfer, const char *line)
{
    struct curl_slist *longer = line == NULL ? NULL : curl_slist_append(transfer->headers, line);
    if (longer != NULL) {
        transfer->headers = longer;
    }
    return longer != NULL;
}

static bool set_headers(struct transfer *transfer, const struct http_request *request)
{
    struct buffer line = {0};
    bool ok = add_header(transfer, "Expect:"); /* spares a large body a round trip */
    for (size_t i = 0; ok && i < http_header_count(request); i++) {
        buffer_clear(&line);
        buffer_put_text(&line, request->headers[i].name);
        buffer_put_text(&line, ": ");
        buffer_put_text(&line, request->headers[i].value);
        ok = add_header(transfer, buffer_text(&line));
    }
    buffer_free(&line);
    return ok && SET(HTTPHEADER, transfer->headers);
}

static bool set_method(struct transfer *transfer, const struct http_request *request)
{
    if (strcmp(request->method, "GET") == 0) {
        return SET(CUSTOMREQUEST, NULL) && SET(HTTPGET, 1L);
    }
    /* Given no body at all, libcurl would read one from standard input. */
    const char *body = request->body.size > 0 ? (const char *)request->body.bytes : "";
    return SET(CUSTOMREQUEST, request->method) &&
           SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size) && SET(POSTFIELDS, body);
}

static void become_idle(struct transfer *transfer)
{
    curl_slist_free_all(transfer->headers);
    transfer->headers = NULL;
    transfer->exchange = NULL;
}

bool transfer_begin(struct transfer *transfer, struct http_exchange *exchange, int64_t timeout_us,
                    const char *ca_bundle)
{
    assert(transfer->exchange == NULL);
    const struct http_request *request = &exchange->request;
    *transfer =
        (struct transfer){.easy = transfer->easy, .exchange = exchange, .timeout_us = timeout_us};

    /* To libcurl, 0 means no limit. */
    long timeout_ms = (long)LESSER(GREATER(timeout_us / MILLISECOND_US, 1), INT32_MAX);
    bool ok = (transfer->easy != NULL || create_handle(transfer, ca_bundle)) &&
              SET(URL, request->url) && SET(PROXY, request->direct ? "" : NULL) &&
              SET(TIMEOUT_MS, timeout_ms) && set_method(transfer, request) &&
              set_headers(transfer, request);
    if (!ok) {
        become_idle(transfer);
    }
    return ok;
}

/* libcurl does not tell a connect that is unanswered from a TLS handshake that is slow. */
static bool is_connecting(const struct transfer *transfer)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    return transfer->exchange->reply.outcome == HTTP_NOT_SENT &&
           getpeername(transfer->socket, (struct sockaddr *)&peer, &size) != 0 && errno == ENOTCONN;
}

/* A new connection that is up has shown that the server is there, so it gets the whole timeout. */
bool transfer_is_stalled(struct transfer *transfer, int64_t now_us)
{
    struct http_reply *reply = &transfer->exchange->reply;
    curl_off_t sent = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    size_t progress = transfer->sockets_opened + (reply->outcome != HTTP_NOT_SENT) + (size_t)sent +
                      transfer->header_bytes + reply->body.size;
    if (progress != transfer->progress || progress == 0) {
        transfer->progress = progress;
        transfer->seen_us = now_us;
    }
    bool kept = transfer->sockets_opened == 0;
    int64_t limit_us =
        transfer->timeout_us / 100 * (kept ? KEPT_SILENCE_PERCENT : CONNECT_SILENCE_PERCENT);
    int64_t silent_us = now_us - transfer->seen_us;
    if (silent_us < GREATER(limit_us, SHORTEST_SILENCE_US) || !(kept || is_connecting(transfer))) {
        return false;
    }
    snprintf(reply->failure, sizeof reply->failure, "%s for %" PRId64 " ms",
             kept ? "a kept connection was silent" : "the host did not answer a connect",
             silent_us / MILLISECOND_US);
    return true;
}

static const char *reply_header(struct transfer *transfer, const char *name)
{
    struct curl_header *header = NULL;
    CURLHcode result = curl_easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header);
    return result == CURLHE_OK ? header->value : NULL;
}

static void take_answer(struct transfer *transfer, struct http_reply *reply)
{
    const char *text = reply_header(transfer, "x-amzn-RequestId");
    snprintf(reply->request_id, sizeof reply->request_id, "%s", text == NULL ? "" : text);

    text = reply_header(transfer, "x-amz-crc32");
    uint64_t crc32 = 0;
    if (text != NULL && (!text_to_u64(text, &crc32) || crc32 > UINT32_MAX)) {
        explain(reply, "the reply's x-amz-crc32 is not a checksum");
        return;
    }
    reply->has_crc32 = text != NULL;
    reply->crc32 = (uint32_t)crc32;

    text = reply_header(transfer, "Date");
    time_t seconds = text == NULL ? 0 : curl_getdate(text, NULL);
    if (seconds < 0 || __builtin_mul_overflow(seconds, SECOND_US, &reply->date_us)) {
        reply->date_us = 0;
    }

    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    reply->status = (int)status;
    reply->outcome = HTTP_ANSWERED;
}

static bool is_lasting(CURLcode result)
{
    return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE ||
           result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL;
}

/* libcurl quotes a proxy's URL that it cannot use, password and all. */
static bool quotes_proxy(const char *error)
{
    static const char start[] = "Unsupported proxy";
    return strncmp(error, start, sizeof start - 1) == 0;
}

bool transfer_end(struct transfer *transfer, CURLcode result)
{
    struct http_reply *reply = &transfer->exchange->reply;
    reply->timed_out = result == CURLE_OPERATION_TIMEDOUT;
    if (result == CURLE_OK) {
        take_answer(transfer, reply);
    } else if (quotes_proxy(transfer->error)) {
        explain(reply, "https_proxy, http_proxy or all_proxy is no URL that libcurl can use");
        reply->lasting = true;
    } else if (reply->failure[0] == '\0') {
        explain(reply, transfer->error[0] != '\0' ? transfer->error : curl_easy_strerror(result));
        reply->lasting = is_lasting(result);
    }
    become_idle(transfer);
    return result != CURLE_OUT_OF_MEMORY && !reply->body.failed;
}
