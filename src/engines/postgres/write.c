/* Appends of one batch. A transaction reads the log's head row, judges the guards, stores the rows
 * and moves the head row. The thread that leads it also does the appends that are queued behind.
 * Nobody hears of a result, not even a conflict, before the commit: it may rest on a neighbour's
 * events.
 *
 * On PostgreSQL the head row's row is locked only by the last message, which commits if the head is
 * still the one that was read. Writers take turns so that it nearly always is, but a turn lapses by
 * itself, and safety does not rest on it. */
#include "engines/postgres/write.h"

#include "core/pending.h"
#include "core/spool.h"
#include "engines/postgres/client/limits.h"
#include "engines/postgres/share.h"

/* Appends share a transaction only while they would surely fit one of DSQL's together, and on
 * PostgreSQL a message that is sent well within a turn. */
#define SHARED_ROWS (DSQL_MAX_ROWS - 1)
#define SHARED_BYTES MIB

/* What an append may make others wait for. One that needs more searches ahead, and joins again. */
#define MOST_ITEMS_IN_TURN 64
#define MOST_STEPS_IN_TURN 4

/* After so many it locks the head row first, as writers that take no turns would otherwise starve
 * it. */
#define MOST_LOSSES 8

struct member {
    struct sql_share share;
    struct sql_write write;
    size_t most_rows;
    size_t first_probe;
    bool searched_ahead;
    bool deferred; /* it is to search ahead; its status means nothing */
};

struct transaction {
    struct sql_connection *connection;
    uint64_t head; /* as read from the head row */
    struct sql_pack pack;

    /* What the appends gathered so far may need. */
    size_t most_rows;
    size_t bytes;
};

static struct member *next_member(const struct member *member)
{
    return (struct member *)sql_share_next(&member->share);
}

