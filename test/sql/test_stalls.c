/* Writers that stop, connections that go silent, and long work, none of which may hold up others.
 * The proxy stops a writer, since the server cannot tell that from a frozen process. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/store.h"
#include "engines/postgres/postgres.h"
#include "sql/proxy.h"

/* Last, since its variables have the names of the library's parameters. */
#include "platform/process.h"
#include "sql/sql_suite.h"

/* Far more than a second, so a loaded machine does not take a live client for a stalled one. */
#define STALL_MS "1500"

#define LOCKS_ON_ROWS                                                                              \
    "SELECT count(*) FROM pg_locks WHERE mode IN ('RowShareLock', 'RowExclusiveLock')"             \
    " AND relation IN ('_tally_log'::regclass, '_blocks_counters'::regclass)"

static void shorten_stalls(tally_store *of)
{
    snprintf(server_of(of)->stall_ms, sizeof server_of(of)->stall_ms, STALL_MS);
}

/* A writer in a thread of its own, which waits where the proxy stops it until it is cancelled. */
struct writer {
    tally_store *store;
    tally_status (*act)(struct writer *writer);
    tally_call call;
    tally_status status;
    _Atomic bool released;
    _Atomic bool over;
    struct thread *thread;
};

static bool is_released(void *context)
{
    return atomic_load(&((struct writer *)context)->released);
}

static void run_writer(void *context)
{
    struct writer *writer = context;
    writer->status = writer->act(writer);
    atomic_store(&writer->over, true);
}

/* Returns once it has stopped (true), or finished first. */
static bool start(struct writer *writer, tally_store *from, tally_status (*act)(struct writer *))
{
    *writer = (struct writer){from, act, TALLY_CALL(.cancelled = is_released, .context = writer)};
    writer->thread = host_system.start(&host_system, run_writer, writer);
    while (!proxy_has_struck() && !atomic_load(&writer->over)) {
        usleep(500);
    }
    return proxy_disarm();
}

static tally_status finish(struct writer *writer)
{
    atomic_store(&writer->released, true);
    host_system.join(&host_system, writer->thread);
    return writer->status;
}

static tally_status append_small(struct writer *writer)
{
    return tally_append(writer->store, COMMANDS(command("Small", unless("none", 0))), NULL, NULL,
                        &writer->call);
}

static tally_status append_plain(struct writer *writer)
{
    return tally_append(writer->store, COMMANDS(command("Plain", NULL)), NULL, NULL, &writer->call);
}

static tally_status append_stream(struct writer *writer)
{
    tally_txn *txn = NULL;
    tally_txn_begin(writer->store, NULL, &txn, &writer->call);
    for (int i = 0; i < 2; i++) {
        tally_command one = bulk(text("Big x%d", i), 100, 50);
        one.condition = unless("Rival", 0);
        tally_txn_stage(txn, &one, 1, &writer->call);
        tally_txn_flush(txn, &writer->call);
    }
    tally_status status = tally_txn_commit(txn, NULL, &writer->call);
    tally_txn_close(txn, NULL);
    return status;
}

static tally_status count_alone(struct writer *writer)
{
    return tally_counter_next(writer->store, "n", 1, &(int64_t){0}, &writer->call);
}

/* The proxy holds back one message after another, and lets each go on once the locks are seen. */
CLAIM(writer_holds_no_row_wherever_it_stops)
{
    if (in_dialect()) {
        skip();
    }
    append("A");
    tally_store *proxied = open_store(proxy_start(store_url()));
    tally_status (*const acts[])(struct writer *) = {append_small, count_alone, append_stream};
    rival_begin("SELECT");
    for (size_t i = 0; i < COUNT_OF(acts); i++) {
        size_t stops = 0;
        for (bool stopped = true; stopped; stops += stopped) {
            struct writer writer;
            proxy_arm(PROXY_HOLD, stops + 1, "SQ", NULL);
            stopped = start(&writer, proxied, acts[i]);
            assert_string_equal(rival_ask(LOCKS_ON_ROWS), "0");
            proxy_resume();
            host_system.join(&host_system, writer.thread);
            assert_ok(writer.status, writer.call);
        }
        assert_true(stops >= 2);
    }
    rival_end("ROLLBACK");
    release(proxied);
    proxy_stop();
}

