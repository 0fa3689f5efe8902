/* One exchange on one of libcurl's easy handles, which is kept for the next. */
#ifndef TALLY_AWS_TRANSFER_H
#define TALLY_AWS_TRANSFER_H

#include <curl/curl.h>

#include "aws/http.h"

/* Starts zeroed, and must not move. Its handle's CURLINFO_PRIVATE points back to it. */
struct transfer {
    CURL *easy;
    struct http_exchange *exchange; /* NULL when idle */
    struct curl_slist *headers;
    size_t header_bytes; /* received */
    char error[CURL_ERROR_SIZE];
};

/* Readies the handle. False, and still idle, if memory ran out. */
bool transfer_begin(struct transfer *transfer, struct http_exchange *exchange, int64_t timeout_us,
                    const char *ca_bundle);

/* Completes the reply from libcurl's verdict, and becomes idle. False if memory ran out. */
bool transfer_end(struct transfer *transfer, CURLcode result);

#endif
