/* A file under way has a row in _migrations_progress: how many statements are done, and a digest of
 * them. The row changes in the same transaction as the statements that it counts, and only from the
 * count that this run saw, so they are applied once even beside a rival.
 *
 * DSQL allows nothing beside a DDL statement. There the row is first marked as in doubt. A run that
 * finds the mark repeats the statement, and takes "already exists" or "does not exist" for done.
 * The same goes for what PostgreSQL runs outside transactions.
 *
 * On PostgreSQL the session is reset after each transaction, since a pooler may give it to another
 * client. The next transaction makes the file's settings again. */
#include "sqltools/migrate/apply.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"
#include "engines/postgres/client/dial.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/session.h"
#include "sqltools/dsql_rules/tokens.h"
#include "sqltools/transaction/budget.h"

#define LOCK_KEY "'_migrations'::regclass::oid::bigint"
#define EPILOGUE SQL_RESET_SETTINGS "; SELECT pg_advisory_unlock_all()"
#define INVALID_INDEXES(table)                                                                     \
    " FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid WHERE c.relname = " table              \
    " AND NOT i.indisvalid"
#define DONE_BEFORE "42P06 42P07 42701 42710 42723 42P01 42703 42704 42883 3F000"

struct run {
    struct sql_connection *connection;
    struct sql_migration *migration;
    const char *schema; /* quoted, since the file may change the search path */
    size_t done;
    uint64_t digest;
    bool doubt;
    struct buffer settings; /* of size_t: the statements before `done` that set something lasting */
    struct arena arena;
};

static tally_status give_way(struct sql_connection *connection)
{
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY, "another run is migrating this schema");
}

/* It does not wait in the server, where it would deadlock with CREATE INDEX CONCURRENTLY. */
tally_status sql_migration_begin(struct sql_connection *connection)
{
    bool locks = !connection->server->config.aurora;
    struct sql_step steps[] = {sql_begin_step(connection),
                               {.text = "SELECT WHERE pg_try_advisory_xact_lock(" LOCK_KEY ")"}};
    if (locks) {
        /* A snapshot would be taken before the lock, and could miss what the last holder did. */
        steps[0].text = "BEGIN ISOLATION LEVEL READ COMMITTED";
    }
    tally_status status = sql_run(connection, steps, 1 + locks);
    return status == TALLY_OK && locks && PQntuples(steps[1].result) == 0 ? give_way(connection)
                                                                          : status;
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

static tally_status blame_step(struct run *run, const struct sql_command *command,
                               const struct sql_step *step, tally_status status)
{
    const char *field = PQresultErrorField(step->result, PG_DIAG_STATEMENT_POSITION);
    int64_t position = 0;
    text_to_i64(field == NULL ? "0" : field, &position);
    const char *where = sql_place_of(command->text, position);
    return blame(run, command->line + sql_lines_between(command->text, where), status);
}

/* `budget` may be NULL. */
static tally_status run_command(struct run *run, const struct sql_command *command,
                                struct sql_budget *budget)
{
    struct sql_step step = {.text = command->text, .user_sql = true};
    tally_status status = sql_run(run->connection, &step, 1);
    if (status == TALLY_OK && budget != NULL) {
        status = sql_budget_spend(budget, run->connection, command, &step);
    }
    return blame_step(run, command, &step, status);
}

static size_t setting_count(const struct run *run)
{
    return run->settings.size / sizeof(size_t);
}

static const struct sql_command *setting_at(const struct run *run, size_t index)
{
    return command_at(run, ((const size_t *)(const void *)run->settings.bytes)[index]);
}

static tally_status note_settings(struct run *run, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        if (command_at(run, i)->lasting) {
            buffer_put(&run->settings, &i, sizeof i);
        }
    }
    return run->settings.failed ? call_no_memory(run->connection->call) : TALLY_OK;
}

static tally_status repeat_settings(struct run *run)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < setting_count(run) && status == TALLY_OK; i++) {
        status = run_command(run, setting_at(run, i), NULL);
    }
    return status;
}

