/* Writing. The thread that gets the connection also does the appends and register changes that are
 * queued behind it, in one transaction with one sync. Nobody hears of a result, not even a
 * conflict, before that commit: it may rest on a neighbour's write. */
#include <stdlib.h>

#include "core/spool.h"
#include "engines/embedded/conditions.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/log/registers.h"

/* Bounds on what one commit takes on, so that its first callers are not kept waiting. */
#define GROUP_MOST_WRITES 1024
#define GROUP_MOST_BYTES (8 * MIB)

/* Appends if it has any, else a change to a register. */
struct write {
    struct ticket ticket;
    struct append_job *appends;
    size_t append_count;
    struct conditions *presearched; /* one for each append, or NULL */
    bool costly;                    /* it was not done, for a condition that needs a presearch */
    const struct register_change *change;
    int64_t *value;
    tally_status status;
};

void embedded_return_writer(struct embedded *embedded, struct connection *connection)
{
    wal_checkpoint_if_due(&embedded->wal, &connection->db);
    pool_return(&embedded->writer, connection);
}

/* TALLY_CONFLICT comes before any write. */
static tally_status add_batch(struct connection *connection, const struct batch *batch,
                              struct conditions *conditions, uint64_t own_after,
                              struct outcome *outcome)
{
    tally_status status =
        embedded_conditions_check(conditions, connection, batch, own_after, outcome);
    for (size_t i = 0; i < batch->record_count && status == TALLY_OK; i++) {
        status = connection_add(connection, &batch->records[i]);
    }
    outcome->first = own_after + 1;
    outcome->last = connection->log.head;
    return status;
}

/* TALLY_CONFLICT means that nothing was added: a lone append was refused, for the reason in its
 * verdict, or the write is costly. */
static tally_status add_appends(struct connection *connection, struct write *write)
{
    const uint64_t head_before = connection->log.head;
    write->costly = false;
    for (size_t i = 0; i < write->append_count; i++) {
        struct append_job *job = &write->appends[i];
        uint64_t head = connection->log.head;
        job->verdict = batch_check_after(job->batch, head, connection->db.call);
        if (job->verdict != TALLY_OK) {
            job->outcome.last = head;
            continue;
        }
        struct conditions conditions =
            write->presearched == NULL ? (struct conditions){0} : write->presearched[i];
        conditions_rewind(&conditions);
        job->verdict = add_batch(connection, job->batch, &conditions, head, &job->outcome);
        if (conditions.costly) {
            write->costly = true;
            return head == head_before ? TALLY_CONFLICT : TALLY_BUSY;
        }
        if (job->verdict != TALLY_OK && job->verdict != TALLY_CONFLICT) {
            return job->verdict;
        }
    }
    bool refused = write->append_count == 1 && write->appends->verdict != TALLY_OK;
    return refused ? TALLY_CONFLICT : TALLY_OK;
}

/* Returns false if the write failed in a way that spoils the transaction. */
static bool perform(struct connection *connection, struct write *write)
{
    struct call *leader_call = connection->db.call;
    connection->db.call = write->ticket.job.call;
    write->status = write->appends != NULL
                        ? add_appends(connection, write)
                        : registers_change(&connection->db, write->change, write->value);
    connection->db.call = leader_call;
    return write->status == TALLY_OK || write->status == TALLY_CONFLICT ||
           write->status == TALLY_OVERFLOW;
}

static bool is_sharing(void *context, const struct group_job *job)
{
    return ((const struct ticket *)job)->sharing;
}

static struct write *write_of(struct group_job *job)
{
    return job == NULL ? NULL : CONTAINER_OF(job, struct write, ticket.job);
}

/* Performs `own` and as many queued writes as fit, chaining their jobs to its own. Returns the one
 * that spoiled the transaction, which is not in the chain, or NULL. */
static struct write *perform_group(struct group *queue, struct connection *connection,
                                   struct write *own)
{
    struct group_job *last = &own->ticket.job;
    size_t bytes = 0;
    struct write *write = own;
    for (size_t count = 1; write != NULL; count++) {
        if (!perform(connection, write)) {
            return write;
        }
        if (write != own) {
            last = last->next = &write->ticket.job;
        }
        for (size_t i = 0; i < write->append_count; i++) {
            bytes += write->appends[i].batch->record_bytes;
        }
        bool full = count == GROUP_MOST_WRITES || bytes >= GROUP_MOST_BYTES;
        write = full ? NULL : write_of(group_take_if(queue, is_sharing, NULL));
    }
    return NULL;
}

/* A write that was refused wrote nothing for certain, but its reason may have been undone. */
static void share_failure(struct write *own, tally_status failure)
{
    const char *message = own->ticket.job.call->message;
    for (struct write *write = own; write != NULL; write = write_of(write->ticket.job.next)) {
        bool refused = write->status != TALLY_OK;
        write->status = refused && failure == TALLY_OUTCOME_UNKNOWN ? TALLY_IO : failure;
        call_fail(write->ticket.job.call, write->status, "%s", message);
    }
}

/* One write's failure is not its neighbours': they go back to the queue, to be done again. */
static void disband(struct group *queue, struct write *own, struct write *spoiler)
{
    while (own->ticket.job.next != NULL) {
        struct group_job *job = own->ticket.job.next;
        own->ticket.job.next = job->next;
        group_give_back(queue, job);
    }
    if (spoiler != own) {
        group_finish(queue, &spoiler->ticket.job, spoiler->status);
    }
}

