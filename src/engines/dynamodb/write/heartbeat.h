/* The thread that renews a large transaction's lease, by raising its fencing token. It does so
 * only for a transaction that is at work, so one that its owner leaves idle loses its lease. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_HEARTBEAT_H
#define TALLY_ENGINES_DYNAMODB_WRITE_HEARTBEAT_H

#include "engines/dynamodb/dynamodb.h"

/* Starts zeroed, and must not move while it runs. */
struct heartbeat {
    _Atomic bool fenced; /* it has found the transaction aborted */
    struct dynamodb *db;
    uint64_t id;
    struct thread *thread;
    struct parker parker;
    _Atomic bool stopping;
    _Atomic int64_t idle_since_us; /* NEVER_US while the transaction is at work */
    struct call call;
};

tally_status heartbeat_start(struct heartbeat *heartbeat, struct dynamodb *db, uint64_t id,
                             struct call *call);

/* These enclose each piece of work. Errors: TALLY_BUSY if the transaction has been aborted. */
tally_status heartbeat_resume(struct heartbeat *heartbeat, struct call *call);
void heartbeat_pause(struct heartbeat *heartbeat, const struct call *call);

/* Ends the thread if it runs, and charges its requests to `call`. */
void heartbeat_stop(struct heartbeat *heartbeat, struct call *call);

#endif
