/* Users' transactions. */
#include <ctype.h>
#include <stdio.h>
#include <tally/sql.h>

#include "core/store.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/session.h"
#include "engines/postgres/postgres.h"
#include "sqltools/dsql_rules/tokens.h"
#include "sqltools/transaction/txn.h"

#define MAX_PARAMETERS 65535

struct job {
    tally_sql_fn work;
    void *context;
    tally_sql_options options;
    uint64_t attempts;
};

tally_status sql_txn_record(tally_sql_txn *txn, tally_status status)
{
    if (status != TALLY_OK) {
        txn->failure = sql_lost_race(txn->connection) ? TALLY_CONFLICT : status;
        txn->transient = txn->connection->transient;
        memcpy(txn->state, txn->connection->state, sizeof txn->state);
    }
    return txn->failure;
}

/* Takes the next word off `*text`, past spacing, comments and semicolons. */
static struct slice take_word(const char **text)
{
    const char *at = *text;
    for (size_t depth = 0; *at != '\0' && (depth > 0 || !isalpha((unsigned char)*at));) {
        if (strncmp(at, "/*", 2) == 0 || (depth > 0 && strncmp(at, "*/", 2) == 0)) {
            depth = *at == '/' ? depth + 1 : depth - 1;
            at += 2;
        } else {
            at += depth == 0 && strncmp(at, "--", 2) == 0 ? strcspn(at, "\r\n") : 1;
        }
    }
    for (*text = at; isalnum((unsigned char)**text) || **text == '_'; ++*text) {
    }
    return (struct slice){(const uint8_t *)at, (size_t)(*text - at)};
}

/* The server takes only one statement at a time, so its first words tell what it does. */
static tally_status check_statement(tally_sql_txn *txn, const char *statement)
{
    const char *whole = statement;
    struct slice first = take_word(&statement);
    struct slice second = take_word(&statement);
    if (sql_word_in(first, "begin start commit end rollback abort") ||
        (sql_word_in(first, "prepare") && sql_word_in(second, "transaction"))) {
        return call_fail(txn->connection->call, TALLY_INVALID,
                         "Tally begins and ends the transaction; a statement may not");
    }
    bool sets = sql_word_in(first, "set reset discard listen") &&
                !sql_word_in(second, "local constraints transaction");
    bool prepares = sql_word_in(first, "prepare deallocate");
    bool may_outlast = sets || sql_word_in(first, "declare do call create") ||
                       strcasestr(whole, "set_config") != NULL ||
                       strcasestr(whole, "advisory_lock") != NULL;
    txn->changed_session |= prepares || (sets && txn->connection->server->config.aurora);
    if (!txn->connection->server->config.aurora && (may_outlast || prepares)) {
        txn->connection->epilogue =
            txn->changed_session ? SQL_RESET_SESSION "; DEALLOCATE ALL" : SQL_RESET_SESSION;
    }
    return TALLY_OK;
}

static tally_status run_under_dsql_rules(tally_sql_txn *txn, struct sql_step *step)
{
    struct call *call = txn->connection->call;
    struct sql_script script = {.dsql_rules = true};
    tally_status status = sql_script_read(&script, slice_of_text(step->text), call);
    if (status == TALLY_OK && script.count > 1) {
        status = call_fail(call, TALLY_INVALID, "give one statement at a time");
    }
    if (status == TALLY_OK && script.count == 1 && script.commands[0].kind != SQL_KIND_SKIPPED) {
        step->text = script.commands[0].text;
        status = sql_budget_check_command(txn->connection, &script.commands[0]);
        status = status == TALLY_OK ? sql_run(txn->connection, step, 1) : status;
        if (status == TALLY_OK) {
            status = sql_budget_spend(&txn->budget, txn->connection, &script.commands[0], step);
        }
    }
    sql_script_free(&script);
    return status;
}

static tally_status lend_result(tally_sql_txn *txn, tally_sql_result *result)
{
    if (!vector_reserve(&txn->results, 1)) {
        return call_no_memory(txn->connection->call);
    }
    PGresult *answer = sql_keep_result(txn->connection);
    vector_push(&txn->results, answer);
    size_t rows = (size_t)PQntuples(answer);
    size_t columns = (size_t)PQnfields(answer);
    const char **names = arena_array(&txn->arena, (rows + 1) * columns + 1, sizeof *names);
    if (names == NULL) {
        return call_no_memory(txn->connection->call);
    }
    const char **value = names;
    for (int row = -1; row < (int)rows; row++) {
        for (int column = 0; column < (int)columns; column++) {
            *value++ = row < 0                            ? PQfname(answer, column)
                       : PQgetisnull(answer, row, column) ? NULL
                                                          : PQgetvalue(answer, row, column);
        }
    }
    *result = (tally_sql_result){.row_count = rows,
                                 .column_count = columns,
                                 .columns = names,
                                 .values = names + columns,
                                 .rows_changed = sql_rows_changed(answer)};
    return TALLY_OK;
}