/* Leaves a final status in `own` and in every write chained to it. */
static void lead(struct group *queue, struct connection *connection, struct write *own)
{
    for (;;) {
        own->status = connection_begin(connection, true);
        struct write *spoiler =
            own->status == TALLY_OK ? perform_group(queue, connection, own) : own;
        tally_status status =
            connection_end(connection, spoiler == NULL ? TALLY_OK : spoiler->status);
        if (spoiler == NULL) {
            if (status != TALLY_OK) {
                share_failure(own, status);
            }
            return;
        }
        disband(queue, own, spoiler);
        if (spoiler == own) {
            return;
        }
    }
}

/* Returns the next follower. */
static struct group_job *wake(struct group *queue, struct group_job *follower)
{
    struct group_job *next = follower->next;
    group_finish(queue, follower, write_of(follower)->status);
    return next;
}

static tally_status submit(struct embedded *embedded, struct write *own, struct call *call)
{
    struct group *queue = &embedded->writer.turns;
    struct connection *connection;
    own->ticket.sharing = true;
    tally_status status = pool_queue(&embedded->writer, &own->ticket, &connection, call);
    if (connection == NULL) {
        return status;
    }
    int64_t started_us = call_now_us(call);
    lead(queue, connection, own);

    /* Followers woken before the next leader starts can be back in time for its commit. That pays
     * for as long as waking them is quick beside a commit. */
    int64_t ended_us = call_now_us(call);
    struct group_job *follower = own->ticket.job.next;
    while (follower != NULL && call_now_us(call) - ended_us < (ended_us - started_us) / 2) {
        follower = wake(queue, follower);
    }
    embedded_return_writer(embedded, connection);
    while (follower != NULL) {
        follower = wake(queue, follower);
    }
    return own->status;
}

static tally_status presearch_and_submit(struct engine *engine, struct append_job *jobs,
                                         size_t count, struct call *call)
{
    struct conditions *conditions = calloc(count, sizeof *conditions);
    if (conditions == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = conditions_presearch(&conditions[i], engine, jobs[i].batch, NULL, call);
    }
    if (status == TALLY_OK) {
        struct write write = {.appends = jobs, .append_count = count, .presearched = conditions};
        status = submit(embedded_of(engine), &write, call);
    }
    free(conditions);
    return status;
}

tally_status embedded_append(struct engine *engine, const struct batch *batch,
                             struct outcome *outcome, struct call *call)
{
    struct append_job job = {batch};
    tally_status status = embedded_append_many(engine, &job, 1, call);
    *outcome = job.outcome;
    return status == TALLY_OK ? job.verdict : status;
}

tally_status embedded_append_many(struct engine *engine, struct append_job *jobs, size_t count,
                                  struct call *call)
{
    struct write write = {.appends = jobs, .append_count = count};
    tally_status status = submit(embedded_of(engine), &write, call);
    if (write.costly && (status == TALLY_CONFLICT || status == TALLY_BUSY)) {
        status = presearch_and_submit(engine, jobs, count, call);
    }
    return status == TALLY_CONFLICT ? TALLY_OK : status;
}

tally_status embedded_register_change(struct engine *engine, const struct register_change *change,
                                      int64_t *value, struct call *call)
{
    return submit(embedded_of(engine), &(struct write){.change = change, .value = value}, call);
}

static tally_status replay(struct connection *connection, struct stream *stream,
                           struct conditions *conditions, struct outcome *outcome,
                           struct call *call)
{
    uint64_t own_after = connection->log.head;
    const struct batch *batch = NULL;
    spool_rewind(stream);
    conditions_rewind(conditions);
    tally_status status = spool_next(stream, &batch, call);
    while (status == TALLY_OK && batch != NULL) {
        status = batch_check_after(batch, own_after, call);
        if (status == TALLY_OK) {
            status = add_batch(connection, batch, conditions, own_after, outcome);
        }
        if (status == TALLY_OK) {
            status = spool_next(stream, &batch, call);
        }
        if (status == TALLY_OK && batch != NULL) {
            status = call_check_cancelled(call);
        }
    }
    return status;
}

static tally_status commit_stream(struct stream *stream, struct conditions *conditions,
                                  struct outcome *outcome, struct call *call)
{
    struct embedded *embedded = embedded_of(stream->engine);
    struct connection *connection;
    tally_status status = embedded_take_writer(embedded, &connection, call);
    if (connection == NULL) {
        return status;
    }
    status = connection_begin(connection, true);
    if (status == TALLY_OK) {
        status = replay(connection, stream, conditions, outcome, call);
    }
    status = connection_end(connection, status);
    embedded_return_writer(embedded, connection);
    return status;
}

tally_status embedded_stream_commit(struct stream *stream, struct outcome *outcome,
                                    struct call *call)
{
    struct conditions conditions = {0};
    tally_status status = commit_stream(stream, &conditions, outcome, call);
    if (!conditions.costly) {
        return status;
    }
    status = conditions_presearch(&conditions, stream->engine, NULL, stream, call);
    return status == TALLY_OK ? commit_stream(stream, &conditions, outcome, call) : status;
}
