/* Appends. A transaction locks the log's tip, judges the guards, stores the rows and moves the tip.
 * The thread that leads it also does the appends that are queued behind. Nobody hears of a result,
 * not even a conflict, before the commit: it may rest on a neighbour's events. */
#include "core/pending.h"
#include "core/spool.h"
#include "sql/guards.h"
#include "sql/limits.h"
#include "sql/pack.h"
#include "sql/share.h"
#include "sql/sql.h"

/* Appends share a transaction only while they would surely fit one of DSQL's together. */
#define SHARED_ROWS (DSQL_MAX_ROWS - 1)
#define SHARED_BYTES (4 * MIB)

struct write {
    struct sql_share share;
    const struct batch *batch; /* or NULL, for a stream */
    struct stream *stream;
    struct outcome *outcome;
    size_t most_rows;
    size_t first_probe;
};

struct transaction {
    struct sql_connection *connection;
    uint64_t begun;  /* the head when the tip was locked */
    uint64_t stored; /* the last position that is in the tables; the pack has those above */
    struct sql_pack pack;

    /* What the appends gathered so far may need. */
    size_t most_rows;
    size_t bytes;
};

static struct write *next_write(const struct write *write)
{
    return (struct write *)sql_share_next(&write->share);
}

static size_t most_rows_of(const struct batch *batch)
{
    size_t rows = 0;
    for (size_t i = 0; i < batch->record_count; i++) {
        rows += batch->records[i].tag_count + 2; /* and its type, and its chunk */
    }
    return rows;
}

static bool fits(void *context, const struct sql_share *other)
{
    struct transaction *transaction = context;
    const struct write *write = (const struct write *)other;
    /* One that was queued after the tip was read may know of a later head. */
    for (size_t i = 0; write->batch != NULL && i < write->batch->guard_count; i++) {
        if (write->batch->guards[i].after > transaction->begun) {
            return false;
        }
    }
    if (write->batch == NULL || transaction->most_rows + write->most_rows > SHARED_ROWS ||
        transaction->bytes + write->batch->record_bytes > SHARED_BYTES) {
        return false;
    }
    transaction->most_rows += write->most_rows;
    transaction->bytes += write->batch->record_bytes;
    return true;
}

/* Sets the write's status, and its outcome if that is TALLY_CONFLICT. `ahead` has the events of the
 * other appends in the pack. */
static tally_status judge(struct transaction *transaction, struct write *write,
                          const struct sql_sieve *sieve, struct pending *ahead)
{
    struct call *call = transaction->connection->call;
    const struct batch *batch = write->batch;
    size_t failed = 0;
    size_t probe = write->first_probe;
    tally_status status =
        pending_check_own(batch, transaction->pack.head + 1, &failed, &write->outcome->match, call);
    for (size_t i = 0; i < failed && status == TALLY_OK; i++) {
        const struct guard *guard = &batch->guards[i];
        bool suspect = sql_sieve_suspects(sieve, guard, transaction->stored, &probe);
        uint64_t match = 0;
        status = pending_find(ahead, &guard->query, guard->after, UINT64_MAX, &match, call);
        if (status == TALLY_OK && match == 0 && suspect) {
            uint64_t through = guard->ignore_own ? transaction->begun : transaction->stored;
            status = sql_guard_search(transaction->connection, guard, through, &match);
        }
        if (match != 0) {
            write->outcome->match = match;
            failed = i;
        }
    }
    write->share.status = failed < batch->guard_count ? TALLY_CONFLICT : TALLY_OK;
    write->outcome->command = failed < batch->guard_count ? batch->guards[failed].command : 0;
    return status;
}

static tally_status admit(struct transaction *transaction, struct write *write,
                          struct pending *ahead)
{
    const struct batch *batch = write->batch;
    write->outcome->first = transaction->pack.head + 1;
    for (size_t i = 0; i < batch->record_count; i++) {
        sql_pack_add(&transaction->pack, &batch->records[i]);
    }
    write->outcome->last = transaction->pack.head;
    return next_write(write) == NULL
               ? TALLY_OK
               : pending_add(ahead, batch, write->outcome->first, transaction->connection->call);
}