/* Runs the statements from `done` up to `to` in one transaction, which also marks them. */
static tally_status transact(struct run *run, size_t to)
{
    struct sql_connection *connection = run->connection;
    bool aurora = connection->server->config.aurora;
    struct sql_budget budget = {.begun_us = call_now_us(connection->call), .rows = 1};
    tally_status status = sql_migration_begin(connection);
    if (status == TALLY_OK) {
        status = mark(run, to, false);
    }
    if (status == TALLY_OK && !aurora) {
        connection->epilogue = EPILOGUE;
        status = repeat_settings(run);
    }
    for (size_t i = run->done; i < to && status == TALLY_OK; i++) {
        if (command_at(run, i)->kind != SQL_KIND_SKIPPED) {
            status = run_command(run, command_at(run, i), &budget);
        }
    }
    if (status != TALLY_OK) {
        return status;
    }
    status = sql_budget_check_limits(&budget, connection);
    return blame(run, command_at(run, run->done)->line,
                 status == TALLY_OK ? sql_commit(connection, &(struct sql_step){0}, 0) : status);
}

/* A block that gives the session the store's schema and then the file's settings. */
static const char *settings_block(struct run *run)
{
    const char *path = run->connection->server->config.search_path;
    struct buffer body = {0};
    struct buffer block = {0};
    buffer_printf(&body, "BEGIN SET search_path TO %s; SET standard_conforming_strings TO on;",
                  path == NULL ? "DEFAULT" : path);
    for (size_t i = 0; i < setting_count(run); i++) {
        struct sql_value setting = sql_text(setting_at(run, i)->text);
        buffer_put_text(&body, " EXECUTE ");
        sql_put_literal(&body, &setting);
        buffer_put_text(&body, ";");
    }
    buffer_put_text(&body, " END");
    buffer_put_text(&block, "DO ");
    sql_put_literal(&block, &(struct sql_value){SQL_VALUE_TEXT, .bytes = buffer_slice(&body)});
    const char *text = body.failed ? NULL : buffer_text(&block);
    text = text == NULL ? NULL : arena_printf(&run->arena, "%s", text);
    buffer_free(&body);
    buffer_free(&block);
    return text;
}

/* Runs the next statement outside a transaction on PostgreSQL. The session holds the lock until the
 * statement is `*marked` as done, which it is unless it left an index that is not valid. */
