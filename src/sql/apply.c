/* A file under way has a row in _migrations_progress: how many statements are done, and a digest of
 * them. The row changes in the same transaction as the statements that it counts, and only from the
 * count that this run saw, so they are applied once even beside a rival.
 *
 * DSQL allows nothing beside a DDL statement. There the row is first marked as in doubt. A run that
 * finds the mark repeats the statement, and takes "already exists" or "does not exist" for done. */
#include "sql/apply.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"
#include "sql/budget.h"
#include "sql/failure.h"
#include "sql/tokens.h"

#define DONE_BEFORE "42P06 42P07 42701 42710 42723 42P01 42703 42704 42883 3F000"

struct run {
    struct sql_connection *connection;
    struct sql_migration *migration;
    const char *schema; /* quoted, since the file may change the search path */
    size_t done;
    uint64_t digest;
    bool doubt;
    struct arena arena;
};

static tally_status give_way(struct sql_connection *connection)
{
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY, "another run is migrating this schema");
}

/* It does not wait in the server, where it would deadlock with CREATE INDEX CONCURRENTLY. */
tally_status sql_migration_lock(struct sql_connection *connection)
{
    if (connection->server->config.aurora) {
        return TALLY_OK;
    }
    PGresult *locked;
    tally_status status = sql_query(
        connection, "SELECT WHERE pg_try_advisory_lock('_migrations'::regclass::oid::bigint)", NULL,
        0, &locked);
    return status == TALLY_OK && PQntuples(locked) == 0 ? give_way(connection) : status;
}

static const struct sql_command *command_at(const struct run *run, size_t index)
{
    return &run->migration->script.commands[index];
}

/* Carries `digest` on over the statements [from, to). It leaves out carriage returns, which come
 * and go with the checkout, and has 63 bits. */
static uint64_t digest_of(const struct run *run, uint64_t digest, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        for (const char *line = command_at(run, i)->text; *line != '\0';) {
            size_t size = strcspn(line, "\r\n");
            digest = hash64((struct slice){(const uint8_t *)line, size}, digest) >> 1;
            line += size + strspn(line + size, "\r\n");
        }
    }
    return digest;
}

static tally_status mark(struct run *run, size_t done, bool doubt)
{
    char numbers[3][24];
    snprintf(numbers[0], sizeof numbers[0], "%zu", done);
    snprintf(numbers[1], sizeof numbers[1], "%" PRIu64,
             digest_of(run, run->digest, run->done, done));
    snprintf(numbers[2], sizeof numbers[2], "%zu", run->done);
    const char *values[] = {run->migration->name, numbers[0], numbers[1], doubt ? "1" : "0",
                            numbers[2]};
    const char *upsert = arena_printf(
        &run->arena,
        "INSERT INTO %s._migrations_progress AS p (name, done, digest, doubt)"
        " SELECT $1::text, $2::bigint, $3::bigint, $4::bigint"
        " WHERE NOT EXISTS (SELECT 1 FROM %s._migrations WHERE name = $1) ON CONFLICT (name)"
        " DO UPDATE SET done = excluded.done, digest = excluded.digest, doubt = excluded.doubt"
        " WHERE p.done = $5::bigint",
        run->schema, run->schema);
    PGresult *result;
    tally_status status = sql_query(run->connection, upsert, values, COUNT_OF(values), &result);
    return status == TALLY_OK && sql_rows_changed(result) == 0 ? give_way(run->connection) : status;
}

static tally_status blame(struct run *run, size_t line, tally_status status)
{
    return call_wrap(run->connection->call, status, "%s, line %zu", run->migration->path, line);
}

/* `budget` may be NULL. */
static tally_status run_command(struct run *run, const struct sql_command *command,
                                struct sql_budget *budget)
{
    struct sql_step step = {.text = command->text, .foreign = true};
    tally_status status = sql_run(run->connection, &step, 1);
    if (status == TALLY_OK && budget != NULL) {
        status = sql_budget_spend(budget, run->connection, command, &step);
    }
    const char *field = PQresultErrorField(step.result, PG_DIAG_STATEMENT_POSITION);
    int64_t position = 0;
    text_to_i64(field == NULL ? "0" : field, &position);
    const char *where = sql_place_of(command->text, position);
    return blame(run, command->line + sql_lines_between(command->text, where), status);
}

