/* Deadlock detection. Transactions of several batches can wait for each other, over locks or
 * conditions. One that has waited a while stores whom it waits for in its status item, and follows
 * those edges. If they lead back to it, the highest id in the cycle aborts. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_DEADLOCK_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_DEADLOCK_H

#include "engines/dynamodb/sequencer/txn_table.h"

/* Starts zeroed but for the first two fields. */
struct waiter {
    struct txn_table *txn_table;
    uint64_t id;

    uint64_t awaited;
    uint64_t stored; /* in the status item, or 0 */
    int64_t due_us;  /* of the next search */
};

/* For each turn of a wait for the transaction `awaited`.
 * Errors: TALLY_BUSY  this transaction is the one to abort. */
tally_status waiter_wait_for(struct waiter *waiter, uint64_t awaited, struct call *call);

/* The wait has ended, and the transaction goes on. */
tally_status waiter_stop(struct waiter *waiter, struct call *call);

#endif
