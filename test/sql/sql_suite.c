#include <unistd.h>

#include "core/store.h"
#include "engines/postgres/client/dial.h"
#include "engines/postgres/postgres.h"

/* Last, since its variables have the names of the library's parameters. */
#include "sql/sql_suite.h"

static struct sql_pool rival_pool;
static struct call rival_call;
static struct sql_connection rival = {&rival_pool.server, &rival_call};

struct sql_server *server_of(tally_store *of)
{
    return &sql_engine_of(of->engine)->pool.server;
}

tally_status run_statements(void *statements, tally_sql_txn *txn)
{
    tally_status status = TALLY_OK;
    for (const char *at = statements; status == TALLY_OK && at != NULL;) {
        const char *end = strstr(at, " | ");
        const char *one = end == NULL ? at : text("%.*s", (int)(end - at), at);
        status = tally_sql_execute(txn, one, NULL, 0, NULL);
        at = end == NULL ? NULL : end + strlen(" | ");
    }
    return status;
}

tally_status transact(const char *statements)
{
    return tally_sql_transact(store, run_statements, text("%s", statements), NULL, &call);
}

void await_answer(const char *query, const char *expected)
{
    int64_t until_ms = now_ms() + PATIENCE_MS;
    while (strcmp(admin_run(store_url(), query), expected) != 0) {
        assert_true(now_ms() < until_ms);
        usleep(5000);
    }
}

static void rival_run(const char *statements)
{
    assert_ok(sql_run(&rival, &(struct sql_step){.text = statements, .several = true}, 1),
              rival_call);
}

void rival_begin(const char *statements)
{
    call_init(&rival_call, &host_system, PATIENCE_MS * MILLISECOND_US);
    assert_ok(sql_pool_open(&rival_pool, store_url(), &rival_call), rival_call);
    rival_pool.server.for_scripts = true;
    assert_ok(sql_dial(&rival), rival_call);
    rival_run(text("BEGIN; %s", statements));
}

const char *rival_ask(const char *query)
{
    PGresult *result;
    assert_ok(sql_query(&rival, query, NULL, 0, &result), rival_call);
    return text("%s", PQgetvalue(result, 0, 0));
}

void rival_end(const char *ending)
{
    rival_run(ending);
    sql_tidy(&rival);
    sql_hang_up(&rival);
    sql_pool_close(&rival_pool);
}

void await_blocked(void)
{
    await_answer("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
}
