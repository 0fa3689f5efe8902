/* Behind a pooler in transaction mode. The contract suite runs through it too. */
#include "sql/sql_suite.h"

/* `url` by way of the pooler's only session, which every client therefore shares. */
static const char *pooled(const char *url)
{
    return text("%s%s&dbname=single", admin_pooler(), strchr(url, '?'));
}

/* What another client of the pooler finds in the session. */
static const char *session_state(void)
{
    PGconn *pg = PQconnectdb(text("%s?dbname=single", admin_pooler()));
    PGresult *result = PQexec(
        pg,
        "SELECT concat_ws(' ', current_user,"
        " (SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session'"
        "  AND setting <> reset_val AND name NOT IN ('application_name', 'client_encoding')),"
        " (SELECT string_agg(name, ' ') FROM pg_prepared_statements),"
        " (SELECT string_agg(name, ' ') FROM pg_cursors),"
        " (SELECT string_agg(c, ' ') FROM pg_listening_channels() c),"
        " (SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = pg_my_temp_schema()),"
        " (SELECT min(locktype) FROM pg_locks WHERE locktype = 'advisory'"
        "  AND pid = pg_backend_pid()))");
    assert_int_equal(PQntuples(result), 1);
    const char *state = text("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    PQfinish(pg);
    return state;
}

CLAIM(two_schemas_that_share_a_session_stay_apart_and_leave_nothing_in_it)
{
    tally_store *stores[] = {open_store(pooled(store_url())), open_store(pooled(other_url()))};
    for (int i = 0; i < 4; i++) {
        store = stores[i % 2];
        OK(append_if(text("%c x%d", 'A' + i % 2, i), unless(text("x%d", i), 0)));
        assert_int_equal(counter_next("n", 1), i / 2 + 1);
    }
    tally_txn *txn = begin(NULL);
    for (int i = 0; i < 2; i++) {
        OK(STAGE(txn, command("S", NULL)));
        OK(tally_txn_flush(txn, &call));
    }
    OK(commit(txn));
    assert_log("B x1 | B x3 | S | S");
    store = stores[0];
    assert_log("A x0 | A x2");
    assert_string_equal(session_state(), "postgres");
}

CLAIM(transaction_leaves_nothing_in_a_shared_session)
{
    const char *statements[] = {"SET search_path TO nowhere",
                                "SELECT set_config('role', 'pg_monitor', false)",
                                "SELECT pg_advisory_lock(1)",
                                "PREPARE p AS SELECT 1",
                                "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
                                "CREATE TEMP TABLE t (a INT)",
                                "LISTEN news"};
    store = open_store(pooled(store_url()));
    for (size_t i = 0; i < (in_dialect() ? 2 : COUNT_OF(statements)); i++) {
        OK(transact(statements[i]));
        assert_string_equal(session_state(), "postgres");
        FAILS(TALLY_INVALID, transact(text("%s | SELECT 1 / 0", statements[i])));
        assert_string_equal(session_state(), "postgres");
    }
}

/* The server skips the rest of a message after an error, and the pooler takes the session back. */
CLAIM(transaction_whose_commit_fails_leaves_nothing_in_a_shared_session)
{
    if (in_dialect()) {
        skip();
    }
    ADMIN("CREATE TABLE t (a INT UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    store = open_store(pooled(store_url()));
    FAILS(TALLY_INVALID,
          transact("PREPARE p AS SELECT 1 | SELECT pg_advisory_lock(1)"
                   " | SET search_path FROM CURRENT | INSERT INTO t VALUES (1), (1)"));
    assert_contains(call.message, "23505");
    assert_string_equal(session_state(), "postgres");
}

CLAIM(advisory_locks_of_a_transaction_in_a_shared_session_last_through_its_commit)
{
    if (in_dialect()) {
        skip();
    }
    ADMIN("CREATE TABLE t (a INT); CREATE TABLE seen (lock TEXT);"
          "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO seen"
          " SELECT concat_ws('/', classid, objid, objsubid, mode) FROM pg_locks"
          " WHERE locktype = 'advisory'; RETURN NULL; END$$;"
          "CREATE CONSTRAINT TRIGGER see AFTER INSERT ON t INITIALLY DEFERRED"
          " FOR EACH ROW EXECUTE FUNCTION see()");
    store = open_store(pooled(store_url()));
    OK(transact("SELECT pg_advisory_lock(-2), pg_advisory_lock_shared(3, -1)"
                " | INSERT INTO t VALUES (1)"));
    assert_string_equal(ADMIN("SELECT * FROM seen ORDER BY 1"),
                        "3/4294967295/2/ShareLock 4294967295/4294967294/1/ExclusiveLock");
    assert_string_equal(session_state(), "postgres");
}

CLAIM(settings_that_another_client_left_in_the_session_do_not_move_the_store)
{
    store = open_store(pooled(store_url()));
    PGconn *pg = PQconnectdb(text("%s?dbname=single", admin_pooler()));
    PQclear(PQexec(pg, "SET search_path TO ''; SET synchronous_commit TO off;"
                       "SET standard_conforming_strings TO off"));
    append("A");
    assert_int_equal(counter_next("it's a \\ name", 1), 1);
    OK(transact("SELECT 1 / (current_setting('synchronous_commit') = 'on')::int FROM _tally_log"));
    assert_log("A");
    assert_string_equal(counters_of(store), "it's a \\ name=1 ");
    PQclear(PQexec(pg, "RESET ALL"));
    PQfinish(pg);
}

CLAIM(subscription_behind_a_pooler_polls_and_does_not_listen)
{
    tally_store *writer = store;
    store = open_store(pooled(store_url()));
    tally_subscription *subscription = subscribe("", NULL);
    const tally_event *one = NULL;
    OK(tally_subscription_next(subscription, 30, &one, &call));
    OK(tally_append(writer, COMMANDS(command("A", NULL)), NULL, NULL, &call));
    OK(tally_subscription_next(subscription, PATIENCE_MS, &one, &call));
    assert_non_null(one);
    assert_string_equal(session_state(), "postgres");
}

/* As with a proxy that passes for a direct connection, or a server with one session for all. */
CLAIM(session_that_turns_out_to_be_shared_costs_no_call)
{
    for (int64_t i = 1; i <= 2; i++) {
        store = open_store(pooled(store_url()));
        struct sql_server *server = server_of(store);
        atomic_store(&server->pooled, false);
        assert_int_equal(counter_next("n", 1), 2 * i - 1); /* the second finds them prepared */
        assert_int_equal(atomic_load(&server->pooled), i == 2);
        if (i == 1) {
            release(store);
            store = open_store(store_url());
        }
        assert_int_equal(counter_next("n", 1), 2 * i);
    }
    admin_run(pooled(store_url()), "DEALLOCATE ALL");

    store = open_store(pooled(store_url()));
    atomic_store(&server_of(store)->pooled, false);
    append("A");
    admin_run(pooled(store_url()), "DEALLOCATE ALL");
    append("B");
    assert_log("A | B");
}