CLAIM(stopped_writers_lose_their_turn_and_are_checked_again_if_they_wake)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    shorten_stalls(proxied);
    append("A");
    struct writer writer;
    proxy_arm(PROXY_HOLD, 1, "Q", "COMMIT");
    assert_true(start(&writer, proxied, append_small));
    assert_int_equal(append("B none"), 2);
    proxy_resume();
    host_system.join(&host_system, writer.thread);
    assert_true(writer.status == TALLY_CONFLICT || writer.status == TALLY_OUTCOME_UNKNOWN);
    release(proxied);
    proxy_stop();
    assert_log("A | B none");
}

/* Its rows were made for other positions, and its conditions for an earlier head. */
CLAIM(large_append_is_placed_after_what_came_during_its_upload)
{
    if (in_dialect()) {
        skip();
    }
    tally_store *proxied = open_store(proxy_start(store_url()));
    for (int rival = 0; rival < 2; rival++) {
        struct writer writer;
        proxy_arm(PROXY_HOLD, 1, "P", "SAVEPOINT uploaded");
        assert_true(start(&writer, proxied, append_stream));
        append(rival ? "Rival" : "A");
        proxy_resume();
        host_system.join(&host_system, writer.thread);
        assert_status(writer.status, rival ? TALLY_CONFLICT : TALLY_OK, writer.call);
    }
    struct found found = read_events("x1", NULL);
    assert_int_equal(found.count, 100);
    assert_int_equal(found.events[0].position, 102);
    assert_int_equal(found.head, 202);
    release(proxied);
    proxy_stop();
}

/* The answer to a batch's upload is read only after the next batch is packed. */
CLAIM(large_append_fails_if_the_server_refuses_any_part_of_its_upload)
{
    if (in_dialect()) {
        skip();
    }
    for (int batch = 0; batch < 2; batch++) {
        ADMIN("CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN"
              " ALTER TABLE pg_temp._tally_uploaded_chunks ADD CHECK ((last - 1) / 100 <> %d);"
              " END$$; CREATE EVENT TRIGGER refuse ON ddl_command_end"
              " WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION refuse()",
              batch);
        struct writer writer = {store, .call = TALLY_CALL()};
        tally_status status = append_stream(&writer);
        ADMIN("DROP FUNCTION refuse CASCADE");
        assert_status(status, TALLY_IO, writer.call);
        assert_contains(writer.call.message, "23514");
    }
    assert_int_equal(append("A"), 1);
}

/* More than the sockets hold, so that it waits to send. */
static tally_status append_megabytes(struct writer *writer)
{
    return tally_append(writer->store, COMMANDS(bulk("Big", 120, 100000)), NULL, NULL,
                        &writer->call);
}

CLAIM(large_append_survives_a_cut_and_heeds_a_cancellation_within_its_upload)
{
    if (in_dialect()) {
        skip();
    }
    tally_store *proxied = open_store(proxy_start(store_url()));
    struct writer writer;
    proxy_arm(PROXY_HOLD, 3, "d", NULL);
    assert_true(start(&writer, proxied, append_megabytes));
    assert_int_equal(append("A"), 1);
    assert_status(finish(&writer), TALLY_CANCELLED, writer.call);
    proxy_resume();

    proxy_arm(PROXY_CUT, 3, "d", NULL);
    assert_true(start(&writer, proxied, append_megabytes));
    host_system.join(&host_system, writer.thread);
    assert_ok(writer.status, writer.call);
    release(proxied);
    proxy_stop();
    assert_int_equal(head(), 121);
}

