/* A file under way has a row in _migrations_progress: how many statements are done, and a digest of
 * them. The row changes in the same transaction as the statements that it counts, and only from the
 * count that this run saw, so they are applied once even beside a rival.
 *
 * DSQL allows nothing beside a DDL statement. There the row is first marked as in doubt. A run that
 * finds the mark repeats the statement, and takes "already exists" or "does not exist" for done.
 * A repeat would not fail if the server names what it adds, so then the mark also holds the number
 * of indexes and constraints that the table had. The same goes for what PostgreSQL runs outside
 * transactions.
 *
 * On PostgreSQL the session is reset after each transaction, since a pooler may give it to another
 * client. The next transaction makes the file's settings again. */
#include "sqltools/migrate/apply.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "engines/postgres/client/dial.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/session.h"
#include "sqltools/dsql_rules/tokens.h"
#include "sqltools/migrate/history.h"
#include "sqltools/migrate/jobs.h"
#include "sqltools/migrate/protect.h"
#include "sqltools/transaction/budget.h"

#define EPILOGUE SQL_RESET_SETTINGS "; SELECT pg_advisory_unlock_all()"
#define THE_TABLE                                                                                  \
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relname = $2::text"    \
    " AND (n.nspname = $1::text OR ($1::text = '' AND pg_table_is_visible(c.oid)))"
#define DONE_BEFORE "42P06 42P07 42701 42710 42723 42P01 42703 42704 42883 3F000"

/* The values of the column `doubt`. From DOUBT_COUNTED up, the excess is the table's count. */
enum { DOUBT_NONE, DOUBT_UNCOUNTED, DOUBT_COUNTED };

struct run {
    struct sql_connection *connection;
    struct sql_migration *migration;
    const char *prefix; /* the quoted schema and a dot, since the file may change the search path */
    size_t done;
    uint64_t digest;
    uint64_t doubt;
    VECTOR(size_t) settings; /* the statements before `done` whose settings hold */
    struct arena arena;
};

static const struct sql_command *command_at(const struct run *run, size_t index)
{
    return &run->migration->script.commands[index];
}

static uint64_t digest_up_to(const struct run *run, size_t to)
{
    return sql_history_digest(&run->migration->script, run->digest, run->done, to);
}

static tally_status mark(struct run *run, size_t done, uint64_t doubt)
{
    char numbers[4][24];
    snprintf(numbers[0], sizeof numbers[0], "%zu", done);
    snprintf(numbers[1], sizeof numbers[1], "%" PRIu64, digest_up_to(run, done));
    snprintf(numbers[2], sizeof numbers[2], "%" PRIu64, doubt);
    snprintf(numbers[3], sizeof numbers[3], "%zu", run->done);
    const char *values[] = {run->migration->name, numbers[0], numbers[1], numbers[2], numbers[3]};
    const char *upsert = arena_printf(
        &run->arena,
        "INSERT INTO %s_migrations_progress AS p (name, done, digest, doubt)"
        " SELECT $1::text, $2::bigint, $3::bigint, $4::bigint"
        " WHERE NOT EXISTS (SELECT 1 FROM %s_migrations WHERE name = $1) ON CONFLICT (name)"
        " DO UPDATE SET done = excluded.done, digest = excluded.digest, doubt = excluded.doubt"
        " WHERE p.done = $5::bigint",
        run->prefix, run->prefix);
    PGresult *result;
    tally_status status = sql_query(run->connection, upsert, values, COUNT_OF(values), &result);
    return status == TALLY_OK && sql_rows_changed(result) == 0
               ? sql_migration_give_way(run->connection)
               : status;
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
    tally_status status = sql_budget_check_command(run->connection, command);
    status = status == TALLY_OK ? sql_run(run->connection, &step, 1) : status;
    if (status == TALLY_OK && budget != NULL) {
        status = sql_budget_spend(budget, run->connection, command, &step);
    }
    return blame_step(run, command, &step, status);
}

/* Notes the settings of the statements [from, to), and forgets those that end with them. */
static tally_status note_settings(struct run *run, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        if (command_at(run, i)->setting != NULL) {
            vector_push(&run->settings, i);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < run->settings.count; i++) {
        size_t index = run->settings.items[i];
        if (!command_at(run, index)->local || run->migration->bounds.items[index].scope_end > to) {
            run->settings.items[kept++] = index;
        }
    }
    run->settings.count = kept;
    return run->settings.failed ? call_no_memory(run->connection->call) : TALLY_OK;
}

