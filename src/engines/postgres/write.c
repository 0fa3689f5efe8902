/* Committing a group in one transaction, and the choice between that, bulk.c and stager.c. */
#include "engines/postgres/write.h"

#include "core/spool.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/limits.h"
#include "engines/postgres/reclaim.h"
#include "engines/postgres/stager.h"

/* Appends share a transaction only while they would surely fit one of DSQL's together, and on
 * PostgreSQL a message that is sent well within a turn. */
#define SHARED_ROWS (DSQL_MAX_ROWS - 1)
#define SHARED_BYTES MIB

/* An append with more query items is searched for before its turn. */
#define MOST_ITEMS_IN_TURN 64

/* After so many commits that found the head moved, it locks the head row first. Writers that take
 * no turns would otherwise starve it. */
#define MOST_LOSSES 8

/* What lasts through the attempts at one group. */
struct attempts {
    struct sql_engine *sql;
    struct commit_group *group;
    bool locked_out;  /* the last one gave up waiting for a lock */
    bool reclaimed;   /* one has removed staged rows */
    bool partly_done; /* one has committed part of a deletion */
};

/* What the members so far may need of a transaction. */
struct footprint {
    const struct sql_head_row *head_row;
    uint64_t last; /* position */
    size_t rows;
    size_t bytes;
};

static size_t most_rows_of(const struct batch *batch)
{
    size_t rows = 0;
    for (size_t i = 0; i < batch->record_count; i++) {
        rows += sql_most_rows_of(&batch->records[i]);
    }
    return rows;
}

static size_t items_of(const struct batch *batch)
{
    size_t items = 0;
    for (size_t i = 0; i < batch->condition_count; i++) {
        items += batch->conditions[i].query.item_count;
    }
    return items;
}

static bool fits(void *context, const struct write *write)
{
    struct footprint *footprint = context;
    const struct batch *batch = write->batch;

    /* One that was queued after the head row was read may know of a later head. */
    for (size_t i = 0; i < batch->condition_count; i++) {
        if (batch->conditions[i].after > footprint->head_row->head) {
            return false;
        }
    }
    size_t rows = footprint->rows + most_rows_of(batch);
    if (rows > SHARED_ROWS || footprint->bytes + batch->record_bytes > SHARED_BYTES ||
        sql_is_staged(footprint->head_row, footprint->last + batch->record_count)) {
        return false;
    }
    footprint->last += batch->record_count;
    footprint->rows = rows;
    footprint->bytes += batch->record_bytes;
    return true;
}

tally_status sql_write_store_locked(struct sql_connection *connection, struct sql_pack *pack,
                                    bool commit)
{
    struct sql_step steps[SQL_MAX_STEPS];
    size_t count = 0;
    tally_status status = sql_pack_finish(pack, steps, &count, connection->call);
    if (status == TALLY_OK && connection->server->config.dsql_rules &&
        !dsql_fits(pack->row_count + 1, pack->byte_count + KIB)) {
        status =
            sql_require_format_2(connection, "an append beyond the limits of one DSQL transaction");
        status = status == TALLY_OK
                     ? call_fail(connection->call, TALLY_BUSY, "the store was being upgraded")
                     : status;
    }
    if (status == TALLY_OK && commit) {
        steps[count] = sql_head_row_step(connection, (struct sql_head_row){.head = pack->head});
        steps[count].joined = count > 0 && steps[count - 1].statement == SQL_ADD_POSTINGS;
        count++;
        status = sql_commit(connection, steps, count);
    } else if (status == TALLY_OK) {
        status = sql_run_whole(connection, steps, count);
    }
    sql_pack_clear(pack);
    return status;
}

/* One attempt at a group of appends. */
struct appending {
    struct sql_connection *connection;
    struct attempts *attempts;
    bool locks; /* the head row from the start, instead of taking a turn */
    struct sql_head_row head_row;
    struct sql_prefilter prefilter;
    struct sql_pack pack;
    struct sql_step rows[2]; /* that store the pack */
};

/* Packs the members that have not been refused. */
static void pack_members(struct appending *appending, uint64_t head)
{
    sql_pack_free(&appending->pack);
    appending->pack = sql_pack_start(appending->connection, head);
    for (struct write *write = appending->attempts->group->first; write != NULL;
         write = write->next) {
        for (size_t i = 0; write->status == TALLY_OK && i < write->batch->record_count; i++) {
            sql_pack_add(&appending->pack, &write->batch->records[i]);
        }
    }
}

