/* Large transactions: their locks, announcements, leases and fences. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/format/announcement.h"
#include "engines/dynamodb/sequencer/sequence.h"

#define LOCK "PutItem", "\"L0#"
#define UNLOCK "DeleteItem", NULL
#define RESERVATION "UpdateItem", ":count"
#define COMMIT "UpdateItem", "COMMITTED"

static struct tap *owner;
static tally_txn *open_txn;

/* A condition that holds, and has the tags locked. */
static const tally_condition *locking(const char *tags)
{
    return unless(text("Never %s", tags), 0);
}

static tally_status try_stage(const char *event_words, const tally_condition *condition)
{
    call.timeout_ms = BRIEFLY_MS;
    tally_status status = tap_stage(tap_begin(tap_open(), NULL, NULL), event_words, condition);
    call.timeout_ms = 0;
    return status;
}

static void must_be_invisible(void)
{
    assert_true(count_items('E') > 0);
    assert_read("x", READ(.no_wait = true), "");
    assert_int_equal(try_read("x"), TALLY_BUSY);
}

static void must_be_visible(void)
{
    assert_int_equal(count_open_reservations(), 1);
    assert_read("x", READ(.no_wait = true), "A x | B x");
}

TAPPED(events_are_invisible_until_the_record_commits_and_visible_at_once_after)
{
    owner = tap_open();
    struct rule *rule = tap_rule(
        owner, (struct rule){COMMIT, .before = must_be_invisible, .after = must_be_visible});
    OK(commit(tap_begin(owner, "A x | B x", NULL)));
    assert_int_equal(rule->applied, 1);
    assert_int_equal(count_items('L') + count_items('A') + count_items('M'), 0);
}

static void must_delay_only_those_who_ask(const tally_condition *condition, size_t locks)
{
    tap_begin(tap_open(), "Reading meter=1 site=a | Fitted site=b", condition);
    assert_int_equal(count_items('L'), locks);
    const char *unrelated[] = {"Opened", "course=1", "meter=2", "Reading meter=2 site=a",
                               "Fitted meter=1"};
    for (size_t i = 0; i < COUNT_OF(unrelated); i++) {
        assert_int_equal(try_read(unrelated[i]), TALLY_OK);
        assert_int_equal(try_append("Noted", unless(unrelated[i], 0)), TALLY_OK);
    }
    const char *related[] = {"", "Reading", "meter=1", "Reading meter=1 site=a", "Opened | site=a"};
    for (size_t i = 0; i < COUNT_OF(related); i++) {
        assert_int_equal(try_read(related[i]), TALLY_BUSY);
    }
    OK(try_stage("Reading meter=2 | Fitted meter=1", locking("meter=1 meter=2")));
}

TAPPED(guarded_import_of_meters_delays_only_those_who_ask_about_its_meters)
{
    must_delay_only_those_who_ask(unless("meter=1", 0), 1);
    FAILS(TALLY_BUSY, try_stage("Reading meter=1", locking("meter=1")));
}

TAPPED(unguarded_import_of_meters_does_the_same_without_locks)
{
    must_delay_only_those_who_ask(NULL, 0);
    OK(try_stage("Reading meter=1", NULL));
    FAILS(TALLY_BUSY, try_stage("Reading meter=1", unless("meter=1", 0)));
}

TAPPED(every_announced_tag_is_found_and_a_shard_is_read_once_for_all_of_them)
{
    const size_t count = 400;
    tally_txn *txn = tap_begin(tap_open(), NULL, NULL);
    tally_query_item *others = ARRAY(tally_query_item, count);
    const char **tags = ARRAY(const char *, count);
    for (size_t i = 0; i < count; i++) {
        OK(STAGE(txn, command(text("A id=%zu", i), NULL)));
        tags[i] = text("id=%zu", count + i);
        others[i] = (tally_query_item){.tags = &tags[i], .tag_count = 1};
    }
    OK(tally_txn_flush(txn, &call));
    assert_in_range(count_items('A'), 1, ANNOUNCEMENT_SHARDS);

    struct tap *reader = tap_open();
    struct rule *shards = tap_rule(reader, (struct rule){"Query", "{\"S\":\"A", .times = SIZE_MAX});
    tally_query unrelated = {others, count / 2};
    assert_int_equal(read_from(reader->store, &unrelated, READ(.no_wait = true)).head, count);
    assert_in_range(shards->applied, 1, ANNOUNCEMENT_SHARDS);
    for (size_t i = 0; i < count; i += 20) {
        const tally_query *related = query(text("id=%zu | id=%zu", count + i, i));
        assert_int_equal(read_from(reader->store, related, READ(.no_wait = true)).head, 0);
    }
}

static void must_hold_no_reservation_for_long(void)
{
    assert_int_equal(count_open_reservations(), 1);
    OK(commit(open_txn));
    owner->on_wait = NULL;
}

