/* The HTTP server of `tally serve`. docs/http.md describes what it offers.
 *
 * The calling thread accepts connections and deals them out to event loops, libmicrohttpd's. A loop
 * never waits for the store: it suspends the connection and queues the request in a worker pool,
 * whose thread resumes it with the reply.
 *
 * A file includes only those above it:
 *
 *     budget listener access/ options route parameters  what a request and a route are
 *     worker_pool connections uploads reports/ state    what all requests share
 *     exchange reply dispatch stream response linger    one request's way through the server
 *     routes/ intake server */
#ifndef TALLY_SERVER_SERVER_H
#define TALLY_SERVER_SERVER_H

#include "server/options.h"

struct server;

/* Checks the options and starts to listen. Whatever this returns, server_close must follow. */
tally_status server_open(const struct server_options *options, struct server **server,
                         struct call *call);

/* Gives it the store to serve, which must stay open until the close. */
tally_status server_attach(struct server *server, tally_store *store, struct call *call);

/* Where it listens, such as "http://127.0.0.1:8470". */
const char *server_url(const struct server *server);

/* Serves for as long as `tick`, which it calls at least ten times a second, gives true. Then it
 * finishes the requests that it has begun, for at most the store's timeout. */
void server_run(struct server *server, bool (*tick)(void *context), void *context);

/* For `tick` to call. A failure changes nothing. Only a server that began with tokens has any. */
tally_status server_reload_tokens(struct server *server, const struct token_texts *tokens,
                                  struct call *call);
tally_status server_reopen_log(struct server *server, struct call *call);

/* Adds what the requests cost to `cost`. It accepts NULL. */
void server_close(struct server *server, tally_cost *cost);

#endif
