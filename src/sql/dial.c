/* Making a connection, and the settings of its session. */
#include <poll.h>

#include "aws/aws.h"
#include "sql/failure.h"

/* On PostgreSQL. Every statement of the engine walks a primary key, and a plan made while a table
 * was small must not outlive that. A client that stalls must not keep the log locked. */
static const struct tuning {
    const char *name;
    const char *value;
} tunings[] = {
    {"enable_seqscan", "off"},
    {"enable_bitmapscan", "off"},
    {"enable_sort", "off"},
    {"jit", "off"},
    {"plan_cache_mode", "force_generic_plan"},
    {"idle_in_transaction_session_timeout", "30000"},
};

static tally_status run_script(struct sql_connection *connection, struct buffer *script)
{
    struct sql_step step = {.text = buffer_text(script), .several = true};
    tally_status status = step.text == NULL ? call_no_memory(connection->call) : TALLY_OK;
    if (status == TALLY_OK && script->size > 0) {
        status = sql_run(connection, &step, 1);
    }
    buffer_free(script);
    return status;
}

/* Undoes whatever a user's statements have set, which could send the engine's writes to another
 * schema or make them less durable. DSQL has only the first of those settings. `before_snapshot`
 * runs in the store's schema, and ahead of the first query. */
static void put_settings(struct buffer *script, const struct sql_connection *connection,
                         const char *before_snapshot)
{
    const struct sql_config *config = &connection->server->config;
    if (!config->aurora) {
        buffer_put_text(script, "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL;"
                                "SET standard_conforming_strings TO on;");
    }
    if (config->schema != NULL) {
        buffer_put_text(script, "SET search_path TO ");
        sql_put_quoted(script, config->schema, '"');
        buffer_put_text(script, ";");
    } else if (config->aurora && connection->foreign) {
        buffer_put_text(script, "SET search_path TO DEFAULT;");
    }
    buffer_put_text(script, before_snapshot);
    if (!config->aurora) {
        buffer_put_text(script, "SELECT set_config('synchronous_commit', coalesce(nullif("
                                "current_setting('synchronous_commit'), 'off'), 'on'), false);");
    }
}

tally_status sql_set_up_session(struct sql_connection *connection)
{
    const struct sql_server *server = connection->server;
    struct buffer script = {0};
    put_settings(&script, connection, "");
    for (size_t i = 0; i < COUNT_OF(tunings) && !server->config.aurora && !server->for_scripts;
         i++) {
        buffer_printf(&script, "SET %s TO %s;", tunings[i].name, tunings[i].value);
    }
    tally_status status = run_script(connection, &script);
    connection->foreign = status != TALLY_OK;
    return status;
}

/* DSQL takes its snapshot at BEGIN, and PostgreSQL at the query among the settings. The lock
 * keeps an import from marking the store after that, unseen. */
tally_status sql_begin_foreign(struct sql_connection *connection)
{
    struct buffer script = {0};
    buffer_put_text(&script, SQL_BEGIN_SNAPSHOT ";");
    bool locks = !connection->server->config.dsql_rules;
    put_settings(&script, connection, locks ? "LOCK _blocks_counters IN ACCESS SHARE MODE;" : "");
    connection->foreign = true;
    return run_script(connection, &script);
}

static void ignore_notice(void *context, const char *notice)
{
}

/* `password` may be NULL, which libpq skips. */
static PGconn *start(const struct sql_config *config, const char *password, struct arena *arena)
{
    size_t count = config->keywords.size / sizeof(char *);
    const char **keywords = arena_array(arena, count + 2, sizeof *keywords);
    const char **values = arena_array(arena, count + 2, sizeof *values);
    if (keywords == NULL || values == NULL) {
        return NULL;
    }
    memcpy(keywords, config->keywords.bytes, config->keywords.size);
    memcpy(values, config->values.bytes, config->values.size);
    keywords[count] = "password";
    values[count] = password;
    return PQconnectStartParams(keywords, values, 0);
}

static tally_status shake_hands(struct sql_connection *connection)
{
    PQsetNoticeProcessor(connection->pg, ignore_notice, NULL);
    PQsetErrorVerbosity(connection->pg, PQERRORS_VERBOSE);
    int64_t until_us = call_deadline_us(connection->call);
    PostgresPollingStatusType wants =
        PQstatus(connection->pg) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (wants == PGRES_POLLING_READING || wants == PGRES_POLLING_WRITING) {
        bool ready;
        tally_status status = sql_wait(
            connection, wants == PGRES_POLLING_READING ? POLLIN : POLLOUT, until_us, &ready);
        if (status != TALLY_OK) {
            return call_wrap(connection->call, status, "cannot connect");
        }
        wants = ready ? PQconnectPoll(connection->pg) : wants;
    }
    if (wants != PGRES_POLLING_OK || PQsetnonblocking(connection->pg, 1) != 0) {
        return sql_fail_dial(connection);
    }
    return TALLY_OK;
}

/* `*generation` tells which AWS credentials made the token, if there is one. */
static tally_status log_in(struct sql_connection *connection, uint64_t *generation)
{
    struct sql_server *server = connection->server;
    struct arena arena = {0};
    const char *token = NULL;
    tally_status status = TALLY_OK;
    connection->state[0] = '\0';
    connection->transient = false;
    if (server->aws != NULL) {
        status = aws_dsql_token(server->aws, server->config.hostname, server->config.role, &arena,
                                &token, generation, connection->call);
    }
    if (status == TALLY_OK) {
        connection->pg = start(&server->config, token, &arena);
        status =
            connection->pg == NULL ? call_no_memory(connection->call) : shake_hands(connection);
    }
    arena_free(&arena);
    return status;
}

tally_status sql_dial(struct sql_connection *connection)
{
    assert(connection->pg == NULL);
    struct sql_server *server = connection->server;
    uint64_t generation = 0;
    connection->opened_us = call_now_us(connection->call);
    tally_status status = log_in(connection, &generation);
    if (status != TALLY_OK && server->aws != NULL && sql_state_in(connection, "08006 28")) {
        /* The credentials may have been replaced before their time. */
        aws_reload_credentials(server->aws, generation);
        status = log_in(connection, &generation);
    }
    if (status == TALLY_OK) {
        atomic_store(&server->reached, true);
        status = sql_set_up_session(connection);
    }
    if (status != TALLY_OK) {
        sql_hang_up(connection);
    }
    return status;
}

void sql_hang_up(struct sql_connection *connection)
{
    PQfinish(connection->pg);
    connection->pg = NULL;
    connection->prepared = 0;
    connection->foreign = false;
}
