/* What a call still does once it is cancelled or out of time: hear the answer to a write, learn an
 * outcome, clean up. Each such step gets a short grace. What it leaves undone, leases resolve. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_GRACE_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_GRACE_H

#include "engines/dynamodb/client/client.h"

/* Ample for a request that is answered, and little beside a caller's deadline. */
#define GRACE_US (250 * MILLISECOND_US)

/* When a call was first found to be cancelled. Other threads may ask that, while only the call's
 * own may ask its callback. */
struct cancellation {
    const struct host *host;
    bool (*cancelled)(void *context); /* the call's own, or NULL */
    void *context;
    _Atomic int64_t since_us; /* or NEVER_US */
};

/* Puts `cancellation` between the call and its callback, and takes it out again. */
void cancellation_attach(struct cancellation *cancellation, struct call *call);
void cancellation_detach(const struct cancellation *cancellation, struct call *call);

/* Asks the callback, on the call's own thread. */
bool cancellation_ask(struct cancellation *cancellation);

bool cancellation_is_known(const struct cancellation *cancellation);
bool cancellation_is_past_grace(const struct cancellation *cancellation);

/* A call within another, which is cancelled only a grace later than that. It must not move. */
struct grace {
    struct call call;
    struct cancellation outer;
};

void grace_begin(struct grace *grace, const struct call *outer, int64_t timeout_us);

/* Hands the cost to `outer`, and the message too unless `status` is TALLY_OK. Returns `status`. */
tally_status grace_end(const struct grace *grace, tally_status status, struct call *outer);

/* Sends one write that has an outcome to report. After a failure, see `request->in_doubt`. */
tally_status grace_send_write(struct client *client, struct request *request, struct call *call);

#endif
