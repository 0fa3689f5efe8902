/* Each kind of call has its first allocation fail, then its second, and so on until it gets
 * through. It must say that memory ran out, and have changed nothing. AddressSanitizer watches for
 * leaks. */
#include "faults/heap.h"
#include "sql/sql_suite.h"

static void sweep(tally_status (*act)(const void *context), const void *context)
{
    tally_status status = TALLY_NO_MEMORY;
    for (uint64_t nth = 1; status != TALLY_OK; nth++) {
        heap_fail(HEAP_OWN, nth);
        status = act(context);
        bool struck = heap_mend();
        FAILS(struck && status != TALLY_OK ? TALLY_NO_MEMORY : TALLY_OK, status);
    }
}

static tally_status open_and_close(const void *url)
{
    tally_store *opened = NULL;
    tally_status status = tally_open(url, &TALLY_OPEN_OPTIONS(.initialize = true), &opened, &call);
    tally_close(opened);
    return status;
}

static tally_status append_one(const void *one)
{
    return tally_append(store, one, 1, NULL, NULL, &call);
}

static tally_status read_three(const void *wanted)
{
    tally_cursor *cursor = NULL;
    const tally_event *one = NULL;
    size_t count = 0;
    tally_status status = tally_read(store, wanted, NULL, &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &one, &call)) == TALLY_OK &&
           one != NULL) {
        count++;
    }
    tally_cursor_close(cursor);
    return status == TALLY_OK && count != 3 ? TALLY_DAMAGED : status;
}

static tally_status count(const void *context)
{
    return tally_counter_next(store, "n", 1, &(int64_t){0}, &call);
}

static tally_status check(const void *context)
{
    return tally_check(store, NULL, NULL, &call);
}

static tally_status count_and_select(void *context, tally_sql_txn *txn)
{
    tally_sql_counter_next(txn, "n", 1, &(int64_t){0});
    return tally_sql_execute(txn, "SELECT now()", NULL, 0, &(tally_sql_result){0});
}

static tally_status transact_once(const void *context)
{
    return tally_sql_transact(store, count_and_select, NULL, NULL, &call);
}

static tally_status migrate(const void *context)
{
    return tally_sql_migrate(store_url(), &TALLY_SQL_MIGRATE_OPTIONS(.directory = context), NULL,
                             &call);
}

CLAIM(lack_of_memory_is_reported_and_changes_nothing)
{
    OK(APPEND(NULL, bulk("A x", 2, 5000)));
    sweep(open_and_close, store_url());
    sweep(append_one, (tally_command[]){command("B x y", unless("C x | D E", 0))});
    sweep(read_three, query("A B x | y"));
    sweep(read_three, query(""));
    sweep(count, NULL);
    sweep(transact_once, NULL);
    sweep(check, NULL);
    sweep(migrate, EXAMPLE_MIGRATIONS);
    assert_log("A x | A x | B x y");
    assert_int_equal(counter("n"), 2);
    assert_string_equal(ADMIN("SELECT name, 'notes'::regclass FROM _migrations"),
                        "001_notes.sql,notes");
}
