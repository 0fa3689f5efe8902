/* What counters promise on SQL beyond the contract. */
#include <unistd.h>

#include "core/store.h"

/* Last, since its variables have the names of the library's parameters. */
#include "sql/proxy.h"
#include "sql/sql_suite.h"

CLAIM(counter_carries_on_from_a_table_that_aws_blocks_made)
{
    const char *url = other_url();
    admin_run(url,
              text("CREATE SCHEMA %.21s;"
                   "CREATE TABLE _blocks_counters (name TEXT COLLATE \"und-x-icu\" PRIMARY KEY,"
                   " value BIGINT NOT NULL DEFAULT 0);"
                   "INSERT INTO _blocks_counters VALUES ('a', 41), ('B', 7)",
                   strstr(url, "test_")));
    store = open_store(url);
    assert_int_equal(counter_next("a", 1), 42);
    assert_string_equal(counters_of(store), "B=7 a=42 ");
    assert_string_equal(admin_run(url, "SELECT value FROM _blocks_counters WHERE name = 'a'"),
                        "42");
}

CLAIM(simulated_conflicts_count_nothing_twice)
{
    counter_next("n", 1);
    append("A");
    call.cost.requests = 0;
    counter_next("n", 1);
    uint64_t requests = call.cost.requests;
    for (int i = 0; i < 5; i++) {
        OK(tally_sql_simulate_conflict(store, &call));
    }
    call.cost.requests = 0;
    assert_int_equal(counter_next("n", 1), 3);
    assert_int_equal(call.cost.requests, 6 * requests);

    OK(tally_sql_simulate_conflict(store, &call));
    assert_int_equal(append("B"), 2);
    assert_log("A | B");
}

CLAIM(conflicts_that_last_to_the_deadline_are_busy_and_change_nothing)
{
    for (int i = 0; i < 10000; i++) {
        OK(tally_sql_simulate_conflict(store, &call));
    }
    int64_t value = -1;
    call.timeout_ms = 100;
    FAILS(TALLY_BUSY, tally_counter_next(store, "n", 1, &value, &call));
    FAILS(TALLY_BUSY, append_if("A", NULL));
    call.timeout_ms = 0;
    assert_int_equal(value, -1);
    assert_string_equal(counters_of(store), "");
    assert_log("");
}

static tally_status count_once(struct racer *racer)
{
    return tally_counter_next(racer->store, "n", 1, &racer->value, &racer->call);
}

CLAIM(counter_fails_none_of_256_threads)
{
    struct racer *racers = race(256, count_once, NULL);
    assert_all_ok(racers, 256);
    bool *seen = ARRAY(bool, 257);
    for (size_t i = 0; i < 256; i++) {
        assert_in_range(racers[i].value, 1, 256);
        assert_false(seen[racers[i].value]);
        seen[racers[i].value] = true;
    }
}

CLAIM(counter_that_a_rival_holds_delays_no_other_and_can_be_given_up)
{
    counter_next("held", 1);
    rival_begin("UPDATE _blocks_counters SET value = 10 WHERE name = 'held'");
    assert_int_equal(counter_next("free", 1), 1);
    assert_int_equal(counter("held"), 1);
    int64_t value;
    tally_call brief = TALLY_CALL(.timeout_ms = 500);
    assert_status(tally_counter_next(store, "held", 1, &value, &brief), TALLY_BUSY, brief);
    tally_call fickle = TALLY_CALL(.cancelled = cancel_after, .context = &(int){2});
    assert_status(tally_counter_next(store, "held", 1, &value, &fickle), TALLY_CANCELLED, fickle);
    rival_end("COMMIT");
    assert_int_equal(counter_next("held", 1), 11);
}

#define CROWD 20

/* One thread of the crowd lets the rival go once the others have had time to queue. */
struct crowd {
    int64_t delta;
    _Atomic size_t arrived;
};

static tally_status count_in_crowd(struct racer *racer)
{
    struct crowd *crowd = racer->context;
    if (racer->index == CROWD) {
        while (atomic_load(&crowd->arrived) < CROWD) {
            usleep(1000);
        }
        await_blocked();
        rival_end("ROLLBACK");
        return TALLY_OK;
    }
    atomic_fetch_add(&crowd->arrived, 1);
    return tally_counter_next(store, "n", crowd->delta, &racer->value, &racer->call);
}

static struct racer *crowd_adds(int64_t start, int64_t delta)
{
    OK(tally_counter_reset(store, "n", start, &call));
    rival_begin("SELECT FROM _blocks_counters FOR UPDATE");
    return race(CROWD + 1, count_in_crowd, &(struct crowd){delta});
}