static tally_status finish_pack(struct appending *appending)
{
    size_t count = 0;
    tally_status status =
        sql_pack_finish(&appending->pack, appending->rows, &count, appending->connection->call);
    assert(status != TALLY_OK || (count == 2 && appending->rows[0].statement == SQL_ADD_CHUNKS));
    return status;
}

static tally_status commit_unless_moved(struct appending *appending)
{
    struct sql_connection *connection = appending->connection;
    const struct sql_step *rows = appending->rows;
    struct sql_step steps[3] = {
        sql_brief_wait_step(connection),
        {.statement = SQL_APPEND,
         .values = {sql_number(appending->head_row.head), sql_number(appending->pack.head),
                    rows[0].values[0], rows[0].values[1], rows[1].values[0], rows[1].values[1],
                    rows[1].values[2]}},
    };
    tally_status status = sql_commit(connection, steps, 2);
    if (status == TALLY_OK && PQntuples(steps[1].result) == 0) {
        appending->attempts->group->first->setbacks++;
        appending->attempts->sql->is_alone = false;
        return sql_head_row_fail_moved(connection);
    }
    return status;
}

static void take_members(struct commit_group *group, const struct sql_head_row *head_row,
                         uint64_t head)
{
    assert(group->count == 1);
    const struct batch *batch = group->first->batch;
    struct footprint footprint = {.head_row = head_row,
                                  .last = head + batch->record_count,
                                  .rows = most_rows_of(batch),
                                  .bytes = batch->record_bytes};
    while (commit_take(group, fits, &footprint) != NULL) {
    }
}

/* Runs the `count` steps, and in the same round trip does what the members need if they are to
 * follow `head`: the prefilter, and the sending of their events as if all were to pass. */
static tally_status run_ahead(struct appending *appending, uint64_t head, struct sql_step *steps,
                              size_t count)
{
    struct sql_step *prefilter = &steps[count];
    sql_prefilter_group(&appending->prefilter, appending->attempts->group, head, steps, &count);
    if (!appending->locks) {
        pack_members(appending, head);
        if (finish_pack(appending) == TALLY_OK) {
            appending->rows[0].values[1].sent = true;
            steps[count++] = (struct sql_step){.statement = SQL_SET_PAYLOAD,
                                               .values = {appending->rows[0].values[1]}};
        }
    }
    for (size_t i = 1; i < count; i++) {
        steps[i].joined = true;
    }
    tally_status status = count > 0 ? sql_run(appending->connection, steps, count) : TALLY_OK;
    sql_prefilter_take(&appending->prefilter,
                       prefilter->statement == SQL_PREFILTER ? prefilter->result : NULL);
    return status;
}

/* Refuses a store that is being imported into, and clears staged rows out of the leader's way. */
static tally_status require_room(struct appending *appending, tally_status status)
{
    struct attempts *attempts = appending->attempts;
    const struct sql_head_row *head_row = &appending->head_row;
    status = sql_head_row_require_no_import(status, head_row, appending->connection->call);
    uint64_t last = head_row->head + attempts->group->first->batch->record_count;
    if (status == TALLY_OK &&
        sql_is_staged(head_row, attempts->reclaimed ? last : TALLY_MAX_POSITION)) {
        attempts->reclaimed = true;
        return sql_reclaim_and_retry(appending->connection, last);
    }
    return status;
}

/* Takes the members first, so that one round trip reads the head and does all that precedes the
 * commit. With nothing to send ahead, the prefilter is made for any head. */
