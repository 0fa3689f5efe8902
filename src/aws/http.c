#include "aws/http.h"

#include <strings.h>

#include "base/text.h"

static bool is_printable(const char *text)
{
    return text_printable_prefix(slice_of_text(text)) == strlen(text);
}

static tally_status check_headers(const struct http_request *request, struct call *call)
{
    for (size_t i = 0; i < http_header_count(request); i++) {
        const struct http_header *header = &request->headers[i];
        if (!is_printable(header->name) || strpbrk(header->name, ": ") != NULL ||
            !is_printable(header->value)) {
            return call_fail(call, TALLY_INVALID,
                             "the %s header holds a line break or another forbidden character",
                             header->name);
        }
    }
    return TALLY_OK;
}

tally_status http_run(struct http *http, struct http_exchange *exchanges, size_t count,
                      struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count; i++) {
        struct http_reply *reply = &exchanges[i].reply;
        buffer_clear(&reply->body);
        *reply = (struct http_reply){.body = reply->body};
        if (status == TALLY_OK) {
            status = check_headers(&exchanges[i].request, call);
        }
    }
    return status == TALLY_OK ? http->run(http, exchanges, count, call) : status;
}

size_t http_header_count(const struct http_request *request)
{
    size_t count = 0;
    while (count < HTTP_MAX_HEADERS && request->headers[count].name != NULL) {
        count++;
    }
    return count;
}

/* The index of the header, or the count if there is none. */
static size_t find_header(const struct http_request *request, const char *name)
{
    size_t count = http_header_count(request);
    size_t at = 0;
    while (at < count && strcasecmp(request->headers[at].name, name) != 0) {
        at++;
    }
    return at;
}

void http_set_header(struct http_request *request, const char *name, const char *value)
{
    size_t count = http_header_count(request);
    size_t at = find_header(request, name);
    if (value != NULL) {
        assert(at < HTTP_MAX_HEADERS);
        request->headers[at] = (struct http_header){name, value};
    } else if (at < count) {
        request->headers[at] = request->headers[count - 1];
        request->headers[count - 1] = (struct http_header){0};
    }
}

const char *http_header(const struct http_request *request, const char *name)
{
    size_t at = find_header(request, name);
    return at < http_header_count(request) ? request->headers[at].value : NULL;
}

void http_note_request_id(const char *request_id, struct call *call)
{
    if (request_id[0] != '\0') {
        char message[TALLY_MESSAGE_BYTES];
        memcpy(message, call->message, sizeof message);
        call_fail(call, TALLY_IO, "%s (request id %s)", message, request_id);
    }
}
