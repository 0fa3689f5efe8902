#include "server/reply.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "server/budget.h"
#include "json/writer.h"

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

void reply_ok_if_room(struct exchange *exchange, const char *type)
{
    exchange->has_large_reply = exchange->reply.text.size > SMALL_BODY_BYTES;
    if (exchange->has_large_reply && exchange->server->large_replies++ >= MOST_LARGE_REPLIES) {
        buffer_free(&exchange->reply.text);
        reply_refusal(exchange, REFUSAL_BUSY,
                      "too many clients are still taking the metrics or stats");
    } else {
        reply_ok(exchange, type);
    }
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
    if (reply->begun) {
        reply->broken = true;
        return;
    }
    reply->stream = NULL;
    reply->status = problem.status;
    reply->code = problem.code;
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

void reply_put_failure(struct exchange *exchange, tally_status status, struct buffer *out)
{
    put_problem(out, explain(exchange, status), NULL);
}
