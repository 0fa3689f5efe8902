/* The connection is cut at each message of each kind of call, and the server is restarted under
 * load. The simulator's checker verifies what the callers were told. */
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/history/observe.h"
#include "sql/proxy.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */
#include "sql/sql_suite.h"

/* A client of the store. Its events are told apart by a serial number. */
struct client {
    struct history *history;
    tally_store *store;
    tally_call call;
    uint64_t head; /* of its last read */
};

static _Atomic uint64_t serial;

static tally_command fresh(const char *event_words, const tally_condition *condition)
{
    tally_event *one = event(event_words);
    set_data(one, text("%" PRIu64, atomic_fetch_add(&serial, 1)));
    return (tally_command){one, 1, condition};
}

static tally_status look(struct client *client)
{
    return observe_read(client->history, client->store, query("x"), READ(.after = client->head / 2),
                        &client->head, &client->call);
}

static tally_status count(struct client *client)
{
    return observe_counter_next(client->history, client->store, "n", 1, &(int64_t){0},
                                &client->call);
}

static tally_status advance(struct client *client)
{
    return observe_checkpoint_advance(client->history, client->store, "p", client->head,
                                      &client->call);
}

static tally_status append_guarded(struct client *client)
{
    tally_receipt got;
    tally_command one = fresh("A x", unless("x", client->head));
    tally_status status =
        observe_append(client->history, client->store, &one, 1, NULL, &got, &client->call);
    client->head = status == TALLY_OK ? got.last : GREATER(client->head, got.conflict_position);
    return status;
}

/* A caller's remedy for an unknown outcome. */
static tally_status append_with_key(struct client *client)
{
    tally_command one = fresh("B y", NULL);
    const tally_append_options *key = KEY(text("k%" PRIu64, atomic_fetch_add(&serial, 1)));
    tally_status status;
    do {
        status = observe_append(client->history, client->store, &one, 1, key, NULL, &client->call);
    } while (status == TALLY_OUTCOME_UNKNOWN);
    return status;
}

static tally_status stream(struct client *client)
{
    struct observed_txn observed;
    observe_txn_begin(client->history, client->store, NULL, &observed, &client->call);
    for (int i = 0; i < 2; i++) {
        observe_txn_stage(&observed, COMMANDS(fresh("C y", NULL)), &client->call);
        tally_txn_flush(observed.txn, &client->call);
    }
    tally_status status = observe_txn_commit(&observed, NULL, &client->call);
    tally_txn_close(observed.txn, NULL);
    return status;
}

static tally_status count_inside(void *value, tally_sql_txn *txn)
{
    return tally_sql_counter_next(txn, "n", 1, value);
}

static tally_status count_in_transaction(struct client *client)
{
    int64_t value = 0;
    struct operation *reg = history_begin_register(client->history, HISTORY_COUNT, "n", 1);
    tally_status status =
        tally_sql_transact(client->store, count_inside, &value, RETRY, &client->call);
    history_end_register(reg, status, value);
    return status;
}

static tally_status (*const actions[])(struct client *client) = {
    append_guarded, look, count, advance, append_with_key, stream, count_in_transaction};

static void assert_sound(struct history *history)
{
    const char *verdict = observe_violation(history, store, &call);
    if (verdict != NULL) {
        fail_msg("%s", verdict);
    }
    history_free(history);
}

/* Long sweeps take every so many points, unless TALLY_SWEEP=full. */
static size_t stride(size_t usually)
{
    const char *sweep = getenv("TALLY_SWEEP");
    return sweep != NULL && strcmp(sweep, "full") == 0 ? 1 : usually;
}

/* Returns the number of unknown outcomes. */
static size_t sweep(struct client *client, tally_status (*act)(struct client *), size_t step)
{
    size_t unknown = 0;
    bool struck = true;
    for (size_t nth = 1; struck; nth += step) {
        tally_status status = act(client); /* connects, and prepares the statements */
        assert_status(status, status == TALLY_CONFLICT ? status : TALLY_OK, client->call);
        proxy_arm(PROXY_CUT, nth, NULL, NULL);
        status = act(client);
        struck = proxy_disarm();
        bool excused = status == TALLY_CONFLICT || (struck && status == TALLY_OUTCOME_UNKNOWN);
        assert_status(status, excused ? status : TALLY_OK, client->call);
        unknown += status == TALLY_OUTCOME_UNKNOWN;
    }
    return unknown;
}

CLAIM(cut_at_any_message_is_retried_or_reported_as_unknown)
{
    const char *url = proxy_start(store_url());
    struct client client = {history_new(), open_store(url), TALLY_CALL()};
    assert_true(sweep(&client, append_guarded, 1) > 0);
    assert_true(sweep(&client, count, 1) > 0);
    assert_int_equal(sweep(&client, look, 1), 0);
    for (size_t i = 3; i < COUNT_OF(actions); i++) {
        sweep(&client, actions[i], stride(3));
    }
    release(client.store);

    /* Here every call starts with the handshake. */
    client.store = open_store(text("%s&recycle_ms=1", url));
    sweep(&client, count, stride(3));
    release(client.store);
    proxy_stop();
    assert_sound(client.history);
}

