/* What a call still does once it is cancelled or out of time: hear the answer to a write, learn an
 * outcome, clean up. Each such step gets a short grace. What it leaves undone, leases resolve. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_GRACE_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_GRACE_H

#include "engines/dynamodb/client/client.h"

/* Ample for a request that is answered, and little beside a caller's deadline. */
#define GRACE_US (250 * MILLISECOND_US)

/* A call within another, which is cancelled only a grace later than that. It must not move. */
struct grace {
    struct call call;
    const struct call *outer;
    int64_t cancelled_us; /* when `outer` was first found to be cancelled, or NEVER_US */
};

void grace_begin(struct grace *grace, const struct call *outer, int64_t timeout_us);

/* Hands the cost to `outer`, and the message too unless `status` is TALLY_OK. Returns `status`. */
tally_status grace_end(const struct grace *grace, tally_status status, struct call *outer);

/* Sends one write that has an outcome to report. After a failure, see `request->in_doubt`. */
tally_status grace_send_write(struct client *client, struct request *request, struct call *call);

#endif