static tally_status repeat_settings(struct run *run)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < run->settings.count && status == TALLY_OK; i++) {
        status = run_command(run, command_at(run, run->settings.items[i]), NULL);
    }
    return status;
}

static tally_status run_commands(struct run *run, size_t to, struct sql_budget *budget)
{
    tally_status status = repeat_settings(run);
    for (size_t i = run->done; i < to && status == TALLY_OK; i++) {
        enum sql_kind kind = command_at(run, i)->kind;
        if (kind != SQL_KIND_SKIPPED && kind != SQL_KIND_BEGIN && kind != SQL_KIND_COMMIT) {
            status = run_command(run, command_at(run, i), budget);
        }
    }
    return status;
}

/* Runs the statements from `done` up to `to` in one transaction, which also marks them. */
static tally_status transact(struct run *run, size_t to)
{
    struct sql_connection *connection = run->connection;
    bool postgres = !connection->server->config.aurora;
    struct sql_budget budget = {.begun_us = call_now_us(connection->call), .rows = 1};
    struct sql_table_state tables = {0};
    tally_status status = sql_migration_begin(connection);
    status = status == TALLY_OK ? mark(run, to, DOUBT_NONE) : status;
    if (status == TALLY_OK && postgres) {
        connection->epilogue = EPILOGUE;
        status = sql_protect_note(&tables, connection, &run->arena);
    }
    if (status != TALLY_OK || (status = run_commands(run, to, &budget)) != TALLY_OK) {
        return status;
    }
    status = postgres ? sql_protect_compare(&tables, connection) : TALLY_OK;
    status = status == TALLY_OK ? sql_budget_check_limits(&budget, connection) : status;
    status = status == TALLY_OK ? sql_commit(connection, &(struct sql_step){0}, 0) : status;
    return blame(run, command_at(run, run->done)->line, status);
}

/* Begins a transaction that has the file's settings. */
static tally_status begin_as_file(struct run *run)
{
    struct sql_connection *connection = run->connection;
    struct sql_step begin = sql_begin_step(connection);
    tally_status status = sql_run(connection, &begin, 1);
    return status == TALLY_OK ? repeat_settings(run) : status;
}

/* Runs a query about the next statement's table, whose result is for the caller to PQclear. */
static tally_status ask_about_table(struct run *run, const char *query, PGresult **result)
{
    const struct sql_command *command = command_at(run, run->done);
    const char *values[] = {command->table_schema, command->table};
    tally_status status = begin_as_file(run);
    if (status == TALLY_OK) {
        status = sql_query(run->connection, query, values, COUNT_OF(values), NULL);
    }
    *result = status == TALLY_OK ? sql_keep_result(run->connection) : NULL;
    return status == TALLY_OK ? sql_query(run->connection, "ROLLBACK", NULL, 0, NULL) : status;
}