/* Runs the statements from `done` up to `to` in one transaction, which may also be `marking` them.
 */
static tally_status transact(struct run *run, size_t to, bool marking)
{
    struct sql_connection *connection = run->connection;
    struct sql_budget budget = {call_now_us(connection->call), .rows = marking};
    struct sql_step step = sql_begin_step(connection);
    tally_status status = sql_run(connection, &step, 1);
    if (status == TALLY_OK && marking) {
        status = mark(run, to, false);
    }
    for (size_t i = run->done; i < to && status == TALLY_OK; i++) {
        if (command_at(run, i)->kind != SQL_KIND_SKIPPED) {
            status = run_command(run, command_at(run, i), &budget);
        }
    }
    if (status != TALLY_OK) {
        return status;
    }
    status = sql_budget_settle(&budget, connection);
    return blame(run, command_at(run, run->done)->line,
                 status == TALLY_OK ? sql_commit(connection, &step, 0) : status);
}

/* DSQL builds an index in the background, and later statements may rely on it. The connection's
 * last result has the job's id, if the statement started one. */
static tally_status await_index(struct run *run, const struct sql_command *command)
{
    struct sql_connection *connection = run->connection;
    PGresult *result = sql_keep_result(connection);
    tally_status status = TALLY_OK;
    if (connection->server->config.aurora && PQntuples(result) == 1) {
        const char *job = PQgetvalue(result, 0, 0);
        status = sql_query(connection, "CALL sys.wait_for_job($1)", &job, 1, NULL);
    }
    PQclear(result);
    if (status == TALLY_OK) {
        status = sql_query(connection,
                           "SELECT i.indexrelid::regclass FROM pg_index i JOIN pg_class c"
                           " ON c.oid = i.indrelid WHERE c.relname = $1 AND NOT i.indisvalid",
                           &command->indexed, 1, &result);
    }
    if (status == TALLY_OK && PQntuples(result) > 0) {
        status = call_fail(connection->call, TALLY_IO,
                           "the index %s is not valid; wait if it is still being built, or else "
                           "drop it, and migrate again",
                           PQgetvalue(result, 0, 0));
    }
    return blame(run, command->line, status);
}

/* The statement was refused, so the mark must not excuse the same refusal next time. */
static tally_status lift_doubt(struct run *run, tally_status refusal)
{
    struct sql_connection *connection = run->connection;
    struct call *call = connection->call;
    struct call quiet;
    call_init(&quiet, call->host, call->timeout_us);
    connection->call = &quiet;
    sql_tidy(connection);
    if (connection->pg != NULL) {
        mark(run, run->done, false);
    }
    connection->call = call;
    connection->transient = false;
    return refusal;
}

static tally_status run_in_doubt(struct run *run)
{
    struct sql_connection *connection = run->connection;
    const struct sql_command *command = command_at(run, run->done);
    tally_status status = mark(run, run->done, true);
    if (status != TALLY_OK) {
        return status;
    }
    status = sql_emulates(connection) && !command->outside ? transact(run, run->done + 1, false)
                                                           : run_command(run, command, NULL);
    if (status != TALLY_OK && run->doubt && sql_state_in(connection, DONE_BEFORE)) {
        sql_tidy(connection);
        status = connection->pg == NULL ? give_way(run->connection) : TALLY_OK;
    } else if (status != TALLY_OK && !run->doubt && !connection->transient &&
               status != TALLY_OUTCOME_UNKNOWN && connection->pg != NULL) {
        return lift_doubt(run, status);
    }
    if (status == TALLY_OK && command->indexed != NULL) {
        status = await_index(run, command);
    }
    return status == TALLY_OK ? mark(run, run->done + 1, false) : status;
}