CLAIM(waiting_increments_share_an_upsert)
{
    struct racer *racers = crowd_adds(0, -3);
    assert_all_ok(racers, CROWD);
    size_t leaders = 0;
    int64_t sum = 0;
    for (size_t i = 0; i < CROWD; i++) {
        leaders += racers[i].call.cost.requests > 0;
        sum += racers[i].value;
    }
    assert_true(leaders < CROWD);
    assert_int_equal(sum, -3 * CROWD * (CROWD + 1) / 2);
}

CLAIM(shared_increments_overflow_only_where_each_alone_would)
{
    struct racer *racers = crowd_adds(INT64_MAX - 7, 1);
    assert_int_equal(winners(racers, CROWD, TALLY_OVERFLOW), 7);
    assert_int_equal(counter("n"), INT64_MAX);
}

/* ---- Beside an import. ---- */

static tally_status read_nothing(void *context, void *bytes, size_t capacity, size_t *size)
{
    *size = 0;
    return TALLY_OK;
}

static tally_status count_once_an_import_has_tried(void *restore, tally_sql_txn *txn)
{
    struct engine *engine = another_handle()->engine;
    struct call brief;
    call_init(&brief, &host_system, 500 * MILLISECOND_US);
    engine->ops->restore_begin(engine, restore, &brief);
    return tally_sql_counter_next(txn, "n", 1, NULL);
}

/* On PostgreSQL the import waits. On DSQL it fences the store, and the transaction conflicts. */
CLAIM(import_does_not_discard_the_number_of_a_transaction_that_began_before_it)
{
    struct restore *restore = NULL;
    tally_status status =
        tally_sql_transact(store, count_once_an_import_has_tried, &restore, NULL, &call);
    FAILS(in_dialect() && restore != NULL ? TALLY_CONFLICT : TALLY_OK, status);
    if (restore != NULL) {
        struct call closing;
        call_init(&closing, &host_system, PATIENCE_MS * MILLISECOND_US);
        restore->engine->ops->restore_close(restore, &closing);
    }
    assert_int_equal(counter_next("n", 1), status == TALLY_OK ? 2 : 1);
}

static tally_status count_in_transaction(void *context, tally_sql_txn *txn)
{
    return tally_sql_counter_next(txn, "n", 1, NULL);
}

static tally_status transact_or_finish_the_mark(struct racer *racer)
{
    if (racer->index == 0) {
        return tally_sql_transact(store, count_in_transaction, NULL, NULL, &racer->call);
    }
    await_blocked();
    rival_end("COMMIT");
    return TALLY_OK;
}

CLAIM(transaction_that_begins_while_an_import_marks_the_store_sees_the_mark)
{
    if (in_dialect()) {
        skip();
    }
    rival_begin("LOCK _blocks_counters; UPDATE _tally_log SET import_id = 1");
    struct racer *racers = race(2, transact_or_finish_the_mark, NULL);
    ADMIN("UPDATE _tally_log SET import_id = 0");
    assert_int_equal(racers[0].status, TALLY_NOT_READY);
}

static tally_status count_and_import(void *context, tally_sql_txn *txn)
{
    tally_status status = tally_sql_counter_next(txn, "n", 1, NULL);
    assert_int_equal(tally_import(another_handle(), read_nothing, NULL, NULL, &call),
                     TALLY_INVALID);
    assert_contains(call.message, "empty");
    return status;
}

CLAIM(import_refuses_a_store_in_use_without_waiting_for_its_transactions)
{
    counter_next("n", 1);
    OK(tally_sql_transact(store, count_and_import, NULL, NULL, &call));
}

/* The connection is cut at the answer to COMMIT. */
CLAIM(keyed_increments_give_1_to_1000_though_a_tenth_of_the_replies_are_lost)
{
    tally_store *by_proxy = open_store(proxy_start(store_url()));
    for (int64_t number = 1; number <= 1000; number++) {
        if (number % 10 == 0) {
            proxy_arm(PROXY_CUT, 1, "C", "COMMIT");
        }
        tally_counter_options key = TALLY_COUNTER_OPTIONS(.key = text("k%" PRId64, number));
        int64_t value = 0;
        OK(tally_counter_add(by_proxy, "n", 1, &key, &value, &call));
        assert_int_equal(value, number);
        assert_true(number % 10 != 0 || proxy_disarm());
    }
    release(by_proxy);
    proxy_stop();
    assert_int_equal(counter("n"), 1000);
}

CLAIM(deletion_takes_more_keys_than_one_transaction_of_dsql_could)
{
    counter_next("n", 4500);
    ADMIN("INSERT INTO _tally_entries SELECT 1, name || E'\\t' || i, i, 1"
          " FROM generate_series(1, 4500) i, unnest('{n,o}'::text[]) name");
    OK(tally_counter_delete(store, "n", &call));
    assert_string_equal(ADMIN("SELECT left(min(name), 1), count(*) FROM _tally_entries"), "o,4500");
    assert_string_equal(counters_of(store), "");
}