/* Puts in the pack each write of the chain whose guards hold. */
static tally_status add_writes(struct transaction *transaction, struct write *first)
{
    struct sql_sieve sieve = {0};
    struct pending ahead = {0};
    for (struct write *write = first; write != NULL; write = next_write(write)) {
        write->first_probe = sieve.probe_count;
        for (size_t i = 0; i < write->batch->guard_count; i++) {
            sql_sieve_add(&sieve, &write->batch->guards[i], transaction->stored);
        }
    }
    tally_status status = sql_sieve_run(&sieve, transaction->connection);
    for (struct write *write = first; write != NULL && status == TALLY_OK;
         write = next_write(write)) {
        status = judge(transaction, write, &sieve, &ahead);
        if (status == TALLY_OK && write->share.status == TALLY_OK) {
            status = admit(transaction, write, &ahead);
        }
    }
    pending_free(&ahead);
    sql_sieve_free(&sieve);
    return status;
}

/* Sends the pack's rows, and with `commit` moves the tip and commits in the same round trip. */
static tally_status store(struct transaction *transaction, bool commit)
{
    struct sql_connection *connection = transaction->connection;
    struct sql_pack *pack = &transaction->pack;
    struct sql_step steps[SQL_MAX_STEPS];
    size_t count = 0;
    tally_status status = sql_pack_finish(pack, steps, &count, connection->call);
    if (status == TALLY_OK && connection->server->config.dsql_rules) {
        status = dsql_require_fit("append", pack->row_count + 1, pack->byte_count + KIB,
                                  connection->call);
    }
    if (status == TALLY_OK && commit) {
        steps[count++] = sql_tip_step(connection, (struct sql_tip){pack->head, 0});
        status = sql_commit(connection, steps, count);
    } else if (status == TALLY_OK) {
        status = sql_run(connection, steps, count);
    }
    sql_pack_clear(pack);
    transaction->stored = pack->head;
    return status;
}

static tally_status write_batches(struct transaction *transaction, struct write *own)
{
    tally_status status =
        batch_check_after(own->batch, transaction->begun, transaction->connection->call);
    if (status != TALLY_OK) {
        return status;
    }
    transaction->most_rows = own->most_rows;
    transaction->bytes = own->batch->record_bytes;
    sql_share_gather(&own->share, fits, transaction);
    status = add_writes(transaction, own);
    return status == TALLY_OK && transaction->pack.head > transaction->begun
               ? store(transaction, true)
               : status;
}

static tally_status write_stream(struct transaction *transaction, struct write *own)
{
    struct call *call = transaction->connection->call;
    struct write piece = {.outcome = own->outcome};
    spool_rewind(own->stream);
    tally_status status;
    while ((status = spool_next(own->stream, &piece.batch, call)) == TALLY_OK &&
           piece.batch != NULL &&
           (status = batch_check_after(piece.batch, transaction->begun, call)) == TALLY_OK) {
        status = add_writes(transaction, &piece);
        own->share.status = piece.share.status;
        if (status != TALLY_OK || own->share.status != TALLY_OK ||
            (status = store(transaction, false)) != TALLY_OK ||
            (status = call_check_cancelled(call)) != TALLY_OK) {
            return status;
        }
    }
    own->outcome->first = transaction->begun + 1;
    return status == TALLY_OK ? store(transaction, true) : status;
}

static tally_status attempt(struct sql_connection *connection, void *context)
{
    struct write *own = context;
    struct sql_tip tip = {0};
    tally_status status = sql_tip_lock(connection, &tip);
    if (status != TALLY_OK) {
        return status;
    }
    if (tip.import_id != 0) {
        return engine_refuse_unfinished_import(connection->call);
    }
    struct transaction transaction = {connection, tip.head, tip.head,
                                      sql_pack_start(connection, tip.head)};
    status =
        own->batch != NULL ? write_batches(&transaction, own) : write_stream(&transaction, own);
    sql_pack_free(&transaction.pack);
    return status;
}

static tally_status submit(struct engine *engine, struct write *own, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    return sql_share_submit(&own->share, &sql->appends, &sql->pool, attempt, call);
}

tally_status sql_append(struct engine *engine, const struct batch *batch, struct outcome *outcome,
                        struct call *call)
{
    struct write own = {.batch = batch, .outcome = outcome, .most_rows = most_rows_of(batch)};
    return submit(engine, &own, call);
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

tally_status sql_stream_commit(struct stream *stream, struct outcome *outcome, struct call *call)
{
    return submit(stream->engine, &(struct write){.stream = stream, .outcome = outcome}, call);
}