static size_t most_rows_of(const struct batch *batch)
{
    size_t rows = 0;
    for (size_t i = 0; i < batch->record_count; i++) {
        rows += batch->records[i].tag_count + 2; /* and its type, and its chunk */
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

static bool fits(void *context, const struct sql_share *other)
{
    struct transaction *transaction = context;
    const struct member *member = (const struct member *)other;
    const struct batch *batch = member->write.batch;

    if (batch == NULL) {
        return false;
    }
    /* One that was queued after the head row was read may know of a later head. */
    for (size_t i = 0; i < batch->condition_count; i++) {
        if (batch->conditions[i].after > transaction->head) {
            return false;
        }
    }
    if (transaction->most_rows + member->most_rows > SHARED_ROWS ||
        transaction->bytes + batch->record_bytes > SHARED_BYTES) {
        return false;
    }
    transaction->most_rows += member->most_rows;
    transaction->bytes += batch->record_bytes;
    return true;
}

tally_status sql_write_report(struct sql_write *write, const struct batch *batch,
                              struct sql_verdict verdict)
{
    if (verdict.condition == batch->condition_count) {
        return TALLY_OK;
    }
    write->outcome->command = batch->conditions[verdict.condition].command;
    write->outcome->match = verdict.match;
    return TALLY_CONFLICT;
}

static struct sql_scope scope_of(const struct transaction *transaction, const struct member *member)
{
    return (struct sql_scope){.after = member->write.searched, .through = transaction->head};
}

/* Sets the member's status. `ahead` has the events of the other appends in the pack. */
static tally_status judge(struct transaction *transaction, struct member *member,
                          const struct sql_prefilter *prefilter, struct pending *ahead)
{
    struct call *call = transaction->connection->call;
    const struct batch *batch = member->write.batch;
    struct sql_verdict verdict = {0};
    tally_status status = pending_check_own(batch, transaction->pack.head + 1, &verdict.condition,
                                            &verdict.match, call);
    for (size_t i = 0; i < verdict.condition && status == TALLY_OK; i++) {
        const struct condition *condition = &batch->conditions[i];
        uint64_t match = 0;
        status = pending_find(ahead, &condition->query, condition->after, UINT64_MAX, &match, call);
        verdict = match == 0 ? verdict : (struct sql_verdict){i, match};
    }
    size_t steps_left = member->searched_ahead ? SIZE_MAX : MOST_STEPS_IN_TURN + 1;
    if (status == TALLY_OK) {
        status = sql_conditions_search(transaction->connection, prefilter, member->first_probe,
                                       batch, scope_of(transaction, member), &steps_left, &verdict);
    }
    member->deferred = steps_left == 0;
    member->share.status =
        member->deferred ? TALLY_BUSY : sql_write_report(&member->write, batch, verdict);
    return status;
}

static tally_status admit(struct transaction *transaction, struct member *member,
                          struct pending *ahead)
{
    const struct batch *batch = member->write.batch;
    struct outcome *outcome = member->write.outcome;
    outcome->first = transaction->pack.head + 1;
    for (size_t i = 0; i < batch->record_count; i++) {
        sql_pack_add(&transaction->pack, &batch->records[i]);
    }
    outcome->last = transaction->pack.head;
    return next_member(member) == NULL
               ? TALLY_OK
               : pending_add(ahead, batch, outcome->first, transaction->connection->call);
}

/* Puts in the pack each member of the chain whose guards hold. */
static tally_status add_members(struct transaction *transaction, struct member *first)
{
    struct sql_prefilter prefilter = {0};
    struct pending ahead = {0};
    for (struct member *member = first; member != NULL; member = next_member(member)) {
        member->first_probe = prefilter.probe_count;
        sql_prefilter_add(&prefilter, member->write.batch, scope_of(transaction, member));
    }
    tally_status status = sql_prefilter_run(&prefilter, transaction->connection);
    for (struct member *member = first; member != NULL && status == TALLY_OK;
         member = next_member(member)) {
        status = judge(transaction, member, &prefilter, &ahead);
        if (status == TALLY_OK && member->share.status == TALLY_OK) {
            status = admit(transaction, member, &ahead);
        }
    }
    pending_free(&ahead);
    sql_prefilter_free(&prefilter);
    return status;
}

tally_status sql_write_store_locked(struct sql_connection *connection, struct sql_pack *pack,
                                    bool commit)
{
    struct sql_step steps[SQL_MAX_STEPS];
    size_t count = 0;
    tally_status status = sql_pack_finish(pack, steps, &count, connection->call);
    if (status == TALLY_OK && connection->server->config.dsql_rules) {
        status = dsql_require_fit("append", pack->row_count + 1, pack->byte_count + KIB,
                                  connection->call);
    }
    if (status == TALLY_OK && commit) {
        steps[count++] = sql_head_row_step(connection, (struct sql_head_row){pack->head, 0});
        status = sql_commit(connection, steps, count);
    } else if (status == TALLY_OK) {
        status = sql_run_whole(connection, steps, count);
    }
    sql_pack_clear(pack);
    return status;
}

static tally_status commit_unless_moved(struct transaction *transaction, struct sql_write *own)
{
    struct sql_connection *connection = transaction->connection;
    struct sql_step rows[2];
    size_t count = 0;
    tally_status status = sql_pack_finish(&transaction->pack, rows, &count, connection->call);
    if (status != TALLY_OK) {
        return status;
    }
    assert(count == 2 && rows[0].statement == SQL_ADD_CHUNKS);
    struct sql_step steps[3] = {
        sql_brief_wait_step(connection),
        {.statement = SQL_APPEND,
         .values = {sql_number(transaction->head), sql_number(transaction->pack.head),
                    rows[0].values[0], rows[0].values[1], rows[1].values[0], rows[1].values[1],
                    rows[1].values[2]}},
    };
    status = sql_commit(connection, steps, 2);
    if (status == TALLY_OK && PQntuples(steps[1].result) == 0) {
        own->losses++;
        return sql_head_row_fail_moved(connection);
    }
    return status;
}

static tally_status take_turn(struct sql_connection *connection, const struct sql_share *own,
                              struct sql_head_row *head_row)
{
    tally_status status =
        own->locked_out
            ? sql_await_row(connection, (struct sql_step){.statement = SQL_LOCK_HEAD_ROW})
            : TALLY_OK;
    struct sql_step steps[3] = {sql_begin_step(connection), {.statement = SQL_AWAIT_TURN}};
    return status == TALLY_OK ? sql_head_row_get_after(connection, steps, 2, head_row) : status;
}

static tally_status attempt(struct sql_connection *connection, void *context)
{
    struct member *own = context;
    const struct batch *batch = own->write.batch;
    bool locks = connection->server->config.dsql_rules || own->write.losses >= MOST_LOSSES;
    struct sql_head_row head_row = {0};
    tally_status status = locks ? sql_head_row_lock(connection, &head_row)
                                : take_turn(connection, &own->share, &head_row);
    if ((status = sql_head_row_require_no_import(status, &head_row, connection->call)) !=
            TALLY_OK ||
        (status = batch_check_after(batch, head_row.head, connection->call)) != TALLY_OK) {
        return status;
    }
    struct transaction transaction = {.connection = connection,
                                      .head = head_row.head,
                                      .pack = sql_pack_start(connection, head_row.head),
                                      .most_rows = own->most_rows,
                                      .bytes = batch->record_bytes};
    sql_share_gather(&own->share, connection, fits, &transaction);
    status = add_members(&transaction, own);
    if (status == TALLY_OK && transaction.pack.head > head_row.head) {
        status = locks ? sql_write_store_locked(connection, &transaction.pack, true)
                       : commit_unless_moved(&transaction, &own->write);
    }
    sql_pack_free(&transaction.pack);
    return status;
}

tally_status sql_append(struct engine *engine, const struct batch *batch, struct outcome *outcome,
                        struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    struct member own = {.write = {.batch = batch, .outcome = outcome},
                         .most_rows = most_rows_of(batch),
                         .deferred = items_of(batch) > MOST_ITEMS_IN_TURN};
    if (batch->record_bytes > SHARED_BYTES && !sql->pool.server.config.dsql_rules) {
        return sql_write_bulk(&sql->pool, &own.write, call);
    }
    for (;;) {
        own.searched_ahead |= own.deferred;
        tally_status status =
            own.deferred ? sql_write_search_ahead(&sql->pool, &own.write, call) : TALLY_OK;
        if (status != TALLY_OK) {
            return status;
        }
        own.deferred = false;
        status = sql_share_submit(&own.share, &sql->appends, &sql->pool, attempt, call);
        if (status != TALLY_BUSY || !own.deferred) {
            return status;
        }
    }
}

/* What cannot fit is refused without waiting for the rest of it. */
tally_status sql_stream_stage(struct stream *stream, const struct batch *batch,
                              struct outcome *outcome, struct call *call)
{
    tally_status status = spool_stage(stream, batch, outcome, call);
    return status == TALLY_OK && sql_engine_of(stream->engine)->pool.server.config.dsql_rules
               ? dsql_require_fit("append", 0, spool_record_bytes(stream), call)
               : status;
}

static tally_status attempt_stream(struct sql_connection *connection, void *context)
{
    return sql_write_locked(connection, &((struct member *)context)->write);
}

/* On DSQL a stream takes its place in the queue, or it would lose to its own handle's appends. */
tally_status sql_stream_commit(struct stream *stream, struct outcome *outcome, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(stream->engine);
    struct member own = {.write = {.stream = stream, .outcome = outcome}};
    const struct batch *first = NULL;
    tally_status status = TALLY_OK;
    if (spool_record_bytes(stream) <= SHARED_BYTES) {
        spool_rewind(stream);
        status = spool_next(stream, &first, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    if (first != NULL && first->record_bytes == spool_record_bytes(stream)) {
        return sql_append(stream->engine, first, outcome, call);
    }
    if (!sql->pool.server.config.dsql_rules) {
        return sql_write_bulk(&sql->pool, &own.write, call);
    }
    status = sql_write_search_ahead(&sql->pool, &own.write, call);
    return status == TALLY_OK
               ? sql_share_submit(&own.share, &sql->appends, &sql->pool, attempt_stream, call)
               : status;
}