CLAIM(large_append_needs_no_temporary_tables)
{
    const char *role = text("%.21s", strstr(store_url(), "test_"));
    OK(tally_sql_migrate(store_url(), &TALLY_SQL_MIGRATE_OPTIONS(.app_role = role), NULL, &call));
    ADMIN("ALTER ROLE %s PASSWORD 'word'; REVOKE TEMP ON DATABASE postgres FROM PUBLIC", role);
    struct writer writer = {open_store(text("%s&user=%s&password=word", store_url(), role)),
                            .call = TALLY_CALL()};
    tally_status status = append_stream(&writer);
    ADMIN("GRANT TEMP ON DATABASE postgres TO PUBLIC");
    assert_ok(status, writer.call);
    assert_int_equal(head(), 200);
}

static tally_status count_and_go_on(void *context, tally_sql_txn *txn)
{
    tally_sql_counter_next(txn, "n", 1, NULL);
    return tally_sql_execute(txn, "SELECT 'more'", NULL, 0, NULL);
}

static tally_status count_in_transaction(struct writer *writer)
{
    return tally_sql_transact(writer->store, count_and_go_on, NULL, NULL, &writer->call);
}

/* Between statements the server's timeout ends it. Within one, the client that waits does. */
CLAIM(transaction_that_stops_with_a_counter_loses_it)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    shorten_stalls(proxied);
    shorten_stalls(store);
    counter_next("n", 1);
    for (int within = 0; within < (in_dialect() ? 1 : 2); within++) {
        struct writer writer;
        proxy_arm(PROXY_STALL, 1, within ? "S" : "P", within ? NULL : "'more'");
        assert_true(start(&writer, proxied, count_in_transaction));
        if (within) {
            OK(tally_sql_transact(store, count_and_go_on, NULL, NULL, &call));
        } else {
            counter_next("n", 1);
        }
        assert_int_equal(counter("n"), 2 + within);
        assert_int_not_equal(finish(&writer), TALLY_OK);
    }
    release(proxied);
    proxy_stop();
}

/* Were it handed the row, each stopped waiter would hold up the others for a stall of its own. */
CLAIM(stopped_transaction_that_waits_for_a_counter_leaves_the_queue)
{
    if (in_dialect()) {
        skip();
    }
    counter_next("n", 1);
    tally_store *proxied = open_store(proxy_start(store_url()));
    rival_begin("SELECT FROM _blocks_counters FOR UPDATE");
    struct writer writer;
    proxy_arm(PROXY_STALL, 1, "E", "lock timeout");
    assert_true(start(&writer, proxied, count_in_transaction));
    rival_end("ROLLBACK");
    assert_string_equal(ADMIN(LOCKS_ON_ROWS), "0");
    finish(&writer);
    release(proxied);
    proxy_stop();
}

/* A long COPY waits for its client nearly all the time, though that client is alive. */
CLAIM(bulk_load_of_another_program_is_not_taken_for_a_stopped_client)
{
    shorten_stalls(store);
    counter_next("n", 1);
    ADMIN("CREATE TABLE t (a INT)");
    PGconn *pg = PQconnectdb(admin_server());
    PQclear(PQexec(pg, text("BEGIN; SET LOCAL search_path TO %s;"
                            "UPDATE _blocks_counters SET value = 5; COPY t FROM STDIN",
                            server_of(store)->config.search_path)));
    await_answer("SELECT count(*) FROM pg_stat_activity WHERE state = 'active'"
                 " AND query_start < now() - interval '" STALL_MS " ms'",
                 "1");
    tally_call brief = TALLY_CALL(.timeout_ms = in_dialect() ? 2500 : 400);
    assert_int_not_equal(tally_counter_next(store, "n", 1, &(int64_t){0}, &brief), TALLY_OK);
    PQputCopyEnd(pg, NULL);
    PQclear(PQexec(pg, "COMMIT"));
    PQfinish(pg);
    assert_true(counter("n") >= 5);
}

