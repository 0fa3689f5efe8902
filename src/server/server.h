/* The HTTP server of `tally serve`. docs/http.md describes what it offers.
 *
 * The calling thread accepts connections and deals them out to event loops, libmicrohttpd's. A loop
 * never waits for the store: it suspends the connection and queues the request in a lane, whose
 * thread resumes it with the reply. Only the first page of a local store's read is fetched on the
 * spot, since that takes less time than the hand-over would. */
#ifndef TALLY_SERVER_SERVER_H
#define TALLY_SERVER_SERVER_H

#include "base/call.h"

#define SERVER_MAX_TOKEN_BYTES 512

/* The strings are borrowed until the close. */
struct server_options {
    const char *address; /* HOST:PORT */

    /* Each may be NULL. */
    const char *token;
    const char *read_token;
    const char *tls_certificate; /* in PEM, and given with its key */
    const char *tls_key;

    /* Each is at least 1. */
    uint64_t max_body_bytes;
    uint64_t max_connections;
    uint64_t idle_timeout_ms;

    void (*log)(const char *format, ...) PRINTF_LIKE(1); /* called on any thread */
};

struct server;

/* Checks the options and starts to listen. Whatever this returns, server_close must follow. */
tally_status server_open(const struct server_options *options, struct server **server,
                         struct call *call);

/* Gives it the store to serve, which must stay open until the close. */
tally_status server_attach(struct server *server, tally_store *store, struct call *call);

/* Where it listens, such as "http://127.0.0.1:8470". */
const char *server_url(const struct server *server);

/* Serves until `should_stop` says so, and then finishes the requests that it has begun, for at most
 * the store's timeout. */
void server_run(struct server *server, bool (*should_stop)(void));

/* Adds what the requests cost to `cost`. It accepts NULL. */
void server_close(struct server *server, tally_cost *cost);

#endif
