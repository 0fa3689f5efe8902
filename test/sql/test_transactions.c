/* tally_sql_transact and what runs inside it. */

#include "sql/sql_suite.h"

#define NOTES "CREATE TABLE notes (seq BIGINT PRIMARY KEY, body TEXT)"

struct note {
    const char *body;
    tally_status ending;
    int runs;
};

static tally_status add_note(void *context, tally_sql_txn *txn)
{
    struct note *note = context;
    int64_t seq = 0;
    note->runs++;
    tally_sql_counter_next(txn, "notes", 1, &seq);
    const char *values[] = {text("%" PRId64, seq), note->body};
    tally_status status =
        tally_sql_execute(txn, "INSERT INTO notes VALUES ($1, $2)", values, 2, NULL);
    return status == TALLY_OK ? note->ending : status;
}

CLAIM(number_and_row_commit_together_or_not_at_all)
{
    ADMIN(NOTES);
    OK(tally_sql_transact(store, add_note, &(struct note){"'); DROP TABLE notes;--"}, NULL, &call));
    FAILS(TALLY_DECLINED,
          tally_sql_transact(store, add_note, &(struct note){"no", TALLY_DECLINED}, RETRY, &call));
    OK(tally_sql_transact(store, add_note, &(struct note){NULL}, NULL, &call));
    assert_string_equal(ADMIN("SELECT seq, coalesce(body, 'null') FROM notes ORDER BY seq"),
                        "1,'); DROP TABLE notes;-- 2,null");
    assert_int_equal(counter("notes"), 2);
}

CLAIM(transaction_runs_once_unless_told_to_retry)
{
    ADMIN(NOTES);
    struct note note = {"a"};
    OK(tally_sql_simulate_conflict(store, &call));
    FAILS(TALLY_CONFLICT, tally_sql_transact(store, add_note, &note, NULL, &call));
    assert_int_equal(note.runs, 1);

    for (int i = 0; i < 5; i++) {
        OK(tally_sql_simulate_conflict(store, &call));
    }
    FAILS(TALLY_CONFLICT,
          tally_sql_transact(store, add_note, &note,
                             &TALLY_SQL_OPTIONS(.retry = true, .max_attempts = 3), &call));
    assert_int_equal(note.runs, 4);
    OK(tally_sql_transact(store, add_note, &note, RETRY, &call));
    assert_int_equal(note.runs, 7);
    assert_string_equal(ADMIN("SELECT * FROM notes"), "1,a");
}

static tally_status race_for_a_note(struct racer *racer)
{
    return tally_sql_transact(racer->store, add_note, &(struct note){"a"}, RETRY, &racer->call);
}

CLAIM(rival_transactions_number_their_rows_without_gaps)
{
    ADMIN(NOTES);
    assert_all_ok(race(25, race_for_a_note, NULL), 25);
    assert_string_equal(ADMIN("SELECT count(*), min(seq), max(seq) FROM notes"), "25,1,25");
}

static tally_status look_after_a_rival_wrote(void *context, tally_sql_txn *txn)
{
    tally_sql_result result;
    counter_next("n", 1);
    OK(tally_sql_execute(txn, "SELECT value FROM _blocks_counters", NULL, 0, &result));
    assert_string_equal(result.values[0], "1");
    assert_int_equal(tally_sql_counter_next(txn, "n", 1, &(int64_t){0}), TALLY_CONFLICT);
    assert_string_equal(tally_sql_state(txn), "40001");
    return TALLY_DECLINED;
}

CLAIM(transaction_sees_the_snapshot_of_its_beginning_and_loses_to_an_earlier_commit)
{
    counter_next("n", 1);
    FAILS(TALLY_CONFLICT, tally_sql_transact(store, look_after_a_rival_wrote, NULL, NULL, &call));
    assert_int_equal(counter("n"), 2);
}

static tally_status read_results(void *context, tally_sql_txn *txn)
{
    tally_sql_result first;
    tally_sql_result second;
    OK(tally_sql_execute(txn, "INSERT INTO notes VALUES (1, $1), (2, NULL), (3, '') RETURNING *",
                         (const char *[]){"é"}, 1, &first));
    OK(tally_sql_execute(txn, "SELECT seq FROM notes WHERE seq > 2; -- done", NULL, 0, &second));
    assert_int_equal(first.row_count, 3);
    assert_int_equal(first.rows_changed, 3);
    assert_int_equal(first.column_count, 2);
    assert_string_equal(first.columns[1], "body");
    assert_string_equal(first.values[1], "é");
    assert_null(first.values[3]);
    assert_string_equal(first.values[5], "");
    assert_int_equal(second.row_count, 1);
    assert_int_equal(second.rows_changed, 0);
    OK(tally_sql_execute(txn, " /* nothing */ ", NULL, 0, &second));
    assert_int_equal(second.row_count, 0);
    return TALLY_OK;
}

CLAIM(results_last_until_the_work_returns)
{
    ADMIN(NOTES);
    OK(tally_sql_transact(store, read_results, NULL, NULL, &call));
}

static tally_status ignore_a_duplicate(void *context, tally_sql_txn *txn)
{
    ++*(int *)context;
    run_statements("INSERT INTO notes VALUES (1) | INSERT INTO notes VALUES (1)", txn);
    assert_string_equal(tally_sql_state(txn), "23505");
    assert_int_equal(tally_sql_execute(txn, "SELECT 1", NULL, 0, NULL), TALLY_INVALID);
    assert_int_equal(tally_sql_counter_next(txn, "n", 1, &(int64_t){0}), TALLY_INVALID);
    return TALLY_OK;
}