/* As when NOTIFY's lock, which the whole server shares, is held by a commit that is slow. */
CLAIM(commit_that_gives_up_a_lock_is_tried_again)
{
    ADMIN("CREATE SEQUENCE tries; CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS"
          " $$BEGIN IF nextval('tries') = 1 THEN PERFORM pg_advisory_xact_lock(1); END IF;"
          " RETURN NULL; END$$; CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON _tally_chunks"
          " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait()");
    rival_begin("SELECT pg_advisory_xact_lock(1)");
    tally_status status = APPEND(NULL, command("A", NULL));
    rival_end("ROLLBACK");
    OK(status);
    assert_log("A");
}

/* The server logs the text of a statement that fails, and shows it to those who watch. */
CLAIM(events_never_reach_the_log_of_the_server)
{
    ADMIN("ALTER TABLE _tally_log ADD CONSTRAINT frozen_for_the_test CHECK (head = 0)");
    assert_int_not_equal(APPEND(NULL, command("Confidential", NULL)), TALLY_OK);
    assert_string_equal(ADMIN("SELECT l LIKE '%%frozen_for_the_test%%', l LIKE '%%Confid' ||"
                              " 'ential%%', strpos(l, encode('Confid' || 'ential'::bytea, 'hex'))"
                              " FROM encode(pg_read_binary_file('%s/../log'), 'escape') l",
                              getenv("PGDATA")),
                        "t,f,0");
}

static tally_status import_nothing(struct writer *writer)
{
    struct engine *engine = writer->store->engine;
    struct restore *restore = NULL;
    struct call inner;
    call_init(&inner, &host_system, PATIENCE_MS * MILLISECOND_US);
    inner.cancelled = is_released;
    inner.context = writer;
    tally_status status = engine->ops->restore_begin(engine, &restore, &inner);
    if (status == TALLY_OK) {
        engine->ops->restore_close(restore, &inner);
    }
    return status;
}

CLAIM(import_that_stops_before_its_mark_frees_the_store)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    shorten_stalls(proxied);
    struct writer writer;
    proxy_arm(PROXY_STALL, 1, "PQ", "COMMIT");
    assert_true(start(&writer, proxied, import_nothing));
    assert_int_equal(counter_next("n", 1), 1);
    assert_int_equal(append("A"), 1);
    finish(&writer);
    release(proxied);
    proxy_stop();
}

static tally_status append_under_long_search(struct writer *writer)
{
    return tally_append(writer->store, COMMANDS(command("Long", unless("a b", 0))), NULL, NULL,
                        &writer->call);
}

static tally_status append_under_many_items(struct writer *writer)
{
    const char *words = "a b";
    for (int i = 0; i < 100; i++) {
        words = text("%s | y%d", words, i);
    }
    return tally_append(writer->store, COMMANDS(command("Wide", unless(words, 0))), NULL, NULL,
                        &writer->call);
}

/* Held at its last read, the search has neither a turn nor the head row, nor its handle's lead. */
CLAIM(long_search_for_a_condition_holds_up_no_append)
{
    for (int i = 0; i < 300; i++) {
        append(i % 2 ? "E a" : "E b");
    }
    tally_store *proxied = open_store(proxy_start(store_url()));
    tally_status (*const acts[])(struct writer *) = {append_under_long_search,
                                                     append_under_many_items};
    for (size_t i = 0; i < COUNT_OF(acts); i++) {
        struct writer writer;
        proxy_arm(PROXY_HOLD, i == 0 ? 11 : 2, "S", NULL);
        assert_true(start(&writer, proxied, acts[i]));
        assert_string_equal(ADMIN(LOCKS_ON_ROWS), "0");
        assert_string_equal(ADMIN("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"),
                            "0");
        OK(tally_append(proxied, COMMANDS(command(i == 0 ? "Plain" : "Both a b", NULL)), NULL, NULL,
                        &call));
        proxy_resume();
        host_system.join(&host_system, writer.thread);
        assert_status(writer.status, i == 0 ? TALLY_OK : TALLY_CONFLICT, writer.call);
    }
    release(proxied);
    proxy_stop();
}