/* Under DSQL's rules a stream is staged, and finds out what became of each of its commits. */
CLAIM(staged_append_cut_at_any_message_is_published_once)
{
    if (!in_dialect()) {
        skip();
    }
    struct client client = {.history = history_new(),
                            .store = open_store(proxy_start(store_url())),
                            .call = TALLY_CALL()};
    assert_int_equal(sweep(&client, stream, stride(2)), 0);
    release(client.store);
    proxy_stop();
    assert_sound(client.history);
}

struct stopped {
    struct client client;
    tally_status status;
    _Atomic bool over;
};

static void run_stream(void *context)
{
    struct stopped *stopped = context;
    stopped->status = stream(&stopped->client);
    atomic_store(&stopped->over, true);
}

/* The stager stops in each round trip in turn, and loses its transaction and its lease. Others go
 * on, and then it wakes. */
CLAIM(staged_append_stopped_anywhere_is_whole_or_absent)
{
    if (!in_dialect()) {
        skip();
    }
    struct client other = {.history = history_new(), .store = store, .call = TALLY_CALL()};
    tally_store *proxied = open_store(text("%s&application_name=stager", proxy_start(store_url())));
    size_t stops = 0;
    for (bool struck = true; struck; stops += struck) {
        struct stopped stopped = {
            .client = {.history = other.history, .store = proxied, .call = TALLY_CALL()}};
        proxy_arm(PROXY_HOLD, stops + 1, "S", NULL);
        struct thread *thread = host_system.start(&host_system, run_stream, &stopped);
        while (!proxy_has_struck() && !atomic_load(&stopped.over)) {
            usleep(500);
        }
        struck = proxy_disarm();
        ADMIN("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name ="
              " 'stager' AND xact_start IS NOT NULL; SET lock_timeout TO 0; UPDATE _tally_log SET "
              "stager_until_ms = 1");
        OK(observe_read(other.history, store, query("y"), READ(.backwards = true), NULL, &call));
        assert_ok(append_with_key(&other), other.call);
        proxy_resume();
        host_system.join(&host_system, thread);
        bool excused = struck && stopped.status == TALLY_OUTCOME_UNKNOWN;
        assert_status(stopped.status, excused ? stopped.status : TALLY_OK, stopped.client.call);
    }
    assert_true(stops > 20);
    release(proxied);
    proxy_stop();
    assert_sound(other.history);
}

CLAIM(counter_whose_commit_is_cut_is_never_counted_again)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    int64_t value = -1;
    proxy_arm(PROXY_CUT, 1, "PQ", "COMMIT"); /* the request */
    FAILS(TALLY_OUTCOME_UNKNOWN, tally_counter_next(proxied, "n", 1, &value, &call));
    assert_int_equal(counter("n"), 0);
    proxy_arm(PROXY_CUT, 1, "C", "COMMIT"); /* the answer */
    FAILS(TALLY_OUTCOME_UNKNOWN, tally_counter_next(proxied, "n", 1, &value, &call));
    assert_int_equal(counter("n"), 1);
    assert_int_equal(value, -1);

    proxy_arm(PROXY_CUT, 1, "C", "COMMIT");
    FAILS(TALLY_OUTCOME_UNKNOWN, tally_sql_transact(proxied, count_inside, &value, RETRY, &call));
    assert_int_equal(counter("n"), 2);
    release(proxied);
    proxy_stop();
}

CLAIM(error_from_a_pooler_is_no_proof_that_the_commit_was_skipped)
{
    tally_store *proxied = open_store(proxy_start(store_url()));
    OK(tally_append(proxied, COMMANDS(command("A", NULL)), NULL, NULL, &call));
    proxy_arm(PROXY_POOLER, in_dialect() ? 1 : 5, "C", in_dialect() ? "INSERT 0 1" : "SELECT 1");
    FAILS(in_dialect() ? TALLY_OK : TALLY_OUTCOME_UNKNOWN,
          tally_append(proxied, COMMANDS(command("A", NULL)), NULL, NULL, &call));
    assert_true(proxy_disarm());
    release(proxied);
    proxy_stop();
    assert_log("A | A");
}

CLAIM(silent_server_is_busy_before_the_commit_and_unknown_during_it)
{
    tally_store *proxied = open_store(text("%s&recycle_ms=1", proxy_start(store_url())));
    int64_t value;
    usleep(2000);
    tally_call brief = TALLY_CALL(.timeout_ms = 100);
    proxy_arm(PROXY_STALL, 1, "C", "BEGIN");
    assert_status(tally_counter_next(proxied, "n", 1, &value, &brief), TALLY_BUSY, brief);

    /* A loaded machine may not get as far as the commit in time. */
    proxy_arm(PROXY_STALL, 1, "C", "COMMIT");
    tally_status status;
    while ((status = tally_counter_next(proxied, "n", 1, &value, &brief)) == TALLY_BUSY) {
        brief.timeout_ms *= 2;
    }
    assert_status(status, TALLY_OUTCOME_UNKNOWN, brief);
    release(proxied);
    proxy_stop();
    assert_int_equal(counter("n"), 1);
}

