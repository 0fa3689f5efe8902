/* The locks of large transactions: one for each (tag, type) pair of their events that is not
 * announced (see announce.h). They tell readers which tags a transaction has, and two transactions
 * never hold one at once.
 *
 *     h  the holder's id; the lock is free once its transaction is not active
 *     n  the number of the acquisition: that of the batch times 2^32, plus the attempt */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_LOCKS_H
#define TALLY_ENGINES_DYNAMODB_WRITE_LOCKS_H

#include "engines/dynamodb/dynamodb.h"
#include "engines/dynamodb/sequencer/deadlock.h"

/* Fills the empty `addresses` with a lock for each of the batch's pairs, in the order that waits go
 * in. */
tally_status locks_of_batch(const struct batch *batch, address_vector *addresses,
                            struct call *call);

/* Takes them all for the transaction of `waiter`, whose batches are numbered from 1. */
tally_status locks_take(struct dynamodb *db, struct waiter *waiter, uint64_t batch_number,
                        const address_vector *addresses, struct call *call);

/* Releases those that `holder`, which has ended, still holds, and counts them. */
tally_status locks_release(struct dynamodb *db, uint64_t holder, const struct address *addresses,
                           size_t count, uint64_t *released, struct call *call);

#endif