/* Applies a DDL statement, or all the statements before the next one. */
static tally_status take_step(struct run *run)
{
    const struct sql_command *command = command_at(run, run->done);
    bool ddl = command->kind == SQL_KIND_DDL;
    size_t to = run->done + 1;
    while (!ddl && to < run->migration->script.count && command_at(run, to)->kind != SQL_KIND_DDL) {
        to++;
    }
    bool apart = ddl && (command->outside || run->connection->server->config.dsql_rules);
    tally_status status = apart ? run_in_doubt(run) : transact(run, to, true);
    if (status == TALLY_OK) {
        run->migration->statements += to - run->done;
        run->digest = digest_of(run, run->digest, run->done, to);
        run->done = to;
        run->doubt = false;
    }
    return status;
}

/* Sets `*finished` if the file is in _migrations. */
static tally_status find_place(struct run *run, bool *finished)
{
    PGresult *result;
    tally_status status = sql_query(
        run->connection,
        "SELECT quote_ident(n.nspname), (SELECT count(*) FROM _migrations WHERE name = $1),"
        " coalesce(p.done, 0), coalesce(p.digest, 0), coalesce(p.doubt, 0) FROM pg_class c"
        " JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN _migrations_progress p"
        " ON p.name = $1 WHERE c.oid = '_migrations'::regclass",
        &run->migration->name, 1, &result);
    uint64_t fields[5] = {0};
    for (int i = 1; status == TALLY_OK && i < (int)COUNT_OF(fields); i++) {
        text_to_u64(PQgetvalue(result, 0, i), &fields[i]);
    }
    *finished = fields[1] > 0;
    run->done = (size_t)fields[2];
    run->digest = fields[3];
    run->doubt = fields[4] != 0;
    if (status == TALLY_OK) {
        run->schema = arena_printf(&run->arena, "%s", PQgetvalue(result, 0, 0));
        return run->schema == NULL ? call_no_memory(run->connection->call) : TALLY_OK;
    }
    return status;
}

/* The settings that the file made before this place are made again. */
static tally_status resume(struct run *run)
{
    if (run->done > run->migration->script.count ||
        digest_of(run, 0, 0, run->done) != run->digest) {
        return call_fail(run->connection->call, TALLY_INVALID,
                         "%s: the first %zu of its statements are applied, and have since been "
                         "changed; put them back, or undo them and delete the file's row from "
                         "_migrations_progress",
                         run->migration->path, run->done);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < run->done && status == TALLY_OK; i++) {
        if (command_at(run, i)->kind == SQL_KIND_SETTING) {
            status = run_command(run, command_at(run, i), NULL);
        }
    }
    return status;
}

static tally_status record(struct run *run)
{
    const char *insert = arena_printf(
        &run->arena, "INSERT INTO %s._migrations (name) VALUES ($1) ON CONFLICT (name) DO NOTHING",
        run->schema);
    const char *delete = arena_printf(
        &run->arena, "DELETE FROM %s._migrations_progress WHERE name = $1", run->schema);
    if (insert == NULL || delete == NULL) {
        return call_no_memory(run->connection->call);
    }
    struct sql_step steps[4] = {
        sql_begin_step(run->connection),
        {.text = insert, .parameters = &run->migration->name, .parameter_count = 1},
        {.text = delete, .parameters = &run->migration->name, .parameter_count = 1},
    };
    tally_status status = sql_commit(run->connection, steps, 3);
    run->migration->recorded |= status == TALLY_OK || status == TALLY_OUTCOME_UNKNOWN;
    return status;
}

static tally_status attempt(struct sql_connection *connection, void *migration)
{
    struct run run = {connection, migration};
    bool finished = false;
    tally_status status = sql_migration_lock(connection);
    if (status == TALLY_OK) {
        status = find_place(&run, &finished);
    }
    if (status == TALLY_OK && !finished) {
        status = resume(&run);
        while (status == TALLY_OK && run.done < run.migration->script.count) {
            status = take_step(&run);
        }
        status = status == TALLY_OK ? record(&run) : status;
    }
    /* The next attempt will see whether a doubtful commit happened. */
    connection->transient |= status == TALLY_OUTCOME_UNKNOWN;
    sql_hang_up(connection); /* ends the lock, and what the file has set */
    arena_free(&run.arena);
    return status;
}

tally_status sql_migration_apply(struct sql_pool *pool, struct sql_migration *migration,
                                 struct call *call)
{
    return sql_pool_run(pool, attempt, migration, call);
}
