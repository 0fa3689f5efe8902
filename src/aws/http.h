/* The seam between Tally and the network: HTTP requests, one or many at a time.
 *
 * libcurl is the real transport. A simulator puts its own in `host->http`: one function, which
 * reads each exchange's request and fills in its reply. */
#ifndef TALLY_AWS_HTTP_H
#define TALLY_AWS_HTTP_H

#include "base/buffer.h"
#include "base/call.h"

#define HTTP_MAX_HEADERS 8

struct http_header {
    const char *name;
    const char *value;
};

/* Borrows all that it points to. */
struct http_request {
    const char *method; /* "GET", "POST" or "PUT" */
    const char *url;
    struct http_header headers[HTTP_MAX_HEADERS]; /* up to the first without a name */
    struct slice body;
    int64_t timeout_us; /* for the whole exchange, from the start of the run */
    size_t max_reply_bytes;
    bool direct; /* never through a proxy */
};

enum http_outcome {
    HTTP_NOT_SENT = 0, /* certainly never left this machine */
    HTTP_UNANSWERED,   /* may have arrived, or may still arrive */
    HTTP_ANSWERED
};

/* Starts zeroed, and may serve many runs. Its owner frees `body`. */
struct http_reply {
    enum http_outcome outcome;

    /* If answered. */
    int status;
    struct buffer body;
    bool has_crc32;
    uint32_t crc32;      /* x-amz-crc32, for the caller to check */
    int64_t date_us;     /* Date, since 1970, or 0 */
    char request_id[64]; /* x-amzn-RequestId, or "" */

    /* If not. */
    char failure[256];
    bool lasting;   /* trying again will not help: an untrusted certificate, a reply too long */
    bool timed_out; /* more time might have helped */
};

struct http_exchange {
    struct http_request request;
    struct http_reply reply;
};

struct http {
    /* Sends the requests at once, and returns when each is answered, has failed or has timed out.
     * It sends none twice, so a reply is to the only copy. The replies come in empty, and as
     * HTTP_NOT_SENT. Any number of threads may call it.
     *
     * Returns TALLY_OK whatever became of the requests, or else TALLY_CANCELLED or TALLY_NO_MEMORY.
     * Every `outcome` is true in those cases too. */
    tally_status (*run)(struct http *http, struct http_exchange *exchanges, size_t count,
                        struct call *call);
};

/* Empties the replies and calls `run`. If a header could break out of its line, it sends nothing
 * and returns TALLY_INVALID. It adds nothing to the call's cost. */
tally_status http_run(struct http *http, struct http_exchange *exchanges, size_t count,
                      struct call *call);

/* Adds the header, for which there must be room, or replaces the value of one with that name. A
 * NULL value removes it. */
void http_set_header(struct http_request *request, const char *name, const char *value);

/* The value of the header, or NULL. */
const char *http_header(const struct http_request *request, const char *name);
size_t http_header_count(const struct http_request *request);

/* Ends the call's message with the id by which AWS's support finds a request, unless it is "". */
void http_note_request_id(const char *request_id, struct call *call);

#endif