CLAIM(failed_statement_dooms_the_transaction_and_is_not_retried)
{
    int runs = 0;
    ADMIN(NOTES);
    FAILS(TALLY_INVALID, tally_sql_transact(store, ignore_a_duplicate, &runs, RETRY, &call));
    assert_contains(call.message, "duplicate key");
    assert_int_equal(runs, 1);
    assert_string_equal(ADMIN("SELECT count(*) FROM notes"), "0");
}

CLAIM(constraint_that_fails_at_the_commit_is_a_known_outcome)
{
    ADMIN("CREATE TABLE t (a INT UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    FAILS(TALLY_INVALID, transact("INSERT INTO t VALUES (1), (1)"));
}

CLAIM(bad_statements_are_refused_and_leave_a_handle_that_works)
{
    const char *bad[] = {"COMMIT",
                         " ;/* a /* b */ */ -- c\n end",
                         "rollback and chain",
                         "PREPARE TRANSACTION 'x'",
                         "BEGIN",
                         "SELECT 1; COMMIT",
                         "SELEC 1",
                         "SELECT $1::int",
                         "SELECT * FROM missing",
                         "SELECT '\xff'",
                         "COPY notes FROM STDIN",
                         "COPY notes TO STDOUT"};
    ADMIN(NOTES);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        FAILS(TALLY_INVALID, transact(text("INSERT INTO notes VALUES (1) | %s", bad[i])));
        assert_int_equal(counter_next("n", 1), i + 1);
    }
    assert_string_equal(ADMIN("SELECT count(*) FROM notes"), "0");
}

CLAIM(session_is_neither_tuned_for_a_transaction_nor_spoiled_by_it)
{
    append("A");
    OK(transact("SELECT 1 / (current_setting('enable_seqscan') = 'on')::int"));
    OK(transact("SET search_path TO nowhere"));
    OK(transact("DEALLOCATE ALL"));
    assert_int_equal(append("B"), 2);

    const char *stray = "SELECT set_config('search_path', 'nowhere', false),"
                        " set_config('role', 'pg_monitor', false)";
    OK(transact(stray));
    assert_int_equal(append("C"), 3);
    OK(transact(stray));
    OK(transact("SELECT * FROM _blocks_counters"));
    OK(transact(stray));
    FAILS(TALLY_INVALID, transact("SELECT 1 / 0"));
    assert_int_equal(counter_next("n", 1), 1);
}

static tally_status count_by(void *delta, tally_sql_txn *txn)
{
    return tally_sql_counter_next(txn, "n", *(int64_t *)delta, &(int64_t){0});
}

CLAIM(counter_in_a_transaction_refuses_to_overflow)
{
    OK(tally_sql_transact(store, count_by, &(int64_t){INT64_MIN}, NULL, &call));
    FAILS(TALLY_OVERFLOW, tally_sql_transact(store, count_by, &(int64_t){-1}, RETRY, &call));
    assert_int_equal(counter("n"), INT64_MIN);
}

static tally_status take_seat(void *key, tally_sql_txn *txn)
{
    tally_counter_options options = TALLY_COUNTER_OPTIONS(.key = key, .has_max = true, .max = 1);
    int64_t seat = 0;
    tally_status status = tally_sql_counter_add(txn, "seats", 1, &options, &seat);
    assert_int_equal(seat, status == TALLY_OK);
    assert_int_equal(tally_sql_message(txn)[0] == '\0', status == TALLY_OK);
    return status;
}

static tally_status delete_seats(void *context, tally_sql_txn *txn)
{
    tally_sql_result result;
    OK(tally_sql_counter_list(txn, "se", &result));
    assert_int_equal(result.row_count, 1);
    assert_string_equal(result.values[0], "seats");
    assert_int_equal(tally_sql_column_type(txn, 1), 20); /* bigint */
    assert_int_equal(tally_sql_column_type(txn, 2), 0);
    OK(tally_sql_counter_delete(txn, "seats"));
    int64_t value = -1;
    OK(tally_sql_counter_current(txn, "seats", &value));
    assert_int_equal(value, 0);
    return TALLY_OK;
}

CLAIM(counter_in_a_transaction_has_keys_and_bounds_until_it_is_deleted)
{
    char sqlstate[] = "stale";
    OK(tally_sql_transact(store, take_seat, "ada", NULL, &call));
    OK(tally_sql_transact(store, take_seat, "ada", NULL, &call));
    FAILS(TALLY_CONFLICT,
          tally_sql_transact(store, take_seat, "bob",
                             &TALLY_SQL_OPTIONS(.retry = true, .state = &sqlstate), &call));
    assert_string_equal(sqlstate, "");
    OK(tally_sql_transact(store, delete_seats, NULL, NULL, &call));
    OK(tally_sql_transact(store, take_seat, "bob", NULL, &call));
    FAILS(TALLY_CONFLICT, tally_sql_transact(store, take_seat, "ada", NULL, &call));
}

CLAIM(transaction_needs_a_store_of_the_sql_engine)
{
    FAILS(TALLY_INVALID, tally_sql_transact(store, NULL, NULL, NULL, &call));
    FAILS(TALLY_INVALID, tally_sql_transact(NULL, run_statements, "", NULL, &call));
    FAILS(TALLY_INVALID, tally_sql_migrate("memory:", NULL, NULL, &call));
    FAILS(TALLY_INVALID,
          tally_sql_transact(open_store("memory:"), run_statements, "", NULL, &call));
    FAILS(TALLY_INVALID, tally_sql_simulate_conflict(open_store("memory:"), &call));
}