CLAIM(connection_that_was_dropped_without_a_word_costs_no_call)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    struct writer writer = {proxied, .call = TALLY_CALL(.timeout_ms = 3000)};
    proxy_arm(PROXY_STALL, 1, NULL, NULL);
    assert_ok(in_dialect() ? count_alone(&writer) : append_small(&writer), writer.call);
    assert_true(proxy_disarm());
    release(proxied);
    proxy_stop();
    assert_int_equal((uint64_t)counter("n") + head(), 1);
}

CLAIM(cancelled_call_gives_up_a_commit_that_gets_no_answer)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    struct writer writer;
    proxy_arm(PROXY_STALL, 1, "C", "COMMIT");
    assert_true(start(&writer, proxied, append_small));
    assert_status(finish(&writer), TALLY_OUTCOME_UNKNOWN, writer.call);
    assert_contains(writer.call.message, "cancelled");
    release(proxied);
    proxy_stop();
    assert_log("Small");
}

static void await_queued_appends(tally_store *of, size_t expected)
{
    struct group *queue = &of->engine->coordinator.log;
    for (size_t count = 0; count < expected; usleep(500)) {
        pthread_mutex_lock(&queue->mutex);
        count = 0;
        for (const struct group_job *job = queue->first; job != NULL; job = job->next) {
            count++;
        }
        pthread_mutex_unlock(&queue->mutex);
    }
}

CLAIM(cancelled_member_gives_up_a_shared_commit_that_gets_no_answer)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    struct writer earlier;
    struct writer leader;
    struct writer member;
    proxy_arm(PROXY_HOLD, 1, "Q", "COMMIT");
    assert_true(start(&earlier, proxied, append_plain));
    start(&leader, proxied, append_small);
    await_queued_appends(proxied, 1);
    start(&member, proxied, append_plain);
    await_queued_appends(proxied, 2);
    proxy_arm(PROXY_STALL, 2, "C", "COMMIT");
    proxy_resume();
    while (!proxy_has_struck()) {
        usleep(500);
    }
    assert_status(finish(&member), TALLY_OUTCOME_UNKNOWN, member.call);
    assert_contains(member.call.message, "cancelled");
    assert_status(finish(&leader), TALLY_OUTCOME_UNKNOWN, leader.call);
    assert_ok(finish(&earlier), earlier.call);
    release(proxied);
    proxy_stop();
    assert_log("Plain | Small | Plain");
}

/* A port that takes connections and never answers. With `full`, it does not even take them. */
static int silent_port(bool full, int sockets[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    for (int i = 0; i < 2; i++) {
        sockets[i] = process_socket(AF_INET, SOCK_STREAM, 0);
    }
    assert_int_equal(bind(sockets[0], (void *)&address, sizeof address), 0);
    assert_int_equal(listen(sockets[0], full ? 0 : 8), 0);
    assert_int_equal(getsockname(sockets[0], (void *)&address, &(socklen_t){sizeof address}), 0);
    assert_int_equal(connect(sockets[1], (void *)&address, sizeof address), 0);
    return ntohs(address.sin_port);
}

CLAIM(silent_first_host_gives_way_to_the_second)
{
    int sockets[2];
    int port = silent_port(in_dialect(), sockets);
    long live = strtol(strrchr(admin_server(), ':') + 1, NULL, 10);
    store = open_store(
        text("%s&host=127.0.0.1,127.0.0.1&port=%d,%ld&connect_timeout=1", store_url(), port, live));
    assert_int_equal(append("A"), 1);
    close(sockets[0]);
    close(sockets[1]);
}
