#include "sql/admin.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "engines/postgres/client/pool.h"

static struct buffer answer;

static const char *address_from(const char *variable, const char *script)
{
    const char *address = getenv(variable);
    if (address == NULL) {
        fprintf(stderr, "run this under scripts/%s\n", script);
        exit(2);
    }
    return address;
}

const char *admin_server(void)
{
    return address_from("TALLY_TEST_POSTGRES", "with-postgres");
}

const char *admin_pooler(void)
{
    return address_from("TALLY_TEST_POOLER", "with-pgbouncer");
}

void admin_fresh_url(const char *server, const char *settings, char url[SUBJECT_URL_BYTES])
{
    snprintf(url, SUBJECT_URL_BYTES, "%s%cschema=test_%016" PRIx64 "%s", server,
             strchr(server, '?') == NULL ? '?' : '&', host_system.random(&host_system), settings);
}

static tally_status attempt(struct sql_connection *connection, void *statements)
{
    struct sql_step step = {.text = *(const char **)statements, .several = true, .user_sql = true};
    tally_status status = sql_run(connection, &step, 1);
    buffer_clear(&answer);
    for (int row = 0; status == TALLY_OK && row < PQntuples(step.result); row++) {
        for (int column = 0; column < PQnfields(step.result); column++) {
            buffer_put_text(&answer, column > 0 ? "," : row > 0 ? " " : "");
            buffer_put_text(&answer, PQgetvalue(step.result, row, column));
        }
    }
    return status;
}

const char *admin_run(const char *url, const char *statements)
{
    struct call call;
    struct sql_pool pool;
    call_init(&call, &host_system, 60 * SECOND_US);
    tally_status status = sql_pool_open(&pool, url, &call);
    pool.server.for_scripts = true;
    pool.server.reached = true;
    if (status == TALLY_OK) {
        status = sql_pool_run(&pool, attempt, &statements, &call);
    }
    sql_pool_close(&pool);
    assert_ok(status, call);
    return buffer_text(&answer);
}

/* One statement a transaction, as DSQL wants it. */
void admin_drop(const char *url)
{
    char *drops =
        strdup(admin_run(url, "SELECT 'DROP TABLE ' || quote_ident(tablename) || ';' FROM pg_tables"
                              " WHERE schemaname = current_schema()"
                              " UNION ALL SELECT 'DROP SCHEMA ' || current_schema() || ';'"));
    for (char *rest = drops, *drop; (drop = strsep(&rest, ";")) != NULL && rest != NULL;) {
        admin_run(url, drop);
    }
    free(drops);
}