static tally_status run_outside(struct run *run, bool *marked)
{
    const struct sql_command *command = command_at(run, run->done);
    const char *values[] = {run->migration->name, command->indexed};
    uint64_t digest = digest_of(run, run->digest, run->done, run->done + 1);
    struct sql_step steps[] = {
        /* It fails if a rival is in, or has moved on. */
        {.text = arena_printf(&run->arena,
                              "SELECT 1 / (pg_try_advisory_lock(" LOCK_KEY ") AND EXISTS (SELECT"
                              " FROM _migrations_progress WHERE name = $1 AND done = %zu))::int",
                              run->done),
         .parameters = values,
         .parameter_count = 1},
        {.text = settings_block(run), .user_sql = true},
        {.text = "COMMIT"},
        {.text = command->text, .user_sql = true},
        {.text = "DO $$BEGIN " SQL_RESET_SETTINGS "; END$$"},
        {.text = arena_printf(
             &run->arena,
             "UPDATE %s._migrations_progress SET done = %zu, digest = %" PRIu64
             ", doubt = 0 WHERE name = $1 AND NOT EXISTS (SELECT" INVALID_INDEXES("$2") ")",
             run->schema, run->done + 1, digest),
         .parameters = values,
         .parameter_count = 2},
        {.text = "COMMIT"},
        {.text = "SELECT pg_advisory_unlock_all()"},
    };
    tally_status status = sql_run_pinned(run->connection, steps, COUNT_OF(steps));
    if (steps[1].result == NULL && sql_state_in(run->connection, "22012")) {
        return give_way(run->connection);
    }
    *marked = status == TALLY_OK && sql_rows_changed(steps[5].result) > 0;
    return blame_step(run, command, &steps[3], status);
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
        status = sql_query(connection, "SELECT i.indexrelid::regclass" INVALID_INDEXES("$1"),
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
    if (connection->pg != NULL || sql_dial(connection) == TALLY_OK) {
        mark(run, run->done, false);
    }
    connection->call = call;
    connection->transient = false;
    return refusal;
}

/* The lock keeps the mark from overwriting that of a rival whose statement is running. */
static tally_status mark_in_doubt(struct run *run)
{
    tally_status status = sql_migration_begin(run->connection);
    status = status == TALLY_OK ? mark(run, run->done, true) : status;
    return status == TALLY_OK ? sql_commit(run->connection, &(struct sql_step){0}, 0) : status;
}

static tally_status run_in_doubt(struct run *run)
{
    struct sql_connection *connection = run->connection;
    const struct sql_command *command = command_at(run, run->done);
    bool marked = false;
    tally_status status = mark_in_doubt(run);
    if (status != TALLY_OK) {
        return status;
    }
    if (connection->server->config.aurora) {
        status = run_command(run, command, NULL);
    } else if (command->outside) {
        status = run_outside(run, &marked);
    } else {
        status = transact(run, run->done + 1);
        marked = status == TALLY_OK;
    }
    bool refused = status != TALLY_OK && status != TALLY_OUTCOME_UNKNOWN &&
                   !connection->transient &&
                   (connection->pg != NULL || connection->state[0] != '\0');
    if (refused && run->doubt && sql_state_in(connection, DONE_BEFORE)) {
        sql_tidy(connection);
        status = connection->pg == NULL ? sql_dial(connection) : TALLY_OK;
    } else if (refused && !run->doubt) {
        return lift_doubt(run, status);
    }
    if (marked) {
        return TALLY_OK;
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
    bool apart = ddl && (command->outside || run->doubt || run->connection->server->config.aurora);
    tally_status status = apart ? run_in_doubt(run) : transact(run, to);
    if (status == TALLY_OK) {
        status = note_settings(run, run->done, to);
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

/* DSQL's session is given the settings that the file made before this place. */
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
    tally_status status = note_settings(run, 0, run->done);
    return status == TALLY_OK && run->connection->server->config.aurora ? repeat_settings(run)
                                                                        : status;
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
    struct sql_step steps[3] = {
        {.text = insert, .parameters = &run->migration->name, .parameter_count = 1},
        {.text = delete, .parameters = &run->migration->name, .parameter_count = 1},
    };
    run->connection->epilogue = NULL;
    tally_status status = sql_migration_begin(run->connection);
    status = status == TALLY_OK ? sql_commit(run->connection, steps, 2) : status;
    run->migration->recorded |= status == TALLY_OUTCOME_UNKNOWN ||
                                (status == TALLY_OK && sql_rows_changed(steps[0].result) > 0);
    return status;
}

static tally_status attempt(struct sql_connection *connection, void *migration)
{
    struct run run = {.connection = connection, .migration = migration};
    bool finished = false;
    tally_status status = find_place(&run, &finished);
    if (status == TALLY_OK && !finished) {
        status = resume(&run);
        while (status == TALLY_OK && run.done < run.migration->script.count) {
            status = take_step(&run);
        }
        status = status == TALLY_OK ? record(&run) : status;
    }
    /* The next attempt will see whether a doubtful commit happened. */
    bool transient = connection->transient || status == TALLY_OUTCOME_UNKNOWN;
    sql_tidy(connection);
    sql_hang_up(connection); /* ends all else that the file has left in the session */
    connection->transient = transient;
    buffer_free(&run.settings);
    arena_free(&run.arena);
    return status;
}

tally_status sql_migration_apply(struct sql_pool *pool, struct sql_migration *migration,
                                 struct call *call)
{
    return sql_pool_run(pool, attempt, migration, call);
}
