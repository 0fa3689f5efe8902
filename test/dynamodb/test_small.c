/* Small appends beside readers and rivals, with their requests delayed, lost and repeated. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/sequencer/sequence.h"

#define RESERVATION "UpdateItem", ":count"
#define COMMIT "TransactWriteItems", NULL
#define CLOSE "UpdateItem", "REMOVE"

static void rival_must_wait(void)
{
    assert_int_equal(try_append("Guarded y", unless("x", 0)), TALLY_BUSY);
    assert_int_equal(try_append("Unrelated y", unless("z", 0)), TALLY_OK);
}

TAPPED(unguarded_append_cannot_land_below_a_guarded_one_whose_check_has_passed)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){COMMIT, .before = rival_must_wait});
    OK(tap_append(writer, "A x", NULL));
    FAILS(TALLY_CONFLICT, append_if("Guarded y", unless("x", 0)));
    assert_log("A x | Unrelated y");
}

static void readers_must_stop_short(void)
{
    uint64_t later = append("Later x z");
    assert_int_equal(try_read("x"), TALLY_BUSY);
    struct found capped = read_events("x", READ(.no_wait = true));
    assert_int_equal(capped.count, 0);
    assert_int_equal(capped.head, 0);
    assert_int_equal(read_events("x", READ(.no_wait = true, .after = 1)).head, later);
    assert_int_equal(read_events("z", NULL).head, later);
}

TAPPED(no_head_passes_a_reservation_that_has_written_nothing_yet)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){RESERVATION, .after = readers_must_stop_short});
    OK(tap_append(writer, "A x", NULL));
    assert_read("x", NULL, "A x | Later x z");
}

static void append_to_both(void)
{
    append("Early x");
    append("Early y");
    append("Late x");
}

TAPPED(read_of_two_partitions_never_has_a_later_event_and_misses_an_earlier)
{
    uint64_t last = append("A x | B y");
    struct tap *reader = tap_open();
    struct rule *rule = tap_rule(reader, (struct rule){"Query", .after = append_to_both});
    struct found found = read_from(reader->store, query("x | y"), NULL);
    assert_int_equal(rule->applied, 1);
    assert_string_equal(found_words(found), "A x | B y");
    assert_int_equal(found.head, last);
}

TAPPED(committed_match_fails_a_condition_without_waiting_for_an_open_writer)
{
    append("A x");
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){COMMIT, DIE_BEFORE});
    FAILS(TALLY_IO, tap_append(writer, "B x", NULL));
    assert_int_equal(try_append("C", unless("x", 0)), TALLY_CONFLICT);
}

static void reader_settles(void)
{
    assert_string_equal(read_patiently("x"), "");
}

TAPPED(writer_that_was_settled_cannot_commit_there_and_starts_again)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){COMMIT, .before = reader_settles});
    OK(tap_append(writer, "A x", unless("x", 0)));
    assert_int_equal(receipt.first, 2);
    assert_log("A x");
}

TAPPED(settler_confirms_a_commit_before_it_closes_the_reservation)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){COMMIT, DIE_AFTER});
    FAILS(TALLY_OUTCOME_UNKNOWN, tap_append(writer, "A x", NULL));

    struct tap *reader = tap_open();
    struct rule *running = tap_rule(
        reader, (struct rule){"TransactGetItems", NULL, ANSWER, .times = 2, .status = 400,
                              .reply = "{'__type':'#TransactionCanceledException',"
                                       "'CancellationReasons':[{'Code':'TransactionConflict'}]}"});
    assert_string_equal(found_words(read_from(reader->store, query("x"), NULL)), "A x");
    assert_int_equal(running->applied, 2);
    assert_int_equal(count_open_reservations(), 0);
}

TAPPED(append_is_stored_once_whichever_request_is_repeated_or_loses_its_reply)
{
    const enum tap_action actions[] = {REPEAT, LOSE_REPLY, HOLD};
    size_t count = 0;
    for (size_t a = 0; a < COUNT_OF(actions); a++) {
        for (size_t request = 0; request < 3; request++) {
            struct tap *writer = tap_open();
            const struct rule rules[] = {
                {RESERVATION, actions[a]}, {COMMIT, actions[a]}, {CLOSE, actions[a]}};
            struct rule *rule = tap_rule(writer, rules[request]);
            OK(tap_append(writer, "A x", unless("x", head())));
            assert_int_equal(count_open_reservations(), 0);
            tap_deliver_late(rule);
            assert_int_equal(read_from(writer->store, query("x"), NULL).count, ++count);
        }
    }
    OK(tally_check(store, NULL, NULL, &call));
}

TAPPED(append_that_gave_up_cannot_land_late)
{
    struct tap *writer = tap_open();
    struct rule *held = tap_rule(writer, (struct rule){COMMIT, HOLD, .times = SIZE_MAX});
    call.timeout_ms = BRIEFLY_MS;
    FAILS(TALLY_BUSY, tap_append(writer, "A x", NULL));
    call.timeout_ms = 0;
    tap_deliver_late(held);
    assert_log("");
}

static struct rule *settlers_close;

static void late_close_must_miss(void)
{
    tap_deliver_late(settlers_close);
    assert_int_equal(count_open_reservations(), 1);
}

static void resolve_first_copy(void)
{
    struct tap *reader = tap_open();
    settlers_close = tap_rule(reader, (struct rule){CLOSE});
    assert_int_equal(read_from(reader->store, query("x"), NULL).count, 0);
}

TAPPED(settlers_late_close_spares_a_later_reservation_with_the_same_id)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){RESERVATION, LOSE_REPLY, .after = resolve_first_copy});
    tap_rule(writer, (struct rule){COMMIT, .before = late_close_must_miss});
    OK(tap_append(writer, "A x", NULL));
    assert_log("A x");
}

static void die_with_a_reservation(int64_t wall_offset_us)
{
    struct tap *writer = tap_open();
    writer->wall_offset_us = wall_offset_us;
    tap_rule(writer, (struct rule){RESERVATION, DIE_AFTER});
    FAILS(TALLY_IO, tap_append(writer, "Dead x", NULL));
}

TAPPED(full_sequence_item_is_polled_by_reading_until_dead_reservations_are_settled)
{
    struct tap *writer = tap_open();
    fill_with_dead_writers(MAX_OPEN_RESERVATIONS);
    const struct node *page = service_call(store_url(), "GetItem", SEQUENCE_KEY)->root;
    assert_in_range(node_item_size(node_get(page, "Item")), 1, KIB);
    assert_int_equal(try_append("A y", NULL), TALLY_BUSY);

    struct rule *reservations = tap_rule(writer, (struct rule){RESERVATION, .times = SIZE_MAX});
    OK(tap_append(writer, "A y", NULL));
    assert_int_equal(reservations->applied, 2);
    assert_log("A y");
}

static void append_in_the_crowd(void)
{
    struct tap *next = tap_open();
    OK(tap_append(next, "B y", NULL));
}

TAPPED(writer_in_a_crowd_is_closed_by_the_next_to_reserve_or_else_by_itself)
{
    fill_with_dead_writers(CROWD_RESERVATIONS);
    struct tap *writer = tap_open();
    struct rule *closes = tap_rule(writer, (struct rule){CLOSE, .times = SIZE_MAX});
    tap_rule(writer, (struct rule){"UpdateItem", "#note", .after = append_in_the_crowd});
    OK(tap_append(writer, "A y", NULL));
    assert_int_equal(closes->applied, 0);
    assert_int_equal(count_open_reservations(), CROWD_RESERVATIONS);

    OK(tap_append(writer, "A y", NULL));
    assert_int_equal(closes->applied, 1);
    assert_int_equal(count_open_reservations(), CROWD_RESERVATIONS);
    assert_string_equal(read_patiently("y"), "A y | B y | A y");
}

TAPPED(reader_that_cannot_wait_settles_by_a_stamp_only_if_that_is_long_past)
{
    die_with_a_reservation(-3600 * SECOND_US);
    assert_int_equal(head(), 1);
    die_with_a_reservation(-60 * SECOND_US);
    assert_int_equal(read_from(tap_open()->store, NULL, READ(.no_wait = true)).head, 1);
}

TAPPED(subscription_gets_past_a_dead_writer_by_itself)
{
    die_with_a_reservation(0);
    append("A x");
    store = open_store(store_url());
    tally_subscription *subscription = subscribe("x", NULL);
    const tally_event *next = NULL;
    for (int round = 0; round < 2 && next == NULL; round++) {
        OK(tally_subscription_next(subscription, PATIENCE_MS, &next, &call));
    }
    assert_non_null(next);
    assert_string_equal(words_of(next, 1), "A x");
}

TAPPED(condition_above_the_last_reservation_is_refused_in_one_request_and_uses_no_position)
{
    die_with_a_reservation(0);
    struct tap *writer = tap_open();
    call.cost = (tally_cost){0};
    FAILS(TALLY_INVALID, tap_append(writer, "A", unless("y", 2)));
    assert_int_equal(call.cost.requests, 1);
    FAILS(TALLY_INVALID, tap_stage(tap_begin(writer, NULL, NULL), "A", unless("y", 2)));
    OK(tap_append(writer, "A", unless("y", 1)));
    assert_int_equal(receipt.first, 2);
}
