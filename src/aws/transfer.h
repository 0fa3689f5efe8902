/* One exchange on one of libcurl's easy handles, which is kept for the next. */
#ifndef TALLY_AWS_TRANSFER_H
#define TALLY_AWS_TRANSFER_H

#include <curl/curl.h>

#include "aws/http.h"

/* A request sent just as the server drops an idle connection has an unknown outcome, so we drop
 * them sooner than servers usually do. */
#define MAX_IDLE_SECONDS 20L

/* Starts zeroed, and must not move. Its handle's CURLINFO_PRIVATE points back to it. */
struct transfer {
    CURL *easy;
    struct http_exchange *exchange; /* NULL when idle */
    struct curl_slist *headers;
    size_t header_bytes; /* received */
    int64_t timeout_us;
    size_t sockets_opened; /* none on a kept connection */
    curl_socket_t socket;  /* the last of those */
    size_t progress;       /* the bytes sent and received and the sockets opened, as last seen */
    int64_t seen_us;       /* when that last grew */
    char error[CURL_ERROR_SIZE];
};

/* Readies the handle. False, and still idle, if memory ran out. */
bool transfer_begin(struct transfer *transfer, struct http_exchange *exchange, int64_t timeout_us,
                    const char *ca_bundle);

/* Whether it has made no progress for so long that a new connection is the better hope. If so, the
 * reply says why, and the caller ends it with CURLE_OPERATION_TIMEDOUT. To be asked regularly. */
bool transfer_is_stalled(struct transfer *transfer, int64_t now_us);

/* Completes the reply from libcurl's result, and becomes idle. False if memory ran out. */
bool transfer_end(struct transfer *transfer, CURLcode result);

#endif
