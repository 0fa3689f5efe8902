#include "aws/credentials/source.h"

#include <stdio.h>

#include "aws/endpoint.h"
#include "base/backoff.h"
#include "base/timestamp.h"

#define FIRST_PAUSE_US (100 * MILLISECOND_US)
#define CODE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

static bool is_visible_ascii(const char *text)
{
    while (*text > ' ' && *text <= '~') {
        text++;
    }
    return *text == '\0';
}

bool source_parse_time(const char *text, int64_t *time_us)
{
    const char *zone = strstr(text, "UTC");
    char with_z[TIMESTAMP_BYTES];
    if (zone != NULL && strcmp(zone, "UTC") == 0) {
        snprintf(with_z, sizeof with_z, "%.*sZ", (int)(zone - text), text);
        text = with_z;
    }
    return timestamp_parse(text, time_us);
}

tally_status source_accept(struct search *search, const char *const parts[PART_COUNT],
                           const char *const names[PART_COUNT])
{
    const char *given[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++) {
        given[i] = parts[i] != NULL && parts[i][0] != '\0' ? parts[i] : NULL;
        if (given[i] == NULL && i <= PART_SECRET) {
            return call_fail(search->call, TALLY_INVALID, "%s is missing", names[i]);
        }
        if (given[i] != NULL && i <= PART_TOKEN && !is_visible_ascii(given[i])) {
            return call_fail(search->call, TALLY_INVALID,
                             "%s holds a space, a line break or a character outside ASCII",
                             names[i]);
        }
    }
    int64_t expires_us = 0;
    if (given[PART_EXPIRATION] != NULL && !source_parse_time(given[PART_EXPIRATION], &expires_us)) {
        return call_fail(search->call, TALLY_INVALID,
                         "%s is not a time such as 2026-01-31T23:59:59Z", names[PART_EXPIRATION]);
    }
    search->found = (struct credentials){.key_id = given[PART_KEY_ID],
                                         .secret = given[PART_SECRET],
                                         .token = given[PART_TOKEN],
                                         .expires_us = expires_us};
    return TALLY_OK;
}

tally_status source_parse(struct search *search, const char *json, struct document *document)
{
    tally_status status = document_parse(json, search->arena, document);
    if (status == TALLY_NO_MEMORY) {
        return call_no_memory(search->call);
    }
    return status == TALLY_OK ? status
                              : call_fail(search->call, TALLY_IO, "its answer is not JSON");
}

tally_status source_accept_document(struct search *search, const struct document *document,
                                    const char *const names[PART_COUNT])
{
    const char *parts[PART_COUNT] = {0};
    for (size_t i = 0; i < PART_COUNT; i++) {
        parts[i] = names[i] == NULL ? NULL : document_get(document, names[i]);
    }
    return source_accept(search, parts, names) == TALLY_OK ? TALLY_OK : TALLY_IO;
}

tally_status source_read_token(struct search *search, const char *path, const char **token)
{
    char *text = NULL;
    tally_status status =
        config_read_file(path, SOURCE_MAX_BYTES, search->arena, &text, search->call);
    if (status != TALLY_OK) {
        return status;
    }
    *token = config_trim(text);
    return **token == '\0' ? call_fail(search->call, TALLY_IO, "%s is empty", path) : TALLY_OK;
}

/* Also puts the reason in the call's message. */
static bool is_transient(struct http_reply *reply, struct call *call)
{
    if (reply->outcome != HTTP_ANSWERED) {
        call_fail(call, TALLY_IO, "%s", reply->failure);
        return !reply->lasting;
    }
    call_fail(call, TALLY_IO, "HTTP status %d", reply->status);
    http_note_request_id(reply->request_id, call);

    /* STS reports these two with status 400. */
    const char *body = reply->status == 400 ? buffer_text(&reply->body) : NULL;
    return source_is_busy(reply->status) ||
           (body != NULL && (strstr(body, "<Code>Throttling</Code>") != NULL ||
                             strstr(body, "<Code>IDPCommunicationError</Code>") != NULL));
}

static tally_status run_with_retries(struct search *search, struct http_exchange *exchange,
                                     int attempts)
{
    struct call *call = search->call;
    struct backoff backoff = backoff_start(call, FIRST_PAUSE_US, SECOND_US);
    int64_t timeout_us = exchange->request.timeout_us;
    for (;;) {
        int64_t left_us = backoff.deadline_us - call_now_us(call);
        exchange->request.timeout_us = LESSER(timeout_us, left_us);
        tally_status status = http_run(search->http, exchange, 1, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (!is_transient(&exchange->reply, call) || --attempts == 0) {
            return exchange->reply.outcome == HTTP_ANSWERED ? TALLY_OK : TALLY_IO;
        }
        timeout_us *= exchange->reply.timed_out ? 2 : 1;
        status = backoff_pause(&backoff, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

tally_status source_fetch(struct search *search, struct http_request request, int attempts,
                          struct source_reply *reply)
{
    struct http_exchange exchange = {.request = request};
    exchange.request.max_reply_bytes = SOURCE_MAX_BYTES;
    tally_status status = run_with_retries(search, &exchange, attempts);
    reply->silent = exchange.reply.outcome == HTTP_UNANSWERED && exchange.reply.timed_out;
    if (status == TALLY_OK) {
        reply->status = exchange.reply.status;
        snprintf(reply->request_id, sizeof reply->request_id, "%s", exchange.reply.request_id);
        reply->body =
            arena_text(search->arena, exchange.reply.body.bytes, exchange.reply.body.size);
        status = reply->body == NULL ? call_no_memory(search->call) : TALLY_OK;
    }
    buffer_free(&exchange.reply.body);
    return status;
}

tally_status source_refusal(struct search *search, const struct source_reply *reply,
                            const char *code)
{
    bool shown = code != NULL && code[strspn(code, CODE_CHARACTERS)] == '\0';
    call_fail(search->call, TALLY_IO, "HTTP status %d%s%.64s", reply->status, shown ? ", " : "",
              shown ? code : "");
    http_note_request_id(reply->request_id, search->call);
    return TALLY_IO;
}

tally_status source_url(struct search *search, const char *service, const char *region,
                        const char *path, const char **url)
{
    const char *base = NULL;
    tally_status status =
        endpoint_region(region, search->settings, search->arena, &region, search->call);
    if (status == TALLY_OK) {
        status = endpoint_of_service(NULL, service, region, search->settings, search->arena, &base,
                                     search->call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    bool slash = path[0] != '\0' && base[strlen(base) - 1] != '/';
    *url = arena_printf(search->arena, "%s%s%s", base, slash ? "/" : "", path);
    return *url == NULL ? call_no_memory(search->call) : TALLY_OK;
}

tally_status source_fetch_json(struct search *search, struct http_request request,
                               struct document *answer, int *http_status)
{
    struct source_reply reply = {0};
    request.timeout_us = SERVICE_TIMEOUT_US;
    tally_status status = source_fetch(search, request, SERVICE_ATTEMPTS, &reply);
    *http_status = reply.status;
    if (status != TALLY_OK) {
        return status;
    }
    status = source_parse(search, reply.body, answer);
    if (reply.status == 200 || status == TALLY_NO_MEMORY) {
        return status;
    }
    const char *code = config_either(document_get(answer, "error"), document_get(answer, "__type"));
    const char *mark = code == NULL ? NULL : strrchr(code, '#');
    return source_refusal(search, &reply, mark != NULL ? mark + 1 : code);
}
