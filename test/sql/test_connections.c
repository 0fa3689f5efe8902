/* The pool, and the listener. */

#include "core/store.h"
#include "sql/sql_suite.h"

#define OURS " FROM pg_stat_activity WHERE application_name = 'ours'"

static void open_ours(const char *settings)
{
    store = open_store(text("%s&application_name=ours%s", store_url(), settings));
}

static tally_status note_backend(void *pid, tally_sql_txn *txn)
{
    tally_sql_result result;
    tally_status status =
        tally_sql_execute(txn, "SELECT pg_backend_pid(), pg_sleep(0.01)", NULL, 0, &result);
    *(int64_t *)pid = status == TALLY_OK ? strtol(result.values[0], NULL, 10) : 0;
    return status;
}

static tally_status race_for_a_backend(struct racer *racer)
{
    return tally_sql_transact(store, note_backend, &racer->value, NULL, &racer->call);
}

static size_t backends_used_by(size_t threads)
{
    struct racer *racers = race(threads, race_for_a_backend, NULL);
    assert_all_ok(racers, threads);
    size_t count = 0;
    for (size_t i = 0, first; i < threads; i++, count += first == i - 1) {
        for (first = 0; racers[first].value != racers[i].value; first++) {
        }
    }
    return count;
}

CLAIM(pool_is_bounded_and_replaces_old_connections)
{
    open_ours("&pool_size=2");
    assert_in_range(backends_used_by(12), 1, 2);
    open_ours("&pool_size=1&recycle_ms=1");
    assert_int_equal(backends_used_by(4), 4);
}

static tally_status use_the_store(void *context, tally_sql_txn *txn)
{
    tally_call brief = TALLY_CALL(.timeout_ms = 20);
    assert_status(tally_head(store, &(uint64_t){0}, &brief), TALLY_BUSY, brief);
    assert_contains(brief.message, "pool_size");
    return TALLY_OK;
}

CLAIM(pool_that_is_used_up_says_so)
{
    open_ours("&pool_size=1");
    OK(tally_sql_transact(store, use_the_store, NULL, NULL, &call));
}

static tally_status pause_and_read_the_head(void *context, tally_sql_txn *txn)
{
    tally_status status = tally_sql_execute(txn, "SELECT pg_sleep(0.05)", NULL, 0, NULL);
    tally_call patient = TALLY_CALL(.timeout_ms = PATIENCE_MS);
    return status == TALLY_OK ? tally_head(store, &(uint64_t){0}, &patient) : status;
}

static tally_status transact_and_use_the_store(struct racer *racer)
{
    return tally_sql_transact(store, pause_and_read_the_head, NULL, NULL, &racer->call);
}

CLAIM(pool_keeps_a_connection_for_the_calls_that_transactions_make)
{
    open_ours("&pool_size=3");
    assert_all_ok(race(8, transact_and_use_the_store, NULL), 8);
}

CLAIM(connections_that_died_while_idle_cost_no_call)
{
    open_ours("");
    for (int i = 1; i <= 3; i++) {
        ADMIN("SELECT pg_terminate_backend(pid, %d)" OURS, PATIENCE_MS);
        OK(i == 1   ? tally_counter_next(store, "n", 1, &(int64_t){0}, &call)
           : i == 2 ? append_if("A", NULL)
                    : transact("SELECT 1"));
    }
    assert_int_equal(counter("n"), 1);
    assert_log("A");
}

CLAIM(commits_are_synchronous_whatever_the_server_prefers)
{
    open_ours("&options=-csynchronous_commit%3Doff");
    OK(transact("SELECT 1 / (current_setting('synchronous_commit') = 'on')::int"));
}

CLAIM(refused_login_fails_at_once_without_the_password)
{
    tally_store *opened = NULL;
    FAILS(TALLY_IO, tally_open(text("%s&password=hunter2", store_url()), NULL, &opened, &call));
    assert_contains(call.message, "password authentication failed");
    assert_null(strstr(call.message, "hunter2"));
}

CLAIM(writer_that_waits_for_the_log_can_give_up_and_holds_up_no_read)
{
    append("A");
    rival_begin("SELECT FROM _tally_log FOR UPDATE");
    call.timeout_ms = 500;
    FAILS(TALLY_BUSY, append_if("B", NULL));
    call.timeout_ms = 0;
    assert_log("A");
    rival_end("COMMIT");
    assert_int_equal(append("C"), 2);
}

static void assert_delivers(tally_subscription *subscription, tally_store *writer)
{
    const tally_event *one = NULL;
    OK(tally_append(writer, COMMANDS(command("A", NULL)), NULL, &receipt, &call));
    OK(tally_subscription_next(subscription, PATIENCE_MS, &one, &call));
    assert_non_null(one);
    assert_int_equal(one->position, receipt.last);
}

/* With polls an hour apart, only a notification can wake the subscription. */
CLAIM(subscription_listens_on_postgresql_also_after_losing_its_connection)
{
    tally_store *writer = store;
    open_ours("");
    if (!in_dialect()) {
        store->engine->shortest_poll_us = store->engine->longest_poll_us = 3600 * SECOND_US;
    }
    tally_subscription *subscription = subscribe("", NULL);
    OK(tally_subscription_next(subscription, 0, &(const tally_event *){NULL}, &call));
    for (int round = 0; round < 2; round++) {
        await_answer("SELECT count(*)" OURS " AND query LIKE 'LISTEN%' AND state = 'idle'",
                     in_dialect() ? "0" : "1");
        assert_delivers(subscription, writer);
        assert_delivers(subscription, writer);
        ADMIN("SELECT pg_terminate_backend(pid, %d)" OURS, PATIENCE_MS);
    }
}

CLAIM(handle_stops_listening_when_its_last_subscription_closes)
{
    const char *listeners = "SELECT count(*)" OURS " AND query LIKE 'LISTEN%'";
    open_ours("");
    tally_subscription *subscription = subscribe("", NULL);
    await_answer(listeners, in_dialect() ? "0" : "1");
    release(subscription);
    append("A");
    await_answer(listeners, "0");
}

CLAIM(subscription_polls_when_no_notification_comes)
{
    tally_subscription *subscription = subscribe("", NULL);
    OK(tally_subscription_next(subscription, 0, &(const tally_event *){NULL}, &call));
    tally_store *silent = open_store(text("%s&dialect=dsql", store_url()));
    for (int i = 0; i < 3; i++) {
        assert_delivers(subscription, silent);
    }
}
