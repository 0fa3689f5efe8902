/* Appends that need more than one of DSQL's transactions. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "format/term.h"
#include "sql/proxy.h"
#include "sql/sql_suite.h"

#include "contract/upgrade.h"

#define ROWS_ABOVE_THE_HEAD                                                                        \
    "SELECT (SELECT count(*) FROM _tally_chunks WHERE last > head) +"                              \
    " (SELECT count(*) FROM _tally_postings WHERE last > head) FROM _tally_log"

/* The lease is then as good as over, without a wait. */
#define EXPIRE "UPDATE _tally_log SET stager_until_ms = 1"

/* Of those that `large` makes, so many fill a piece. */
#define PIECE_EVENTS 749

static tally_command large(size_t count)
{
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        events[i] = *event(text("Big own%zu x", i));
    }
    return (tally_command){.events = events, .event_count = count};
}

/* Makes every transaction that changes more rows than DSQL allows fail. */
static void enforce_the_row_limit(void)
{
    if (!in_dialect()) {
        skip();
    }
    ADMIN("CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN"
          " IF set_config('test.rows', (coalesce(nullif(current_setting('test.rows', true), ''),"
          " '0')::int + (SELECT count(*) FROM changed))::text, true)::int > 2999"
          " THEN RAISE 'too many rows'; END IF; RETURN NULL; END$$");
    for (int i = 0; i < 4; i++) {
        ADMIN("CREATE TRIGGER t%d AFTER %s ON %s REFERENCING %s TABLE AS changed"
              " EXECUTE FUNCTION count_rows()",
              i, i % 2 ? "INSERT" : "DELETE", i / 2 ? "_tally_chunks" : "_tally_postings",
              i % 2 ? "NEW" : "OLD");
    }
}

static void assert_checks(void)
{
    OK(tally_check(store, NULL, NULL, &call));
}

/* A large append in a thread and a handle of its own. */
struct stager {
    tally_store *store;
    tally_command command;
    tally_call call;
    tally_receipt receipt;
    tally_status status;
    struct thread *thread;
};

static void run_stager(void *context)
{
    struct stager *stager = context;
    stager->status =
        tally_append(stager->store, &stager->command, 1, NULL, &stager->receipt, &stager->call);
}

/* Returns once it has stopped at the `nth` statement that ends in `statement`. */
static void start(struct stager *stager, tally_command one, size_t nth, const char *statement)
{
    *stager = (struct stager){
        .store = open_store(proxy_start(store_url())), .command = one, .call = TALLY_CALL()};
    proxy_arm(PROXY_HOLD, nth, "P", statement);
    stager->thread = host_system.start(&host_system, run_stager, stager);
    for (int64_t until_ms = now_ms() + PATIENCE_MS; !proxy_has_struck(); usleep(500)) {
        assert_true(now_ms() < until_ms);
    }
}

static void start_pieces(struct stager *stager, tally_command one, size_t pieces)
{
    start(stager, one, pieces + 1, SQL_BEGIN_SNAPSHOT);
}

static tally_status resume(struct stager *stager)
{
    proxy_resume();
    host_system.join(&host_system, stager->thread);
    release(stager->store);
    proxy_stop();
    return stager->status;
}

CLAIM(staged_append_of_10000_events_with_a_tag_each_keeps_to_the_row_limit)
{
    enforce_the_row_limit();
    append("A");
    tally_command one = large(10000);
    OK(APPEND(KEY("k"), one));
    assert_int_equal(receipt.first, 2);
    assert_int_equal(receipt.last, 10001);
    assert_found(read_events("x", NULL), one);
    assert_read("own9999", NULL, "Big own9999 x");
    OK(APPEND(KEY("k"), one));
    assert_true(receipt.repeated);
    assert_int_equal(append("B"), 10002);
}

CLAIM(staged_rows_are_seen_by_no_reader_and_hold_up_appends_alone)
{
    enforce_the_row_limit();
    struct stager stager;
    for (int round = 0; round < 2; round++) { /* the log is empty at first */
        const char *before = round == 0 ? "" : "A y";
        start_pieces(&stager, large(2 * PIECE_EVENTS), 2);
        assert_string_not_equal(ADMIN(ROWS_ABOVE_THE_HEAD), "0");
        uint64_t after = round == 0 ? 0 : 2 * PIECE_EVENTS;
        for (int backwards = 0; backwards < 2; backwards++) {
            const tally_read_options *options = READ(.after = after, .backwards = backwards);
            assert_read("", options, before);
            assert_read("x | y", options, before);
            assert_read("own7", options, "");
        }
        assert_checks();
        assert_int_equal(counter_next("n", 1), round + 1);

        ADMIN("UPDATE _tally_log SET stager_until_ms = stager_until_ms + %d", PATIENCE_MS);
        tally_call brief = TALLY_CALL(.timeout_ms = 300);
        assert_status(tally_append(store, COMMANDS(command("B", NULL)), NULL, NULL, &brief),
                      TALLY_BUSY, brief);
        assert_ok(resume(&stager), stager.call);
        assert_int_equal(append("A y"), stager.receipt.last + 1);
    }
}

