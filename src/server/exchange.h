/* One request and its reply.
 *
 * An exchange belongs to one thread at a time: its loop's, or while its connection is suspended,
 * whichever has its job. Only the loop frees it, and never while it is suspended. */
#ifndef TALLY_SERVER_EXCHANGE_H
#define TALLY_SERVER_EXCHANGE_H

#include <microhttpd.h>

#include "server/parameters.h"
#include "server/routes.h"
#include "server/state.h"

/* The request's headers that matter. */
enum header {
    HEADER_HOST,
    HEADER_CONTENT_TYPE,
    HEADER_CONTENT_LENGTH,
    HEADER_TRANSFER_ENCODING,
    HEADER_ACCEPT,
    HEADER_AUTHORIZATION,
    HEADER_IDEMPOTENCY_KEY,
    HEADER_LAST_EVENT_ID,
    HEADER_ORIGIN,
    HEADER_FETCH_SITE,
    HEADER_COUNT
};

struct reply {
    unsigned status; /* 0 until there is a reply */
    const char *type;
    const char *header_name; /* of one more header, or NULL */
    const char *header_value;
    struct buffer text;
    bool is_last; /* of its connection */
    bool begun;

    /* Of a streamed reply. When `text` has been sent and emptied, `more` suspends the connection
     * and has it filled again. NULL ends the reply. */
    step_fn *more;
    size_t sent;
    bool broken; /* it ends without its last chunk, so that the client sees that it is not whole */
};

struct exchange {
    struct job job;
    struct server *server;
    struct MHD_Connection *connection;
    int socket;
    int64_t started_us;
    struct arena arena;

    const struct route *route; /* NULL if there is none */
    const char *name;          /* of the counter or checkpoint in the path */
    const char *headers[HEADER_COUNT];
    struct parameters parameters;
    struct buffer body;
    uint64_t received_bytes;
    uint64_t dropped_bytes;
    bool has_body; /* by its method */
    bool is_head;  /* the method is HEAD */
    bool is_whole; /* the client has sent all of it */
    bool deferred; /* only the loop uses this */

    int64_t queued_us;
    step_fn *step;    /* for a lane to run */
    void *state;      /* the route's own */
    step_fn *release; /* frees that; may be NULL */
    struct reply reply;

    /* A failure's message is in `own` if that has one, and else in `library`. */
    struct call own;
    tally_call library;
};

static inline struct exchange *exchange_of(struct job *job)
{
    return CONTAINER_OF(job, struct exchange, job);
}

/* NULL if memory runs out. */
struct exchange *exchange_open(struct server *server, struct MHD_Connection *connection);
void exchange_close(struct exchange *exchange);

/* Gives the route zeroed state. If it gives NULL, it has set the reply. */
void *exchange_keep(struct exchange *exchange, size_t size, step_fn *release);

/* Adds to the body. False if all requests together hold too much. */
bool exchange_add_body(struct exchange *exchange, const void *bytes, size_t size);
void exchange_drop_body(struct exchange *exchange);

/* On the loop: suspends the connection and queues its job. Then the caller must leave the exchange
 * alone. Late in a shutdown it fails the reply instead. */
void exchange_defer(struct exchange *exchange, enum lane_id lane, step_fn *step);

/* Runs a step that makes a small read: at once if the store is local, and else in a lane. */
void exchange_look(struct exchange *exchange, step_fn *step);

/* In a lane: hands the exchange back to its loop. */
void exchange_resume(struct exchange *exchange);

/* In a lane: if the request has been queued for the store's timeout, refuses and resumes it. */
bool exchange_expire(struct exchange *exchange);

/* For a lane's rules: runs the job's step unless it has expired, and resumes it. */
void exchange_run_step(struct job *job);

/* On the loop: runs `step`, and tells whether that has deferred the exchange. */
bool exchange_defers(struct exchange *exchange, step_fn *step);

/* Whether the client has hung up. libmicrohttpd does not watch a suspended connection. */
bool exchange_is_deserted(const struct exchange *exchange);

#endif
