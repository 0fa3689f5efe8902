#include "engines/postgres/share.h"

#include "engines/postgres/client/failure.h"

static bool is_wanted(void *context, const struct group_job *job)
{
    struct sql_share *own = context;
    return !atomic_load(&job->cancelled) && job->call->timeout_us == own->job.call->timeout_us &&
           own->fits(own->context, (const struct sql_share *)job);
}

void sql_share_gather(struct sql_share *own, struct sql_connection *connection,
                      bool (*fits)(void *context, const struct sql_share *other), void *context)
{
    own->fits = fits;
    own->context = context;
    for (struct group_job *last = &own->job; last != NULL && !own->alone; last = last->next) {
        last->next = group_take_if(own->queue, is_wanted, own);
    }
    connection->followers = own->job.next;
}

/* Newest first, so that the queue keeps its order. */
static void disband(struct sql_share *own)
{
    struct group_job *reversed = NULL;
    while (own->job.next != NULL) {
        struct group_job *job = own->job.next;
        own->job.next = job->next;
        job->next = reversed;
        reversed = job;
    }
    for (struct group_job *next; reversed != NULL; reversed = next) {
        next = reversed->next;
        group_give_back(own->queue, reversed);
    }
}

static tally_status attempt_together(struct sql_connection *connection, void *context)
{
    struct sql_share *own = context;
    tally_status status = own->attempt(connection, own);
    if (status == TALLY_OK || status == TALLY_OUTCOME_UNKNOWN) {
        return status;
    }
    /* The cause may lie with any member, so the leader finds out by itself whether it is its own.
     */
    if (own->job.next != NULL && !connection->transient && status != TALLY_CANCELLED &&
        status != TALLY_BUSY) {
        own->alone = connection->transient = true;
    }
    own->locked_out = sql_state_in(connection, SQL_LOCK_TIMED_OUT);
    connection->followers = NULL;
    disband(own);
    return status;
}

/* A write that was refused wrote nothing for certain, but its reason may rest on the commit. */
static tally_status result_of(struct sql_share *share, tally_status commit)
{
    share->again = commit == TALLY_OUTCOME_UNKNOWN && share->status != TALLY_OK;
    return commit == TALLY_OK ? share->status : commit;
}

static tally_status lead(struct sql_share *own, struct sql_pool *pool, struct call *call)
{
    tally_status status = sql_pool_run(pool, attempt_together, own, call);
    group_leave(own->queue);
    for (struct sql_share *share = sql_share_next(own), *next; share != NULL; share = next) {
        next = sql_share_next(share);
        if (status != TALLY_OK) {
            call_fail(share->job.call, status, "%s", call->message);
        }
        group_finish(own->queue, &share->job, result_of(share, status));
    }
    return result_of(own, status);
}

tally_status sql_share_submit(struct sql_share *own, struct group *queue, struct sql_pool *pool,
                              sql_attempt_fn *attempt, struct call *call)
{
    tally_status status;
    do {
        *own = (struct sql_share){.queue = queue, .attempt = attempt};
        status = group_join(queue, &own->job, call);
        status = own->job.leads ? lead(own, pool, call) : status;
    } while (own->again);
    return status;
}
