/* One request and its reply.
 *
 * An exchange belongs to one thread at a time: its loop's, or while its connection is suspended,
 * whichever has its job. Only the loop frees it, and never while it is suspended. */
#ifndef TALLY_SERVER_EXCHANGE_H
#define TALLY_SERVER_EXCHANGE_H

#include <microhttpd.h>

#include "server/parameters.h"
#include "server/route.h"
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
    const char *code;        /* of a problem */
    const char *header_name; /* of one more header, or NULL */
    const char *header_value;
    struct buffer text;          /* the body of a whole reply */
    struct reply_stream *stream; /* or NULL for a whole reply */
    bool is_last;                /* of its connection */
    bool begun;
    bool broken; /* it ends without its last chunk, so that the client sees that it is not whole */
};

enum work_result {
    WORK_DONE,    /* the loop can go on: the reply, or its next piece, is ready */
    WORK_RETRY,   /* the attempt's time slice is over */
    WORK_DEFERRED /* something else now has the exchange, and will queue or resume it */
};

typedef enum work_result work_fn(struct exchange *exchange);

/* Of dispatch.c. */
struct dispatch {
    struct job job;
    work_fn *work;
    enum pool_id pool;
    bool deferred; /* only the loop uses this */

    /* Of a read. */
    int64_t deadline_us; /* 0 until its first attempt */
    int64_t slice_us;    /* 0 for other work */
    int64_t slice_end_us;
};

struct exchange {
    struct dispatch dispatch;
    struct server *server;
    struct MHD_Connection *connection;
    struct client_connection *client;
    int socket;
    int64_t started_us;
    struct arena arena;

    const struct route *route; /* NULL if there is none */
    const char *name;          /* of the counter or checkpoint in the path */
    const char *headers[HEADER_COUNT];
    struct verdict verdict;
    struct parameters parameters;
    struct upload upload;
    uint64_t received_bytes;
    uint64_t dropped_bytes;
    size_t query_bytes;   /* its share of the server's */
    bool has_body;        /* by its method */
    bool is_head;         /* the method is HEAD */
    bool is_whole;        /* the client has sent all of it */
    bool is_surplus;      /* it counts among the server's `surplus_requests` */
    bool has_large_reply; /* it counts among the server's `large_replies` */

    void *state;                                /* the route's own */
    void (*release)(struct exchange *exchange); /* frees that; may be NULL */
    struct reply reply;

    /* A failure's message is in `own` if that has one, and else in `library`. */
    struct call own;
    tally_call library;
};

/* NULL if memory runs out. */
struct exchange *exchange_open(struct server *server, struct MHD_Connection *connection,
                               struct client_connection *client);
void exchange_close(struct exchange *exchange);

/* Brings `verdict` up to date with the server's tokens, and gives its denial. */
enum denial exchange_check_access(struct exchange *exchange);

/* Frees the route's state, the body and the query, which a whole reply no longer needs. */
void exchange_release(struct exchange *exchange);

/* Gives the route zeroed state, or NULL if memory runs out. */
void *exchange_keep(struct exchange *exchange, size_t size, void (*release)(struct exchange *));

static inline struct slice exchange_body(const struct exchange *exchange)
{
    return buffer_slice(&exchange->upload.body);
}

void exchange_drop_body(struct exchange *exchange);

/* Of its text. */
static inline size_t exchange_query_size(const struct exchange *exchange)
{
    return exchange->has_body ? exchange_body(exchange).size : exchange->parameters.size;
}

/* Counts the request's query against the limit on them all, until the release; or TALLY_BUSY. */
tally_status exchange_admit_query(struct exchange *exchange);

/* Sets `draft->query` from the body, or else from the URL. It borrows from the exchange. */
tally_status exchange_parse_query(struct exchange *exchange, struct query_draft *draft);

/* TALLY_BUSY if the client has hung up. libmicrohttpd does not watch a suspended connection. */
tally_status exchange_check_client(struct exchange *exchange);

#endif
