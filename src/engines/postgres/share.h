/* Writes that share a transaction: what appends and counters both do with base/group.h. */
#ifndef TALLY_ENGINES_POSTGRES_SHARE_H
#define TALLY_ENGINES_POSTGRES_SHARE_H

#include "engines/postgres/client/pool.h"

/* The first member of a struct that describes one caller's write. */
struct sql_share {
    struct group_job job;
    tally_status status; /* should the transaction commit; TALLY_OK at first */
    bool locked_out;     /* its last attempt gave up waiting for a lock */

    /* Private. */
    struct group *queue;
    sql_attempt_fn *attempt;
    bool again;
    bool alone; /* a transaction that it shared has failed */
    bool (*fits)(void *context, const struct sql_share *other);
    void *context;
};

/* Gets `own` done: by a leader that gathers it, or by leading. Then `attempt` runs, with `own` as
 * its context, as often as the pool retries. Those that it gathered share its commit, or its
 * unknown outcome; after any other failure they go back to the queue, so that each fails only for
 * a cause of its own. */
tally_status sql_share_submit(struct sql_share *own, struct group *queue, struct sql_pool *pool,
                              sql_attempt_fn *attempt, struct call *call);

/* Takes from the queue every write that `fits` accepts, and chains them behind `own`. A write that
 * is taken cannot time out by itself, so only those with the leader's timeout are offered. */
void sql_share_gather(struct sql_share *own, struct sql_connection *connection,
                      bool (*fits)(void *context, const struct sql_share *other), void *context);

static inline struct sql_share *sql_share_next(const struct sql_share *share)
{
    return (struct sql_share *)share->job.next;
}

#endif