TAPPED(small_append_withdraws_while_it_waits_for_a_large_one)
{
    open_txn = tap_begin(tap_open(), "A x", NULL);
    owner = tap_open();
    owner->on_wait = must_hold_no_reservation_for_long;
    FAILS(TALLY_CONFLICT, tap_append(owner, "B", unless("x", 0)));
    assert_log("A x");
}

TAPPED(lock_is_taken_over_at_once_after_its_holder_has_committed)
{
    owner = tap_open();
    tap_rule(owner, (struct rule){COMMIT, DIE_AFTER});
    FAILS(TALLY_OUTCOME_UNKNOWN, commit(tap_begin(owner, "A x", locking("x"))));
    assert_int_equal(count_items('L'), 1);

    struct tap *heir = tap_open();
    tally_txn *txn = tap_begin(heir, "A x", locking("x"));
    assert_int_equal(heir->now_us, 0);

    /* Cleaning up after the first must leave the lock to the second. */
    heir->dead = true;
    call.timeout_ms = BRIEFLY_MS;
    FAILS(TALLY_BUSY, tally_recover(tap_open()->store, NULL, &call));
    call.timeout_ms = 0;
    assert_int_equal(count_items('L'), 1);
    heir->dead = false;
    OK(commit(txn));
    assert_log("A x | A x");
}

TAPPED(lock_is_stolen_after_a_lease_and_its_fenced_holder_cannot_commit)
{
    tally_txn *stalled = tap_begin(tap_open(), "A x | Stalled y", locking("x"));
    struct tap *thief = tap_open();
    OK(commit(tap_begin(thief, "A x", unless("y | Never x", 0))));
    assert_true(thief->now_us >= 30 * SECOND_US);

    FAILS(TALLY_BUSY, commit(stalled));
    assert_contains(call.message, "lease");
    assert_log("A x");
}

TAPPED(fenced_writer_cannot_reserve_again)
{
    tally_txn *stalled = tap_begin(tap_open(), "A x", NULL);
    assert_string_equal(read_patiently("x"), "");
    FAILS(TALLY_BUSY, tap_stage(stalled, "B y", NULL));
    assert_contains(call.message, "lease");
    assert_int_equal(count_items('E') + count_items('I') + count_items('A') + count_items('M'), 0);
}

/* A heartbeat runs only for a transaction that makes progress. */
static void beat(void)
{
    owner->now_us++;
    tally_command one = command("Progress", NULL);
    tally_call own = TALLY_CALL();
    assert_ok(tally_txn_stage(open_txn, &one, 1, &own), own);
    assert_ok(tally_txn_flush(open_txn, &own), own);
    tap_beat(owner);
}

TAPPED(live_heartbeat_is_never_robbed)
{
    owner = tap_open();
    open_txn = tap_begin(owner, "A x", locking("x"));
    struct tap *rival = tap_open();
    rival->on_wait = beat;
    FAILS(TALLY_BUSY, tap_stage(tap_begin(rival, NULL, NULL), "A x", locking("x")));
    assert_true(rival->now_us >= 60 * SECOND_US);

    tally_recovery recovery;
    OK(tally_recover(rival->store, &recovery, &call));
    assert_int_equal(recovery.appends_settled + recovery.transactions_cleaned, 0);
    OK(commit(open_txn));
    assert_read("x", NULL, "A x");
}

TAPPED(heartbeat_just_before_the_abort_saves_the_transaction)
{
    owner = tap_open();
    open_txn = tap_begin(owner, "A x", NULL);
    struct tap *reader = tap_open();
    struct rule *rule = tap_rule(reader, (struct rule){"UpdateItem", "ABORTED", .before = beat});
    tally_cursor *cursor = NULL;
    call.timeout_ms = 45000;
    FAILS(TALLY_BUSY, tally_read(reader->store, query("x"), NULL, &cursor, &call));
    assert_int_equal(rule->applied, 1);
    OK(commit(open_txn));
}

static void finish_open_txn(void)
{
    OK(tap_stage(open_txn, "B x", NULL));
    OK(commit(open_txn));
}

TAPPED(read_starts_again_rather_than_show_part_of_a_transaction)
{
    const char *queries[] = {"x", "A B"};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        uint64_t before = head();
        open_txn = tap_begin(tap_open(), "A x", NULL);
        struct tap *reader = tap_open();
        tap_rule(reader, (struct rule){"GetItem", .after = finish_open_txn});
        struct found found = read_from(reader->store, query(queries[i]), READ(.after = before));
        assert_string_equal(found_words(found), "A x | B x");
    }
}

