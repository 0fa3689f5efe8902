/* A line of JSON for each request. It holds nothing that a client wrote: no path, parameter, header
 * or body. A thread of its own writes it, so a slow reader costs lines and never holds up a
 * request. */
#ifndef TALLY_SERVER_REPORTS_REQUEST_LOG_H
#define TALLY_SERVER_REPORTS_REQUEST_LOG_H

#include <pthread.h>

#include "server/listener.h"
#include "server/route.h"

/* Starts zeroed. It has a writer once it is open. */
struct request_log {
    const char *path;
    struct thread *writer;
    struct parker parker; /* wakes the writer */
    int descriptor;
    atomic_bool closing;
    _Atomic uint64_t dropped; /* lines */

    pthread_mutex_t mutex;
    struct buffer waiting;
};

struct logged_request {
    const struct route *route; /* may be NULL */
    const char *method;        /* of the route, or HEAD */
    unsigned status;           /* 0 if the client left before the reply */
    const char *code;          /* of a problem, or NULL */
    const char *token_name;    /* or "" */
    const struct sockaddr *client;
    int64_t duration_us;
    uint64_t received_bytes;
};

/* Appends to the file, or with "-" writes to standard output. `path` is borrowed until the close.
 */
tally_status request_log_open(struct request_log *log, const char *path, struct call *call);

/* Opens the path anew, for when the file has been moved away. A failure keeps the old file. */
tally_status request_log_reopen(struct request_log *log, struct call *call);

void request_log_add(struct request_log *log, const struct logged_request *request);

/* Writes what is waiting, as far as the reader takes it. */
void request_log_close(struct request_log *log);

#endif
