/* Reads of one handle that share their first statement. */
#include <unistd.h>

#include "core/store.h"
#include "engines/postgres/postgres.h"
#include "sql/proxy.h"

/* Last, since its variables have the names of the library's parameters. */
#include "sql/sql_suite.h"

struct reader {
    tally_store *store;
    tally_query query;
    tally_read_options options;
    tally_call call;
    _Atomic bool cancelled;
    _Atomic bool over;
    tally_status status;
    tally_cursor *cursor;
    struct thread *thread;
};

static struct group *queue_of(tally_store *of)
{
    return &sql_engine_of(of->engine)->readers.queue;
}

/* Gives a handle whose reads wait until group_leave. */
static tally_store *open_held(const char *url)
{
    tally_store *held = open_store(text("%s&pool_size=1", url));
    struct call own;
    call_init(&own, &host_system, SECOND_US);
    assert_ok(group_join(queue_of(held), &(struct group_job){0}, &own), own);
    return held;
}

static size_t count_queued(struct group *queue)
{
    size_t count = 0;
    pthread_mutex_lock(&queue->mutex);
    for (const struct group_job *job = queue->first; job != NULL; job = job->next) {
        count++;
    }
    pthread_mutex_unlock(&queue->mutex);
    return count;
}

static bool is_cancelled(void *context)
{
    return atomic_load(&((struct reader *)context)->cancelled);
}

static void run_reader(void *context)
{
    struct reader *reader = context;
    reader->status =
        tally_read(reader->store, &reader->query, &reader->options, &reader->cursor, &reader->call);
    atomic_store(&reader->over, true);
}

static void enqueue(struct reader *reader, tally_store *from, const char *words,
                    const tally_read_options *options, uint32_t timeout_ms)
{
    *reader = (struct reader){
        from, *query(words), *options,
        TALLY_CALL(.timeout_ms = timeout_ms, .cancelled = is_cancelled, .context = reader)};
    size_t before = count_queued(queue_of(from));
    reader->thread = host_system.start(&host_system, run_reader, reader);
    while (count_queued(queue_of(from)) == before && !atomic_load(&reader->over)) {
        usleep(500);
    }
}

static tally_status finish(struct reader *reader)
{
    host_system.join(&host_system, reader->thread);
    return reader->status;
}

static void assert_finds(struct reader *reader, const char *expected)
{
    assert_ok(finish(reader), reader->call);
    struct found found = drain(reader->cursor);
    tally_cursor_close(reader->cursor);
    assert_string_equal(found_words(found), expected);
    assert_int_equal(found.head, reader->options.limit == 1 ? 1 : head());
}

CLAIM(waiting_reads_share_a_statement_and_each_gets_its_own_events)
{
    const struct {
        const char *query;
        const tally_read_options *options;
        const char *expected;
        uint64_t requests;
    } reads[] = {
        {"a", READ(), "A a | C a b | E a", 1},
        {"a", READ(.backwards = true), "E a | C a b | A a", 1},
        {"a b", READ(), "C a b", 0},
        {"a", READ(.limit = 1), "A a", 1},
        {"none", READ(), "", 0},
        {"b", READ(.backwards = true), "C a b | B b", 0},
        {"a", READ(.after = 1), "C a b | E a", 0},
        {"b | c", READ(), "B b | C a b | D c", 0},
        {"c | none", READ(), "D c", 1}, /* a ninth term */
        {"c", READ(), "D c", 0},
    };
    append("A a");
    append("B b | C a b");
    append("D c");
    tally_store *held = open_held(store_url());
    struct reader readers[COUNT_OF(reads)];
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        enqueue(&readers[i], held, reads[i].query, reads[i].options, PATIENCE_MS);
    }
    append("E a");
    group_leave(queue_of(held));
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        assert_finds(&readers[i], reads[i].expected);
        assert_int_equal(readers[i].call.cost.requests, reads[i].requests);
    }
}

CLAIM(read_that_leaves_an_unanswered_statement_fails_no_other)
{
    append("A a | B b");
    for (int round = 0; round < 3; round++) {
        const bool times_out = round == 2;
        tally_store *held = open_held(proxy_start(store_url()));
        struct reader readers[3];
        for (int i = 0; i < 3; i++) {
            enqueue(&readers[i], held, i == 1 ? "b" : "a", READ(),
                    times_out && i == round ? 500 : PATIENCE_MS);
        }
        proxy_arm(PROXY_STALL, 1, "S", NULL);
        group_leave(queue_of(held));
        while (!proxy_has_struck()) {
            usleep(500);
        }
        atomic_store(&readers[round].cancelled, !times_out);
        for (int i = 0; i < 3; i++) {
            if (i != round) {
                assert_finds(&readers[i], i == 1 ? "B b" : "A a");
            }
        }
        assert_int_equal(finish(&readers[round]), times_out ? TALLY_BUSY : TALLY_CANCELLED);
        assert_int_equal(atomic_load(&server_of(held)->silent_us), 0);
        release(held);
        proxy_stop();
    }
}

CLAIM(each_waiting_read_learns_that_the_server_is_down)
{
    tally_store *held = open_held(proxy_start(store_url()));
    sql_hang_up(sql_engine_of(held->engine)->pool.connections);
    proxy_stop();
    struct reader patient;
    struct reader hasty;
    enqueue(&patient, held, "a", READ(), PATIENCE_MS);
    enqueue(&hasty, held, "a", READ(), 500);
    group_leave(queue_of(held));
    finish(&hasty);
    atomic_store(&patient.cancelled, true);
    assert_int_equal(finish(&patient), TALLY_CANCELLED);
    assert_int_equal(hasty.status, TALLY_BUSY);
    assert_contains(hasty.call.message, "refused");
}