TAPPED(late_copies_of_a_committed_transactions_requests_change_nothing)
{
    owner = tap_open();
    const struct rule *rules[] = {
        tap_rule(owner, (struct rule){"PutItem", "ACTIVE", REPEAT}),
        tap_rule(owner, (struct rule){LOCK, REPEAT}),
        tap_rule(owner, (struct rule){RESERVATION, REPEAT}),
        tap_rule(owner, (struct rule){RESERVATION, REPEAT}),
        tap_rule(owner, (struct rule){"BatchWriteItem", "\"M0#", REPEAT}),
        tap_rule(owner, (struct rule){COMMIT, REPEAT}),
    };
    tally_txn *txn = tap_begin(owner, "A x", locking("x"));
    OK(tap_stage(txn, "A x", unless("y", 0)));
    OK(commit(txn));
    assert_int_equal(receipt.last, 2);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        tap_deliver_late(rules[i]);
    }
    OK(tally_recover(tap_open()->store, NULL, &call));
    assert_log("A x | A x");
    assert_int_equal(count_items('L') + count_items('M') + count_open_reservations(), 0);
}

static void must_hold_only_earlier_locks(void)
{
    /* The rival's lock sorts somewhere among the eight, so some were given back. */
    assert_in_range(count_items('L'), 1, 7);
    OK(commit(open_txn));
    owner->on_wait = NULL;
}

TAPPED(lock_given_back_during_a_wait_is_safe_from_a_late_copy_of_that)
{
    open_txn = tap_begin(tap_open(), "A d", locking("d"));
    owner = tap_open();
    owner->on_wait = must_hold_only_earlier_locks;
    struct rule *given_back = tap_rule(owner, (struct rule){UNLOCK});
    tally_txn *txn = tap_begin(owner, "A a b c d e f g h", locking("a b c d e f g h"));
    tap_deliver_late(given_back);
    assert_int_equal(count_items('L'), 8);
    OK(commit(txn));
}

TAPPED(large_writers_leave_half_of_the_reservations_to_small_ones)
{
    for (size_t i = 0; i < MAX_LARGE_RESERVATIONS; i++) {
        tap_begin(tap_open(), "Open", NULL);
    }
    FAILS(TALLY_BUSY, try_stage("OneMore", NULL));
    assert_contains(call.message, "too many unfinished appends");
    assert_int_equal(try_append("Small", NULL), TALLY_OK);
}

TAPPED(huge_query_waits_for_a_large_writer_rather_than_look_at_a_lock_for_each_item)
{
    const size_t count = 5000;
    tally_query_item *items = ARRAY(tally_query_item, count);
    const char **tags = ARRAY(const char *, count);
    for (size_t i = 0; i < count; i++) {
        tags[i] = text("id=%zu", i);
        items[i] = (tally_query_item){.tags = &tags[i], .tag_count = 1};
    }
    tap_begin(tap_open(), "A x", NULL);
    struct tap *reader = tap_open();
    struct rule *probes = tap_rule(reader, (struct rule){"Query", "\"L0#", .times = SIZE_MAX});
    struct found found =
        read_from(reader->store, &(tally_query){items, count}, READ(.no_wait = true));
    assert_int_equal(found.head, 0);
    assert_int_equal(probes->applied, 0);
}

static void must_have_left_nothing(void)
{
    for (const char *kind = "LAEIM"; *kind != '\0'; kind++) {
        assert_int_equal(count_items(*kind), 0);
    }
}

/* The others see no beat for a lease, abort the transaction and remove its manifest. */
static void freeze(void)
{
    tally_call own = TALLY_CALL();
    assert_ok(tally_recover(tap_open()->store, NULL, &own), own);
    assert_int_equal(count_items('M'), 0);
}

static const struct rule unconditional_writes[] = {
    {"PutItem", "\"L0#"}, {"BatchWriteItem", "{\"S\":\"A"}, {"BatchWriteItem", "\"E0#"}};

TAPPED(thawed_writer_removes_what_it_sent_after_others_had_cleaned_up)
{
    for (size_t i = 0; i < 2 * COUNT_OF(unconditional_writes); i++) {
        struct tap *tap = tap_open();
        struct rule *late = tap_rule(tap, unconditional_writes[i / 2]);
        late->before = freeze;
        tally_txn *txn = tap_begin(tap, "A ada bob", unless("ada", 0));
        FAILS(TALLY_BUSY, i % 2 == 0 ? commit(txn) : tap_stage(txn, "B eve", NULL));
        assert_int_equal(late->applied, 1);
        tap_close_all();
        must_have_left_nothing();
    }
}

TAPPED(refused_writer_leaves_its_manifest_for_a_write_that_got_no_answer)
{
    OK(APPEND(NULL, command("Taken", NULL)));
    for (size_t i = 0; i < 2; i++) {
        struct tap *tap = tap_open();
        struct rule *late = tap_rule(tap, unconditional_writes[i]);
        late->action = HOLD;
        tally_txn *txn = NULL;
        OK(tally_txn_begin(tap->store, NULL, &txn, &call));
        FAILS(TALLY_CONFLICT, tap_stage(txn, "A ada bob", unless("Taken | ada", 0)));
        tally_txn_close(txn, NULL);
        tap_deliver_late(late);
        assert_int_equal(count_items('L') + count_items('A'), 1);
        OK(tally_recover(tap_open()->store, NULL, &call));
        assert_int_equal(count_items('L') + count_items('A') + count_items('M'), 0);
    }
}