/* `url` without the dialect. */
static const char *as_postgres(const char *url)
{
    return text("%.*s", (int)(strstr(url, "&dialect") - url), url);
}

CLAIM(staged_append_that_loses_its_lease_starts_again_and_leaves_nothing)
{
    enforce_the_row_limit();
    tally_store *writers[] = {store, open_store(as_postgres(store_url()))};
    struct stager stager;
    for (size_t pieces = 0; pieces <= 3; pieces++) { /* the last stops before it publishes */
        uint64_t before = head();
        tally_command one = large(3 * PIECE_EVENTS);
        one.condition = unless(pieces == 2 ? "Small" : "Other", before);
        start_pieces(&stager, one, pieces);
        ADMIN(EXPIRE);

        /* A small append removes one page, and need not wait for the rest. */
        OK(tally_append(writers[pieces % 2], COMMANDS(command("Small x", NULL)), NULL, &receipt,
                        &call));
        assert_int_equal(receipt.last, before + 1);
        assert_true(pieces < 2 || strcmp(ADMIN(ROWS_ABOVE_THE_HEAD), "0") != 0);
        assert_read("x", READ(.after = before, .backwards = true), "Small x");
        assert_read("Big", READ(.after = before), "");
        assert_checks();

        assert_status(resume(&stager), pieces == 2 ? TALLY_CONFLICT : TALLY_OK, stager.call);
        assert_string_equal(ADMIN(ROWS_ABOVE_THE_HEAD), "0");
        assert_int_equal(head(), before + 1 + (pieces == 2 ? 0 : one.event_count));
    }
}

/* Leaves what a writer does that is killed after so many pieces. */
static void kill_after(size_t pieces)
{
    struct stager stager;
    start_pieces(&stager, large(pieces * PIECE_EVENTS), pieces);
    ADMIN("CREATE TABLE l AS TABLE _tally_log; CREATE TABLE c AS TABLE _tally_chunks;"
          "CREATE TABLE p AS TABLE _tally_postings");
    assert_ok(resume(&stager), stager.call);
    ADMIN("SET session_replication_role TO replica;"
          "TRUNCATE _tally_log, _tally_chunks, _tally_postings; INSERT INTO _tally_log TABLE l;"
          "INSERT INTO _tally_chunks TABLE c; INSERT INTO _tally_postings TABLE p;"
          "DROP TABLE l, c, p;" EXPIRE);
}

CLAIM(staged_rows_of_a_dead_writer_are_removed_by_whoever_writes_next)
{
    enforce_the_row_limit();
    struct decoder empty = decoder_of(slice_of_text(export_text(store)));
    kill_after(3);
    OK(tally_import(store, test_read_from_decoder, &empty, NULL, &call));
    assert_string_equal(ADMIN(ROWS_ABOVE_THE_HEAD), "0");

    kill_after(3);
    for (uint64_t i = 1; i <= 4; i++) {
        assert_int_equal(append("A x"), i);
        assert_checks();
    }
    assert_string_equal(ADMIN(ROWS_ABOVE_THE_HEAD), "0");

    /* These need more positions than a page of removal frees. */
    kill_after(3);
    OK(APPEND(NULL, bulk("B", 1400, 1)));
    assert_checks();
    store = open_store(as_postgres(store_url()));
    OK(APPEND(NULL, bulk("C", 3000, 400)));
    assert_string_equal(ADMIN(ROWS_ABOVE_THE_HEAD), "0");
    assert_read("Big", NULL, "");
    assert_int_equal(head(), 4404);
}

CLAIM(staged_rows_are_not_adopted_when_the_head_row_is_lost)
{
    enforce_the_row_limit();
    append("A x");
    kill_after(2);
    ADMIN("DROP TABLE _tally_log");
    FAILS(TALLY_DAMAGED, tally_sql_migrate(store_url(), NULL, NULL, &call));
    assert_contains(call.message, "_tally_log");
    FAILS(TALLY_NOT_READY, append_if("B x", NULL));

    /* As docs/sql-design.md says. */
    ADMIN("INSERT INTO _tally_log (id, format, head, import_id, staged_from)"
          " VALUES (1, 2, 1, 0, 1 + 1)");
    append("B x");
    assert_log("A x | B x");
}

static void run_check(void *context)
{
    struct stager *checker = context;
    checker->status = tally_check(checker->store, NULL, NULL, &checker->call);
}

