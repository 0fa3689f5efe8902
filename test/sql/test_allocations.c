/* Each kind of call has its first allocation fail, then its second, and so on until it gets
 * through. It must say that memory ran out, and have changed nothing. AddressSanitizer watches for
 * leaks. */
#include <unistd.h>

#include "core/store.h"
#include "engines/postgres/postgres.h"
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

struct reader {
    tally_store *store;
    const tally_query *query;
    tally_status status;
    tally_cursor *cursor;
    struct thread *thread;
};

static void run_reader(void *context)
{
    struct reader *reader = context;
    reader->status = tally_read(reader->store, reader->query, NULL, &reader->cursor, NULL);
}

static const struct group_job *last_of(struct group *queue)
{
    pthread_mutex_lock(&queue->mutex);
    const struct group_job *last = queue->last;
    pthread_mutex_unlock(&queue->mutex);
    return last;
}

CLAIM(lack_of_memory_in_a_shared_statement_fails_one_read_at_most)
{
    append("A a | B b");
    tally_store *held = open_store(text("%s&pool_size=1", store_url()));
    struct group *queue = &sql_engine_of(held->engine)->readers.queue;
    struct call own;
    call_init(&own, &host_system, SECOND_US);
    bool struck = true;
    for (uint64_t nth = 1; struck; nth++) {
        assert_ok(group_join(queue, &(struct group_job){0}, &own), own);
        struct reader readers[3];
        for (size_t i = 0; i < COUNT_OF(readers); i++) {
            const struct group_job *before = last_of(queue);
            readers[i] = (struct reader){.store = held, .query = query(i == 1 ? "b" : "a")};
            readers[i].thread = host_system.start(&host_system, run_reader, &readers[i]);
            while (last_of(queue) == before) {
                usleep(500);
            }
        }
        heap_fail(HEAP_OWN, nth);
        group_leave(queue);
        for (size_t i = 0; i < COUNT_OF(readers); i++) {
            host_system.join(&host_system, readers[i].thread);
        }
        struck = heap_mend();
        int failures = 0;
        for (size_t i = 0; i < COUNT_OF(readers); i++) {
            if (readers[i].status == TALLY_OK) {
                assert_string_equal(found_words(drain(readers[i].cursor)), i == 1 ? "B b" : "A a");
                tally_cursor_close(readers[i].cursor);
            } else {
                assert_int_equal(readers[i].status, TALLY_NO_MEMORY);
                failures++;
            }
        }
        assert_true(failures <= struck);
    }
}
