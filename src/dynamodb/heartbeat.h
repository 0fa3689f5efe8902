/* The thread that shows a large transaction to be alive, by raising its fencing token. */
#ifndef TALLY_DYNAMODB_HEARTBEAT_H
#define TALLY_DYNAMODB_HEARTBEAT_H

#include "dynamodb/dynamodb.h"

/* Starts zeroed, and must not move while it runs. */
struct heartbeat {
    _Atomic bool fenced; /* it has found the transaction aborted */

    /* Private. */
    struct dynamodb *db;
    uint64_t id;
    struct thread *thread;
    struct bell bell;
    _Atomic bool stopping;
    struct call call;
};

tally_status heartbeat_start(struct heartbeat *heartbeat, struct dynamodb *db, uint64_t id,
                             struct call *call);

/* Ends the thread if it runs, and charges its requests to `call`. */
void heartbeat_stop(struct heartbeat *heartbeat, struct call *call);

#endif