CLAIM(migration_cut_at_any_statement_applies_each_once)
{
    char folder[TEST_PATH_BYTES];
    test_fresh_path(folder);
    assert_int_equal(mkdir(folder, 0700), 0);
    FILE *file = fopen(text("%s/1.sql", folder), "we");
    assert_non_null(file);
    fputs("CREATE TABLE t (a INT); INSERT INTO t VALUES (1); ALTER TABLE t ADD b INT;"
          "UPDATE t SET a = a + 1; CREATE INDEX ASYNC i ON t (a)",
          file);
    fclose(file);
    const char *url = proxy_start(store_url());
    const tally_sql_migrate_options *options = &TALLY_SQL_MIGRATE_OPTIONS(.directory = folder);
    bool struck = true;
    for (size_t nth = 3; struck; nth += stride(7)) {
        proxy_arm(PROXY_CUT, nth, "PQZ", NULL); /* before a statement is run, and after */
        OK(tally_sql_migrate(url, options, NULL, &call));
        struck = proxy_disarm();
        assert_string_equal(ADMIN("WITH gone AS (DELETE FROM _migrations RETURNING name)"
                                  " SELECT *, 'i'::regclass FROM gone, t"),
                            "1.sql,2,,i");
        ADMIN("DROP TABLE t");
    }
    proxy_stop();
}

#define CLIENTS 8

struct load {
    struct history *history;
    _Atomic uint64_t done;
    _Atomic bool over;
};

static bool control_server(char *action, char *mode)
{
    char *words[] = {getenv("TALLY_TEST_POSTGRES_CTL"), action, "-m", mode, NULL};
    pid_t child;
    int result = -1;
    return words[0] != NULL && posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0 &&
           waitpid(child, &result, 0) == child && result == 0;
}

CLAIM(read_replica_is_refused_unless_the_url_allows_it)
{
    if (in_dialect()) {
        skip();
    }
    FILE *signal = fopen(text("%s/standby.signal", getenv("PGDATA")), "we");
    assert_non_null(signal);
    fclose(signal);
    assert_true(control_server("restart", "fast"));
    tally_store *opened = NULL;
    tally_call refused = TALLY_CALL();
    tally_status status = tally_open(store_url(), NULL, &opened, &refused);
    tally_status allowed =
        tally_open(text("%s&target_session_attrs=any", store_url()), NULL, &opened, &call);
    tally_close(opened);
    assert_true(control_server("promote", "fast"));
    assert_status(status, TALLY_IO, refused);
    assert_contains(refused.message, "standby");
    OK(allowed);
}

/* "immediate" is a crash, after which the server replays its log. */
static tally_status disturb(struct load *load)
{
    char *modes[] = {"immediate", "fast", "immediate", NULL};
    bool restarted = true;
    for (size_t i = 0; i < COUNT_OF(modes) && restarted; i++) {
        uint64_t enough = atomic_load(&load->done) + 100;
        while (atomic_load(&load->done) < enough && !atomic_load(&load->over)) {
            usleep(1000);
        }
        restarted = modes[i] == NULL || control_server("restart", modes[i]);
    }
    atomic_store(&load->over, true);
    return restarted ? TALLY_OK : TALLY_IO;
}

static tally_status work_on(struct racer *racer)
{
    struct load *load = racer->context;
    if (racer->index == CLIENTS) {
        return disturb(load);
    }
    struct client client = {load->history, racer->store, TALLY_CALL()};
    for (uint64_t seed = racer->index; !atomic_load(&load->over);
         atomic_fetch_add(&load->done, 1)) {
        tally_status status = actions[test_random_below(&seed, COUNT_OF(actions))](&client);
        if (status != TALLY_OK && status != TALLY_CONFLICT && status != TALLY_OUTCOME_UNKNOWN) {
            racer->call = client.call;
            atomic_store(&load->over, true);
            return status;
        }
    }
    return TALLY_OK;
}

CLAIM(server_that_restarts_under_load_loses_and_repeats_nothing)
{
    struct load load = {history_new()};
    tally_subscription *subscription = subscribe("", NULL);
    assert_all_ok(race(CLIENTS + 1, work_on, &load), CLIENTS + 1);
    for (uint64_t last = head(); tally_subscription_position(subscription) < last;) {
        OK(observe_subscription_next(load.history, subscription, query(""), 0,
                                     &(const tally_event *){NULL}, &call));
    }
    assert_sound(load.history);
}