static tally_status begin_with_members(struct appending *appending)
{
    struct sql_connection *connection = appending->connection;
    take_members(appending->attempts->group, &(struct sql_head_row){.head = UINT64_MAX}, 0);
    struct sql_step steps[5] = {sql_begin_step(connection), {.statement = SQL_AWAIT_TURN}};
    size_t at = appending->locks ? 1 : 2;
    steps[at] = sql_head_row_read_step(connection, appending->locks);
    uint64_t head = appending->locks ? UINT64_MAX : appending->attempts->sql->last_head;
    bool whole = false;
    tally_status status = run_ahead(appending, head, steps, at + 1);
    if (status == TALLY_OK && PQtransactionStatus(connection->pg) != PQTRANS_INTRANS) {
        /* AWS does not document that a transaction outlasts a message of several statements. */
        return call_fail(connection->call, TALLY_IO, "the server kept no transaction after BEGIN");
    }
    if (status == TALLY_OK) {
        status = sql_head_row_take(connection, &steps[at], &appending->head_row, &whole);
    }
    if (status == TALLY_OK && !whole) {
        connection->transient = true;
        return call_fail(connection->call, TALLY_BUSY, "the store was being upgraded");
    }
    appending->rows[0].values[1].sent &= appending->head_row.head == head;
    return require_room(appending, status);
}

static tally_status take_turn(struct sql_connection *connection, bool locked_out,
                              struct sql_head_row *head_row)
{
    tally_status status =
        locked_out ? sql_await_row(connection, (struct sql_step){.statement = SQL_LOCK_HEAD_ROW})
                   : TALLY_OK;
    struct sql_step steps[3] = {sql_begin_step(connection), {.statement = SQL_AWAIT_TURN}};
    return status == TALLY_OK ? sql_head_row_get_after(connection, steps, 2, head_row) : status;
}

/* Waits alone, and then takes all the members that have queued meanwhile. */
static tally_status begin_alone(struct appending *appending)
{
    struct sql_connection *connection = appending->connection;
    struct sql_head_row *head_row = &appending->head_row;
    tally_status status = require_room(
        appending, appending->locks
                       ? sql_head_row_lock(connection, head_row)
                       : take_turn(connection, appending->attempts->locked_out, head_row));
    if (status != TALLY_OK) {
        return status;
    }
    take_members(appending->attempts->group, head_row, head_row->head);
    return run_ahead(appending, head_row->head, (struct sql_step[2]){0}, 0);
}

static tally_status resolve_and_commit(struct appending *appending)
{
    struct commit_group *group = appending->attempts->group;
    const uint64_t head = appending->head_row.head;
    struct sql_finder finder = sql_finder_of(appending->connection);
    finder.in_turn = true;
    finder.answered = &appending->prefilter;
    tally_status status = conditions_resolve(&finder.finder, group, head);
    uint64_t last = head;
    bool as_sent = appending->rows[0].values[1].sent;
    for (struct write *write = group->first; write != NULL && status == TALLY_OK;
         write = write->next) {
        assert(write->status != TALLY_OK || write->outcome.first == last + 1); /* 2 */
        last = write->status == TALLY_OK ? write->outcome.last : last;
        as_sent &= write->status == TALLY_OK;
    }
    if (status != TALLY_OK || last == head) {
        return status;
    }
    if (!as_sent) {
        pack_members(appending, head);
    }
    assert(appending->pack.head == last);               /* 2 */
    assert(!sql_is_staged(&appending->head_row, last)); /* 4 */
    if (appending->locks) {
        return sql_write_store_locked(appending->connection, &appending->pack, true); /* 3 */
    }
    status = as_sent ? TALLY_OK : finish_pack(appending);
    return status == TALLY_OK ? commit_unless_moved(appending) : status; /* 3 */
}

/* Invariants:
 *
 * 1. The prefilter sees all that lies at or below the head. Events that were sent ahead are stored
 *    only if that head is the one they were packed for, and every member has passed.
 * 2. Conditions are checked up to that head, and those that pass get the positions after it.
 * 3. The transaction commits only if the head is still that one. On DSQL it has locked the head row
 *    from the start. On PostgreSQL its last message locks, compares, writes and commits, so the row
 *    never waits for a client. Writers take turns so that the comparison nearly always holds, but a
 *    turn lapses by itself, and safety does not rest on it.
 * 4. No position is given out that a stager may have rows for. Each group removes a page of
 *    the rows that a dead stager has left, and more if it needs their positions. */
