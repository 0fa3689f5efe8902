/* How a server is set up. */
#ifndef TALLY_SERVER_OPTIONS_H
#define TALLY_SERVER_OPTIONS_H

#include "server/access/tokens.h"

/* The strings are borrowed until the close. */
struct server_options {
    const char *address; /* HOST:PORT */

    struct token_texts tokens; /* borrowed only for the open */

    /* Each may be NULL. */
    const char *request_log;     /* a path, or "-" */
    const char *tls_certificate; /* in PEM, and given with its key */
    const char *tls_key;

    /* Each is at least 1. */
    uint64_t max_body_bytes;
    uint64_t max_connections;
    uint64_t idle_timeout_ms;

    void (*log)(const char *format, ...) PRINTF_LIKE(1); /* called on any thread */
};

#endif
