/* The stager takes a lease on the head row, writes its rows above the head in pieces of one
 * transaction each, and publishes them by moving the head. Invariants:
 *
 * 1. Rows above the head lie at or above the head row's `staged_from`, and no other append commits
 *    a position that high. A lease starts with `staged_from` just above the head, and no such rows.
 * 2. Every transaction of a stager's writes the head row, after it has found its own id there.
 *    Whoever removes a staged row takes that id away in the same transaction. So a stager
 *    that still has its lease has all its rows, and one that has lost it can commit nothing.
 * 3. No row names positions of two pieces, and a piece fits one transaction. So whatever a stager
 *    leaves can be removed from the bottom up (reclaim.h).
 *
 * The lease's time only tells others when they may revoke it. Safety rests on no clock. */
#include "engines/postgres/stager.h"

#include "engines/postgres/client/limits.h"
#include "engines/postgres/conditions.h"
#include "engines/postgres/pack.h"
#include "engines/postgres/reclaim.h"

/* Far below DSQL's limit, so that a slow network still sends a piece well within a lease. */
#define PIECE_BYTES MIB

/* For each answer, while it cleans up after a failure. */
#define CLEANUP_WAIT_US (2 * SECOND_US)
#define CANCELLED_CLEANUP_WAIT_US (250 * MILLISECOND_US)

struct stager {
    struct write *write;

    /* Each request for the lease has the next id, so one that arrives late is not mistaken for the
     * lease in use. */
    uint64_t first_id;
    uint64_t id;

    uint64_t head; /* under the lease */
    uint64_t last; /* the last position staged */

    /* The piece under way. */
    const struct batch *batch;
    size_t from;
    size_t to;

    bool in_flight; /* an earlier attempt at this transaction may have committed */
};

static tally_status fail_revoked(struct sql_connection *connection)
{
    connection->transient = false;
    return call_fail(connection->call, TALLY_BUSY,
                     "the append stalled, and another writer revoked its lease");
}

/* One statement, so that on DSQL it is over before a small append could conflict with it. */
static tally_status take_lease(struct sql_connection *connection, void *context)
{
    struct stager *stager = context;
    struct sql_step take = {.statement = SQL_TAKE_LEASE,
                            .values = {sql_number(++stager->id), sql_number(stager->first_id),
                                       sql_text(connection->server->lease_ms)}};
    tally_status status = sql_run(connection, &take, 1);
    if (status != TALLY_OK || PQntuples(take.result) == 1) {
        stager->head = stager->last = status == TALLY_OK ? sql_number_at(take.result, 0, 0) : 0;
        return status;
    }
    return sql_reclaim_and_retry(connection, TALLY_MAX_POSITION);
}

/* PostgreSQL, unlike DSQL, would let a stopped stager keep the head row's lock beyond its lease. */
static tally_status begin(struct sql_connection *connection, struct sql_head_row *head_row)
{
    struct sql_step limit = {.statement = SQL_LIMIT_STALL,
                             .values = {sql_text(connection->server->lease_ms)}};
    tally_status status = sql_head_row_lock(connection, head_row);
    return status == TALLY_OK && !connection->server->config.aurora ? sql_run(connection, &limit, 1)
                                                                    : status;
}

/* If the outcome is unknown, the next attempt finds it out. Both write the head row, so at most one
 * of them commits. */
static tally_status commit(struct stager *stager, struct sql_connection *connection,
                           struct sql_step *steps, size_t count)
{
    tally_status status = sql_commit(connection, steps, count);
    if (status == TALLY_OUTCOME_UNKNOWN) {
        stager->in_flight = connection->transient = true;
    }
    return status;
}

static tally_status check_conditions(struct sql_connection *connection, void *context)
{
    struct stager *stager = context;
    struct sql_finder finder = sql_finder_of(connection);
    struct placement placement = {
        .head = stager->head, .first = stager->last + 1, .earlier_stored = true};
    tally_status status = conditions_check(&finder.finder, stager->write, stager->batch, placement);
    if (status != TALLY_CONFLICT && status != TALLY_DAMAGED) {
        return status;
    }

    /* What it found above the head counts only if those rows were still its own. */
    struct sql_head_row head_row = {0};
    tally_status looked = sql_head_row_get(connection, &head_row);
    return looked != TALLY_OK                 ? looked
           : head_row.stager_id == stager->id ? status
                                              : fail_revoked(connection);
}

static size_t end_of_piece(const struct batch *batch, size_t from)
{
    size_t rows = 1; /* the head row */
    size_t bytes = 0;
    size_t to = from;
    while (to < batch->record_count && bytes < PIECE_BYTES &&
           (rows += sql_most_rows_of(&batch->records[to])) <= DSQL_MAX_ROWS) {
        bytes += batch->records[to++].encoded.size;
    }
    assert(to > from);
    return to;
}