static tally_status commit_batches(struct sql_connection *connection, struct attempts *attempts)
{
    struct sql_engine *sql = attempts->sql;
    bool dsql = connection->server->config.dsql_rules;
    struct appending appending = {.connection = connection,
                                  .attempts = attempts,
                                  .locks = dsql || attempts->group->first->setbacks >= MOST_LOSSES};
    bool may_wait = attempts->locked_out || attempts->reclaimed ||
                    (!dsql && (appending.locks || !sql->is_alone));
    tally_status status = may_wait ? begin_alone(&appending) : begin_with_members(&appending);
    if (status == TALLY_OK) {
        sql->is_alone = attempts->group->count == 1 && appending.head_row.head == sql->last_head;
        sql->last_head = appending.head_row.head;
        status = resolve_and_commit(&appending);
    }
    for (const struct write *write = attempts->group->first; write != NULL && status == TALLY_OK;
         write = write->next) {
        sql->last_head = write->status == TALLY_OK ? write->outcome.last : sql->last_head;
    }
    sql_prefilter_free(&appending.prefilter);
    sql_pack_free(&appending.pack);
    return status;
}

static tally_status attempt(struct sql_connection *connection, void *context)
{
    struct attempts *attempts = context;
    struct commit_group *group = attempts->group;
    struct write *leader = group->first;
    connection->group = group;
    tally_status status;
    if (leader->change != NULL) {
        status =
            sql_commit_changes(connection, group, attempts->locked_out, &attempts->partly_done);
    } else if (leader->batch != NULL) {
        status = commit_batches(connection, attempts);
    } else {
        status = sql_write_locked(connection, leader);
    }
    attempts->locked_out = sql_state_in(connection, SQL_LOCK_TIMED_OUT);
    if (status != TALLY_OK && connection->transient) {
        commit_release(group);
    }
    return status;
}

static bool is_large(const struct sql_pool *pool, const struct write *write)
{
    return write->change == NULL &&
           (write->stream != NULL || write->batch->record_bytes > SHARED_BYTES ||
            (pool->server.config.dsql_rules && most_rows_of(write->batch) > SHARED_ROWS));
}

/* A large append gets here only under DSQL's rules, and its presearch has read the format. In
 * format 1 it must fit one transaction. */
tally_status sql_commit_group(struct engine *engine, struct commit_group *group)
{
    struct sql_pool *pool = &sql_engine_of(engine)->pool;
    if (is_large(pool, group->first) && atomic_load(&pool->server.format) >= 2) {
        return sql_append_staged(pool, group->first, &group->call);
    }
    struct attempts attempts = {.sql = sql_engine_of(engine), .group = group};
    tally_status status = sql_pool_run(pool, attempt, &attempts, &group->call);
    return status != TALLY_OK && attempts.partly_done
               ? call_wrap(&group->call, TALLY_OUTCOME_UNKNOWN,
                           "some of the counter's keys are gone; delete it again")
               : status;
}

tally_status sql_write_presearch(struct sql_connection *connection, void *write)
{
    struct sql_finder finder = sql_finder_of(connection);
    return conditions_presearch(&finder.finder, write);
}

/* On DSQL even a large append takes its place in the queue, so as not to conflict with its own
 * handle's. */
tally_status sql_prepare(struct engine *engine, struct write *write)
{
    struct sql_pool *pool = &sql_engine_of(engine)->pool;
    if (write->change != NULL) {
        return TALLY_OK;
    }
    if (!pool->server.config.dsql_rules && is_large(pool, write)) {
        write->done = true;
        return sql_write_bulk(pool, write);
    }
    bool is_costly =
        write->deferred || is_large(pool, write) || items_of(write->batch) > MOST_ITEMS_IN_TURN;
    return is_costly ? sql_pool_run(pool, sql_write_presearch, write, write->call) : TALLY_OK;
}

/* A stream of one small batch can share a commit. */
tally_status sql_stream_commit(struct stream *stream, struct outcome *outcome, struct call *call)
{
    struct write write = {.call = call, .stream = stream};
    const struct batch *first = NULL;
    tally_status status = spool_record_bytes(stream) <= SHARED_BYTES
                              ? write_next_batch(&write, &first, call)
                              : TALLY_OK;
    if (first != NULL && first->record_bytes == spool_record_bytes(stream)) {
        write = (struct write){.call = call, .batch = first};
    }
    status = status == TALLY_OK ? commit_write(stream->engine, &write) : status;
    *outcome = write.outcome;
    return status;
}
