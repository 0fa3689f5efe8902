/* Where an exchange's work runs: on its loop, or in a pool while its connection is suspended.
 *
 * A write runs with the store's timeout, and is repeated only if it has stored nothing. A read is
 * safe to repeat, so it runs in attempts of one time slice each, and all but the first take turns
 * in POOL_SLOW_READS. However many reads search for long or wait for an open transaction, a quick
 * one then waits for few of them. */
#ifndef TALLY_SERVER_DISPATCH_H
#define TALLY_SERVER_DISPATCH_H

#include "server/exchange.h"

static inline struct exchange *exchange_of(struct job *job)
{
    return CONTAINER_OF(job, struct exchange, dispatch.job);
}

/* ---- On the loop. Afterwards the caller must leave the exchange alone. Late in a shutdown they
 * fail the reply instead. ---- */

void dispatch_work(struct exchange *exchange, enum pool_id pool, work_fn *work);
void dispatch_read(struct exchange *exchange, enum pool_id pool, work_fn *attempt);

/* As dispatch_read, but a local store first gets a millisecond on the loop, since most reads take
 * less time than the hand-over would. The attempt must not defer. */
void dispatch_quick_read(struct exchange *exchange, work_fn *attempt);

/* Queues the exchange for a function that takes several, and resumes or requeues each. */
void dispatch_job(struct exchange *exchange, enum pool_id pool, void (*run)(struct job *jobs));

/* Only suspends the connection, and says whether it could. */
bool dispatch_suspend(struct exchange *exchange);

/* ---- For whoever has a suspended exchange ---- */

void dispatch_resume(struct exchange *exchange);

/* Queues other work for it. The time that it may wait in queues does not start again. */
void dispatch_requeue(struct exchange *exchange, enum pool_id pool, work_fn *work);

/* Queues its read once more, with a new timeout. */
void dispatch_repeat_read(struct exchange *exchange, enum pool_id pool);

/* If it has been queued for the store's timeout, refuses and resumes it. */
bool dispatch_expire(struct exchange *exchange);

/* ---- In a read's attempt ---- */

/* Notes that the read has got further, which restarts its timeout. TALLY_BUSY if its time slice is
 * over. */
tally_status dispatch_note_progress(struct exchange *exchange);

/* Whether `*status` only means that the time slice is over. If the read has instead run out of time
 * or lost its client, this sets the status and the message to say so. */
bool dispatch_should_retry(struct exchange *exchange, tally_status *status);

/* Ends an attempt that has failed: with a retry, or the reply. */
enum work_result dispatch_fail(struct exchange *exchange, tally_status status);

#endif