static tally_status execute(tally_sql_txn *txn, struct sql_step *step, tally_sql_result *result)
{
    struct call *call = txn->connection->call;
    tally_status status = store_require(step->text != NULL, "the statement", call);
    if (status == TALLY_OK) {
        status = store_require(step->parameters != NULL || step->parameter_count == 0,
                               "the list of parameters", call);
    }
    if (status == TALLY_OK && step->parameter_count > MAX_PARAMETERS) {
        return call_fail(call, TALLY_INVALID, "a statement takes %d parameters at most",
                         MAX_PARAMETERS);
    }
    if (status == TALLY_OK) {
        status = check_statement(txn, step->text);
    }
    if (status == TALLY_OK) {
        status = sql_emulates(txn->connection) ? run_under_dsql_rules(txn, step)
                                               : sql_run(txn->connection, step, 1);
    }
    return status == TALLY_OK && result != NULL && step->result != NULL ? lend_result(txn, result)
                                                                        : status;
}

tally_status tally_sql_execute(tally_sql_txn *txn, const char *statement,
                               const char *const *parameters, size_t parameter_count,
                               tally_sql_result *result)
{
    if (result != NULL) {
        *result = (tally_sql_result){0};
    }
    if (sql_txn_status(txn) != TALLY_OK) {
        return sql_txn_status(txn);
    }
    struct sql_step step = {.text = statement,
                            .parameters = parameters,
                            .parameter_count = parameter_count,
                            .user_sql = true};
    return sql_txn_record(txn, execute(txn, &step, result));
}

uint32_t tally_sql_column_type(const tally_sql_txn *txn, size_t column)
{
    if (txn == NULL || txn->results.count == 0) {
        return 0;
    }
    const PGresult *latest = txn->results.items[txn->results.count - 1];
    return column < (size_t)PQnfields(latest) ? PQftype(latest, (int)column) : 0;
}

const char *tally_sql_message(const tally_sql_txn *txn)
{
    return txn == NULL || txn->failure == TALLY_OK ? "" : txn->connection->call->message;
}

const char *tally_sql_state(const tally_sql_txn *txn)
{
    return txn == NULL ? "" : txn->state;
}

static void end_txn(tally_sql_txn *txn)
{
    for (size_t i = 0; i < txn->results.count; i++) {
        PQclear(txn->results.items[i]);
    }
    vector_free(&txn->results);
    arena_free(&txn->arena);
    if (txn->changed_session) {
        sql_tidy(txn->connection);
        sql_hang_up(txn->connection);
    }
}

/* A transient failure is reported whatever `work` returned, so that it can be retried. */
static tally_status commit_or_fail(tally_sql_txn *txn, tally_status returned)
{
    struct sql_connection *connection = txn->connection;
    if (txn->failure != TALLY_OK) {
        return returned == TALLY_OK || txn->transient ? txn->failure : returned;
    }
    if (returned != TALLY_OK) {
        return store_callback_result(returned, "work", connection->call);
    }
    tally_status status = sql_budget_check_limits(&txn->budget, connection);
    return sql_txn_record(txn, status == TALLY_OK ? sql_commit(connection, &(struct sql_step){0}, 0)
                                                  : status);
}

static void report_state(const tally_sql_options *options, const char *state)
{
    if (options->state != NULL) {
        snprintf(*options->state, sizeof *options->state, "%s", state);
    }
}

/* Until `work` has run, the pool may retry whatever the options say. */
static tally_status attempt(struct sql_connection *connection, void *context)
{
    struct job *job = context;
    tally_sql_txn txn = {.connection = connection,
                         .budget = {.begun_us = call_now_us(connection->call)}};
    tally_status status = sql_begin_user_sql(connection);
    if (status != TALLY_OK) {
        return status;
    }
    /* A function may set anything. But a pooler's sessions may have settings of its own making,
     * so those are reset only after a statement that gives cause. */
    if (!connection->server->config.aurora && !atomic_load(&connection->server->pooled)) {
        connection->epilogue = SQL_RESET_SETTINGS;
    }
    connection->call->attempts = ++job->attempts;
    status = commit_or_fail(&txn, job->work(job->context, &txn));
    report_state(&job->options, txn.state);
    end_txn(&txn);
    connection->transient =
        txn.transient && job->options.retry && job->attempts != job->options.max_attempts;
    return status;
}

static tally_status enter(tally_store *store, struct call *call, const tally_call *caller)
{
    tally_status status = store_enter(store, call, caller);
    return status == TALLY_OK && !sql_is_engine(store->engine)
               ? call_fail(call, TALLY_INVALID, "this needs a postgres:// or dsql:// store")
               : status;
}

tally_status tally_sql_transact(tally_store *store, tally_sql_fn work, void *context,
                                const tally_sql_options *options, tally_call *caller)
{
    struct call call;
    struct job job = {.work = work, .context = context};
    tally_status status = enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(work != NULL, "work", &call);
    }
    if (status == TALLY_OK) {
        status =
            store_take_sized("tally_sql_options", options, &job.options, sizeof job.options, &call);
    }
    if (status == TALLY_OK) {
        report_state(&job.options, "");
        status = sql_pool_run_user_sql(&sql_engine_of(store->engine)->pool, attempt, &job, &call);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_sql_simulate_conflict(tally_store *store, tally_call *caller)
{
    struct call call;
    tally_status status = enter(store, &call, caller);
    if (status != TALLY_OK) {
        return store_leave(&call, status, caller);
    }
    struct sql_server *server = &sql_engine_of(store->engine)->pool.server;
    if (server->config.aurora) {
        status = call_fail(&call, TALLY_INVALID, "conflicts are simulated on PostgreSQL only");
    } else {
        atomic_fetch_add(&server->conflicts_to_simulate, 1);
    }
    return store_leave(&call, status, caller);
}