/* The first page of postings ends with a staged row. Before the second is read, an append replaces
 * it with one of the same term that starts lower and ends higher. */
CLAIM(staged_rows_that_are_replaced_during_a_check_are_no_damage)
{
    enforce_the_row_limit();
    kill_after(2);
    const char *event_words = NULL;
    uint64_t last = 0;
    const char *row =
        ADMIN("SELECT term, last FROM _tally_postings ORDER BY 1, 2 OFFSET 1023 LIMIT 1");
    for (size_t i = 0; i < 2 * PIECE_EVENTS; i++) {
        if (strcmp(row, text("%" PRId64 ",%zu", (int64_t)term_of_tag(text("own%zu", i)), i + 1)) ==
            0) {
            event_words = text("Other own%zu", i);
            last = i + 1;
        }
    }
    assert_non_null(event_words);

    struct stager checker = {.store = open_store(proxy_start(store_url())), .call = TALLY_CALL()};
    proxy_arm(PROXY_HOLD, 3, "P", SQL_BEGIN_SNAPSHOT);
    checker.thread = host_system.start(&host_system, run_check, &checker);
    while (!proxy_has_struck()) {
        usleep(500);
    }
    tally_event *events = ARRAY(tally_event, last + 1);
    for (size_t i = 0; i <= last; i++) {
        events[i] = *event(i + 1 < last ? "Other" : event_words);
    }
    OK(APPEND(NULL, ((tally_command){.events = events, .event_count = last + 1})));
    assert_ok(resume(&checker), checker.call);
}

CLAIM(staged_append_that_stops_within_a_transaction_is_passed_after_its_lease)
{
    enforce_the_row_limit();
    struct stager stager = {.store = open_store(proxy_start(store_url())),
                            .command = large(2 * PIECE_EVENTS),
                            .call = TALLY_CALL()};
    snprintf(server_of(stager.store)->lease_ms, sizeof server_of(store)->lease_ms, "1500");
    proxy_arm(PROXY_HOLD, 2, "P", "COMMIT");
    stager.thread = host_system.start(&host_system, run_stager, &stager);
    while (!proxy_has_struck()) {
        usleep(500);
    }
    assert_int_equal(append("A x"), 1);
    assert_ok(resume(&stager), stager.call);
    assert_int_equal(stager.receipt.first, 2);
    assert_int_equal(read_events("x", NULL).count, 1 + 2 * PIECE_EVENTS);
}

CLAIM(staged_append_that_fails_its_own_condition_removes_its_rows)
{
    enforce_the_row_limit();
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, large(3 * PIECE_EVENTS)));
    OK(tally_txn_flush(txn, &call));
    OK(STAGE(txn, command("A", unless("own1000", 0))));
    FAILS(TALLY_CONFLICT, commit(txn));
    assert_int_equal(receipt.conflict_position, 1001);
    assert_string_equal(ADMIN(ROWS_ABOVE_THE_HEAD), "0");
    assert_string_equal(ADMIN("SELECT head, staged_from FROM _tally_log"), "0,0");
}

struct contest {
    tally_command large;
    _Atomic size_t small_appends;
    _Atomic bool over;
};

static tally_status contend(struct racer *racer)
{
    struct contest *contest = racer->context;
    tally_status status = TALLY_OK;
    if (racer->index == 0) {
        while (atomic_load(&contest->small_appends) < 20 && !atomic_load(&contest->over)) {
            usleep(500);
        }
        status = racer_append(racer, contest->large);
        atomic_store(&contest->over, true);
    }
    while (status == TALLY_OK && !atomic_load(&contest->over)) {
        status = racer_append(racer, command("Small", NULL));
        atomic_fetch_add(&contest->small_appends, 1);
    }
    atomic_store(&contest->over, true);
    return status;
}

CLAIM(staged_append_is_not_starved_by_small_ones)
{
    enforce_the_row_limit();
    struct contest contest = {.large = large(4000)};
    assert_all_ok(race(8, contend, &contest), 8);
    struct found found = read_events("Big", NULL);
    assert_int_equal(found.count, 4000);
    assert_int_equal(found.events[3999].position - found.events[0].position, 3999);
    assert_int_equal(head(), 4000 + contest.small_appends);
}

CLAIM(staged_append_asks_for_an_upgrade_of_format_1)
{
    if (!in_dialect()) {
        skip();
    }
    const char *url = load_specimen(1);
    store = open_as_it_is(url);
    uint64_t before = head();
    FAILS(TALLY_NOT_READY, APPEND(NULL, large(3000)));
    assert_contains(call.message, "tally init");
    OK(APPEND(NULL, large(2000))); /* as the first release could */
    open_store(url);
    OK(APPEND(NULL, large(3000)));
    assert_int_equal(head(), before + 5000);
}
