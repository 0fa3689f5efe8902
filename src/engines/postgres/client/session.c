#include "engines/postgres/client/session.h"

#define LONGEST_EVICTION_US SECOND_US

/* A cancelled call drops its connection. Unless the server looks for that, the statement runs on
 * and keeps its locks. Older servers, and those on Windows, refuse the setting. */
#define END_WITH_CLIENT                                                                            \
    ", CASE WHEN current_setting('server_version_num')::int >= 150000"                             \
    " AND version() !~ 'Visual|mingw|windows'"                                                     \
    " THEN set_config('client_connection_check_interval', '500', true) END"

static tally_status run_script(struct sql_connection *connection, struct buffer *script)
{
    struct sql_step step = {.text = buffer_text(script), .several = true, .bare = true};
    tally_status status = sql_run(connection, &step, 1);
    buffer_free(script);
    return status;
}

static void put_search_path(struct buffer *script, const struct sql_config *config)
{
    buffer_printf(script, "SET %ssearch_path TO %s;", config->aurora ? "" : "LOCAL ",
                  config->search_path == NULL ? "DEFAULT" : config->search_path);
}

/* A pooler makes up the process id that it gives at the login. Only speed rests on the answer. */
static tally_status detect_pooler(struct sql_connection *connection)
{
    struct sql_step step = {.text = "SELECT pg_backend_pid()", .bare = true};
    tally_status status = sql_run(connection, &step, 1);
    if (status == TALLY_OK &&
        sql_number_at(step.result, 0, 0) != (uint64_t)PQbackendPID(connection->pg)) {
        atomic_store(&connection->server->pooled, true);
    }
    return status;
}

static bool is_local(const PGconn *pg)
{
    const char *address = PQhostaddr(pg);
    return address[0] == '\0' || strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0;
}

tally_status sql_set_up_session(struct sql_connection *connection)
{
    struct sql_server *server = connection->server;
    if (!server->config.aurora) {
        atomic_store(&server->is_local, is_local(connection->pg));
        return atomic_load(&server->pooled) ? TALLY_OK : detect_pooler(connection);
    }
    if (server->config.search_path == NULL && !connection->user_sql) {
        return TALLY_OK;
    }
    struct buffer script = {0};
    put_search_path(&script, &server->config);
    tally_status status = run_script(connection, &script);
    connection->user_sql = status != TALLY_OK;
    return status;
}

/* DSQL takes its snapshot at BEGIN, and PostgreSQL at the first query. The lock keeps an import
 * from starting after that, when the snapshot would not show it. */
tally_status sql_begin_user_sql(struct sql_connection *connection)
{
    const struct sql_config *config = &connection->server->config;
    struct buffer script = {0};
    buffer_put_text(&script, SQL_BEGIN_SNAPSHOT ";");
    if (!config->aurora || config->search_path != NULL || connection->user_sql) {
        put_search_path(&script, config);
    }
    if (!config->dsql_rules) {
        buffer_put_text(&script, "LOCK _blocks_counters IN ACCESS SHARE MODE;");
    }
    if (!config->aurora) {
        buffer_put_text(&script, "SELECT " SQL_USERS_SETTINGS END_WITH_CLIENT);
    }
    connection->user_sql = config->aurora;
    return run_script(connection, &script);
}

void sql_end_stalled_sessions(struct sql_connection *connection)
{
    struct call *call = connection->call;
    struct call eviction;
    call_init(&eviction, call->host, LESSER(call->timeout_us, LONGEST_EVICTION_US));
    struct sql_step step = {.statement = SQL_END_STALLED,
                            .values = {sql_text(connection->server->stall_ms)}};
    connection->call = &eviction;
    if (connection->pg != NULL) {
        sql_run(connection, &step, 1);
    }
    sql_tidy(connection);
    cost_add(&call->cost, &eviction.cost);
    connection->call = call;
}