static tally_status stage_piece(struct sql_connection *connection, void *context)
{
    struct stager *stager = context;
    struct sql_head_row head_row = {0};
    tally_status status = begin(connection, &head_row);
    if (status != TALLY_OK || head_row.stager_id != stager->id) { /* 2 */
        return status == TALLY_OK ? fail_revoked(connection) : status;
    }
    assert(head_row.head == stager->head);            /* 1 */
    assert(head_row.staged_from == stager->head + 1); /* 1 */

    if (stager->in_flight) {
        struct sql_step next = {.statement = SQL_NEXT_CHUNK, .values = {sql_number(stager->last)}};
        status = sql_run(connection, &next, 1);
        if (status != TALLY_OK || PQntuples(next.result) > 0) {
            return status;
        }
    }
    struct sql_pack pack = sql_pack_start(connection, stager->last);
    for (size_t i = stager->from; i < stager->to; i++) {
        sql_pack_add(&pack, &stager->batch->records[i]);
    }
    struct sql_step steps[4] = {
        {.statement = SQL_RENEW_LEASE, .values = {sql_text(connection->server->lease_ms)}}}; /* 2 */
    size_t count = 1;
    status = sql_pack_finish(&pack, steps, &count, connection->call);
    if (status == TALLY_OK) {
        assert(dsql_fits(pack.row_count + 1, pack.byte_count + KIB)); /* 3 */
        status = commit(stager, connection, steps, count);
    }
    sql_pack_free(&pack);
    return status;
}

/* The id stays in the head row until the next lease, as proof for an attempt whose answer is lost.
 */
static tally_status publish(struct sql_connection *connection, void *context)
{
    struct stager *stager = context;
    struct sql_head_row head_row = {0};
    tally_status status = begin(connection, &head_row);
    if (status != TALLY_OK || head_row.stager_id != stager->id) { /* 2 */
        return status == TALLY_OK ? fail_revoked(connection) : status;
    }
    if (head_row.staged_from == 0) {
        assert(stager->in_flight);
        return TALLY_OK;
    }
    assert(head_row.head == stager->head); /* 1 */
    struct sql_step steps[2] = {{.statement = SQL_PUBLISH, .values = {sql_number(stager->last)}}};
    return commit(stager, connection, steps, 1);
}

static tally_status give_up_lease(struct sql_connection *connection, void *context)
{
    const struct stager *stager = context;
    return sql_reclaim(connection, stager->id, stager->last);
}

/* What this leaves, the next writers remove. A caller who has cancelled waits for one page only. */
static void abandon(struct sql_pool *pool, struct stager *stager, bool cancelled, struct call *call)
{
    struct call cleanup;
    call_init(&cleanup, call->host,
              LESSER(call->timeout_us, cancelled ? CANCELLED_CLEANUP_WAIT_US : CLEANUP_WAIT_US));
    if (cancelled) {
        stager->last = 0;
    } else {
        cleanup.cancelled = call->cancelled;
        cleanup.context = call->context;
    }
    sql_pool_run(pool, give_up_lease, stager, &cleanup);
    cost_add(&call->cost, &cleanup.cost);
}

tally_status sql_append_staged(struct sql_pool *pool, struct write *write, struct call *call)
{
    uint64_t id = 1 + (call->host->random(call->host) >> 2);
    struct stager stager = {.write = write, .first_id = id, .id = id};
    tally_status status = sql_pool_run(pool, take_lease, &stager, call);
    if (status != TALLY_OK && status != TALLY_CANCELLED) {
        return status;
    }
    while (status == TALLY_OK &&
           (status = write_next_batch(write, &stager.batch, call)) == TALLY_OK &&
           stager.batch != NULL) {
        status = sql_pool_run(pool, check_conditions, &stager, call);
        for (stager.from = 0; status == TALLY_OK && stager.from < stager.batch->record_count;
             stager.from = stager.to) {
            stager.to = end_of_piece(stager.batch, stager.from);
            status = sql_pool_run(pool, stage_piece, &stager, call);
            status = status == TALLY_OK ? call_check_cancelled(call) : status;
            stager.last += stager.to - stager.from;
            stager.in_flight = false;
        }
    }
    if (status == TALLY_OK) {
        assert(write->outcome.first == stager.head + 1 && write->outcome.last == stager.last);
        status = sql_pool_run(pool, publish, &stager, call);
    }
    if (status != TALLY_OK && stager.in_flight) {
        return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the append may or may not be published");
    }
    if (status != TALLY_OK) {
        abandon(pool, &stager, status == TALLY_CANCELLED, call);
    }
    return status;
}