/* A block that gives the session the store's schema and then the file's settings. */
static const char *settings_block(struct run *run)
{
    const char *path = run->connection->server->config.search_path;
    struct buffer body = {0};
    struct buffer block = {0};
    buffer_printf(&body, "BEGIN SET search_path TO %s; SET standard_conforming_strings TO on;",
                  path == NULL ? "DEFAULT" : path);
    for (size_t i = 0; i < run->settings.count; i++) {
        struct sql_value setting = sql_text(command_at(run, run->settings.items[i])->setting);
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
    const char *values[] = {run->migration->name, command->indexes ? command->table : NULL};
    uint64_t digest = digest_up_to(run, run->done + 1);
    struct sql_step steps[] = {
        /* It fails if a rival is in, or has moved on. */
        {.text = arena_printf(&run->arena,
                              "SELECT 1 / (pg_try_advisory_lock(" SQL_MIGRATION_LOCK_KEY
                              ") AND EXISTS (SELECT"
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
             "UPDATE %s_migrations_progress SET done = %zu, digest = %" PRIu64
             ", doubt = 0 WHERE name = $1 AND NOT EXISTS (SELECT FROM pg_index i JOIN pg_class c"
             " ON c.oid = i.indrelid WHERE c.relname = $2 AND NOT i.indisvalid)",
             run->prefix, run->done + 1, digest),
         .parameters = values,
         .parameter_count = 2},
        {.text = "COMMIT"},
        {.text = "SELECT pg_advisory_unlock_all()"},
    };
    tally_status status = sql_run_pinned(run->connection, steps, COUNT_OF(steps));
    if (steps[1].result == NULL && sql_state_in(run->connection, "22012")) {
        return sql_migration_give_way(run->connection);
    }
    *marked = status == TALLY_OK && sql_rows_changed(steps[5].result) > 0;
    return blame_step(run, command, &steps[3], status);
}

/* Runs the next statement, which is DDL, on DSQL. `*job` is the id of the job that it started, or
 * NULL. SET LOCAL needs a transaction around it. */
static tally_status run_on_dsql(struct run *run, const char **job)
{
    struct sql_connection *connection = run->connection;
    const struct sql_command *command = command_at(run, run->done);
    bool begins = run->settings.count > 0;
    tally_status status = begins ? begin_as_file(run) : TALLY_OK;
    status = status == TALLY_OK ? run_command(run, command, NULL) : status;
    PGresult *result = sql_keep_result(connection);
    if (status == TALLY_OK && command->async && PQntuples(result) == 1) {
        *job = arena_printf(&run->arena, "%s", PQgetvalue(result, 0, 0));
        status = *job == NULL ? call_no_memory(connection->call) : TALLY_OK;
    }
    PQclear(result);
    return status == TALLY_OK && begins
               ? blame(run, command->line, sql_commit(connection, &(struct sql_step){0}, 0))
               : status;
}

/* An earlier attempt may have started the index's job, which is awaited if `may_be_building`. */
static tally_status require_valid_indexes(struct run *run, bool may_be_building)
{
    PGresult *invalid;
    tally_status status =
        ask_about_table(run,
                        "SELECT indexrelid, indexrelid::regclass FROM pg_index WHERE NOT indisvalid"
                        " AND indrelid IN (SELECT c.oid" THE_TABLE ")",
                        &invalid);
    for (int i = 0; status == TALLY_OK && i < PQntuples(invalid); i++) {
        status = may_be_building
                     ? sql_job_await_index(run->connection, PQgetvalue(invalid, i, 0))
                     : call_fail(run->connection->call, TALLY_IO,
                                 "the index %s is not valid; wait if it is still being built, or "
                                 "else drop it, and migrate again",
                                 PQgetvalue(invalid, i, 1));
    }
    PQclear(invalid);
    return status;
}

static tally_status await_jobs(struct run *run, const char *job)
{
    const struct sql_command *command = command_at(run, run->done);
    tally_status status = job == NULL ? TALLY_OK : sql_job_await(run->connection, job);
    if (status == TALLY_OK && command->indexes && run->connection->server->config.aurora) {
        status = require_valid_indexes(run, true);
    }
    if (status == TALLY_OK && command->indexes) {
        status = require_valid_indexes(run, false);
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
        mark(run, run->done, DOUBT_NONE);
    }
    connection->call = call;
    connection->transient = false;
    return refusal;
}

/* The mark that the next statement would get now. */
static tally_status measure_doubt(struct run *run, uint64_t *doubt)
{
    *doubt = DOUBT_UNCOUNTED;
    if (!command_at(run, run->done)->unnamed) {
        return TALLY_OK;
    }
    PGresult *result;
    tally_status status =
        ask_about_table(run,
                        "SELECT (SELECT count(*) FROM pg_index WHERE indrelid = c.oid) + (SELECT"
                        " count(*) FROM pg_constraint WHERE conrelid = c.oid)" THE_TABLE,
                        &result);
    if (status == TALLY_OK && PQntuples(result) > 0 &&
        text_to_u64(PQgetvalue(result, 0, 0), doubt)) {
        *doubt += DOUBT_COUNTED;
    }
    PQclear(result);
    return status;
}

/* The lock keeps the mark from overwriting that of a rival whose statement is running. */
static tally_status mark_in_doubt(struct run *run, uint64_t doubt)
{
    tally_status status = sql_migration_begin(run->connection);
    status = status == TALLY_OK ? mark(run, run->done, doubt) : status;
    return status == TALLY_OK ? sql_commit(run->connection, &(struct sql_step){0}, 0) : status;
}

static tally_status run_in_doubt(struct run *run)
{
    struct sql_connection *connection = run->connection;
    uint64_t doubt;
    tally_status status = measure_doubt(run, &doubt);
    bool ran_before = run->doubt >= DOUBT_COUNTED && doubt > run->doubt;
    if (status != TALLY_OK ||
        (status = mark_in_doubt(run, ran_before ? run->doubt : doubt)) != TALLY_OK) {
        return status;
    }
    const char *job = NULL;
    bool marked = false;
    if (ran_before) {
        status = TALLY_OK;
    } else if (connection->server->config.aurora) {
        status = run_on_dsql(run, &job);
    } else if (command_at(run, run->done)->outside) {
        status = run_outside(run, &marked);
    } else {
        status = transact(run, run->done + 1);
        marked = status == TALLY_OK;
    }
    bool refused = status != TALLY_OK && status != TALLY_OUTCOME_UNKNOWN &&
                   !connection->transient &&
                   (connection->pg != NULL || connection->state[0] != '\0');
    if (refused && run->doubt != DOUBT_NONE && sql_state_in(connection, DONE_BEFORE)) {
        sql_tidy(connection);
        status = connection->pg == NULL ? sql_dial(connection) : TALLY_OK;
    } else if (refused && run->doubt == DOUBT_NONE) {
        return lift_doubt(run, status);
    }
    if (marked) {
        return TALLY_OK;
    }
    status = status == TALLY_OK ? await_jobs(run, job) : status;
    return status == TALLY_OK ? mark(run, run->done + 1, DOUBT_NONE) : status;
}

/* Applies the next transaction, or the next statement that cannot be in one with its mark. */
static tally_status take_step(struct run *run)
{
    const struct sql_command *command = command_at(run, run->done);
    bool apart =
        command->outside || (command->kind == SQL_KIND_DDL &&
                             (run->doubt != DOUBT_NONE || run->connection->server->config.aurora));
    size_t to = apart ? run->done + 1 : run->migration->bounds.items[run->done].transaction_end;
    assert(to > run->done);
    tally_status status = apart ? run_in_doubt(run) : transact(run, to);
    if (status == TALLY_OK) {
        status = note_settings(run, run->done, to);
        run->migration->statements += to - run->done;
        run->digest = digest_up_to(run, to);
        run->done = to;
        run->doubt = DOUBT_NONE;
    }
    return status;
}

/* Sets `*finished` if the file is in _migrations. */
static tally_status find_place(struct run *run, bool *finished)
{
    PGresult *result;
    tally_status status = sql_query(
        run->connection,
        "SELECT quote_ident(n.nspname) || '.', (SELECT count(*) FROM _migrations WHERE name = $1),"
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
    run->doubt = fields[4];
    if (status == TALLY_OK) {
        run->prefix = arena_printf(&run->arena, "%s", PQgetvalue(result, 0, 0));
        return run->prefix == NULL ? call_no_memory(run->connection->call) : TALLY_OK;
    }
    return status;
}

static tally_status resume(struct run *run)
{
    const struct sql_script *script = &run->migration->script;
    if (run->done > script->count || sql_history_digest(script, 0, 0, run->done) != run->digest) {
        return call_fail(run->connection->call, TALLY_INVALID,
                         "%s: another run is applying a different text of this file",
                         run->migration->path);
    }
    return note_settings(run, 0, run->done);
}

static tally_status attempt(struct sql_connection *connection, void *migration)
{
    struct run run = {.connection = connection, .migration = migration};
    bool finished = false;
    tally_status status =
        run.migration->repeatable ? sql_history_forget_changed(connection, migration) : TALLY_OK;
    status = status == TALLY_OK ? find_place(&run, &finished) : status;
    if (status == TALLY_OK && !finished) {
        status = resume(&run);
        while (status == TALLY_OK && run.done < run.migration->script.count) {
            status = take_step(&run);
        }
        if (status == TALLY_OK) {
            connection->epilogue = NULL;
            status =
                sql_history_record(connection, run.prefix, migration, &run.migration->recorded);
        }
    }
    /* The next attempt will see whether a doubtful commit happened. */
    bool transient = connection->transient || status == TALLY_OUTCOME_UNKNOWN;
    sql_tidy(connection);
    sql_hang_up(connection); /* ends all else that the file has left in the session */
    connection->transient = transient;
    vector_free(&run.settings);
    arena_free(&run.arena);
    return status;
}

tally_status sql_migration_apply(struct sql_pool *pool, struct sql_migration *migration,
                                 struct call *call)
{
    return sql_pool_run(pool, attempt, migration, call);
}
