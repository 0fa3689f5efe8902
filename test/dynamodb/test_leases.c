/* Dead and idle writers, as clients meet them that live for one call or may not write. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/sequencer/sequence.h"

#define RESERVATION "UpdateItem", ":count"
#define COMMIT "TransactWriteItems", NULL

#define SMALL_LEASE_US (3 * SECOND_US)
#define LARGE_LEASE_US (30 * SECOND_US)
#define MARGIN_US (2 * SECOND_US)

/* An hour from the machine's own clock, which therefore cannot help. */
static void start_the_services_clock(void)
{
    tap_date_us = (host_system.wall_us(&host_system) / SECOND_US + 3600) * SECOND_US;
}

static void die_after(const char *operation, const char *containing)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){operation, containing, DIE_AFTER});
    assert_int_not_equal(tap_append(writer, "Dead x", NULL), TALLY_OK);
}

static tally_status read_briefly(struct tap *reader)
{
    tally_cursor *cursor = NULL;
    call.timeout_ms = BRIEFLY_MS;
    tally_status status = tally_read(reader->store, query("x"), NULL, &cursor, &call);
    call.timeout_ms = 0;
    tally_cursor_close(cursor);
    return status;
}

TAPPED(new_client_is_past_a_dead_small_writer_once_the_services_clock_says_so)
{
    start_the_services_clock();
    die_after(RESERVATION);
    tap_date_us += SMALL_LEASE_US;
    assert_int_equal(try_read("x"), TALLY_BUSY);
    tap_date_us += MARGIN_US;
    assert_int_equal(read_from(tap_open()->store, NULL, READ(.no_wait = true)).head, 1);
}

TAPPED(new_client_is_past_a_silent_large_writer_and_its_locks)
{
    start_the_services_clock();
    tally_txn *silent = tap_begin(tap_open(), "A x", NULL);
    tap_date_us += LARGE_LEASE_US;
    assert_int_equal(try_read("x"), TALLY_BUSY);
    tap_date_us += MARGIN_US;
    struct tap *heir = tap_open();
    OK(commit(tap_begin(heir, "A x", NULL)));
    assert_int_equal(heir->now_us, 0);
    FAILS(TALLY_BUSY, commit(silent));
    assert_log("A x");
}

TAPPED(new_client_is_past_a_sequence_item_full_of_dead_writers)
{
    start_the_services_clock();
    fill_with_dead_writers(MAX_OPEN_RESERVATIONS);
    const struct node *page = service_call(store_url(), "GetItem", SEQUENCE_KEY)->root;
    assert_in_range(node_item_size(node_get(page, "Item")), 1, KIB);
    assert_int_equal(try_append("A y", NULL), TALLY_BUSY);
    tap_date_us += SMALL_LEASE_US + MARGIN_US;
    assert_int_equal(try_append("A y", NULL), TALLY_OK);
    assert_int_equal(count_open_reservations(), 0);
}

TAPPED(stamp_by_a_writers_own_clock_is_allowed_its_skew)
{
    struct tap *writer = tap_open();
    writer->wall_offset_us = -29 * SECOND_US;
    tap_rule(writer, (struct rule){RESERVATION, DIE_AFTER});
    int64_t now_us = host_system.wall_us(&host_system) / SECOND_US * SECOND_US;
    FAILS(TALLY_IO, tap_append(writer, "Dead x", NULL));
    tap_date_us = now_us + SMALL_LEASE_US;
    assert_int_equal(try_read("x"), TALLY_BUSY);
    tap_date_us = host_system.wall_us(&host_system) + 60 * SECOND_US;
    assert_int_equal(try_read("x"), TALLY_OK);
}

TAPPED(reader_that_may_not_write_waits_until_any_writer_has_settled_the_dead)
{
    start_the_services_clock();
    die_after(RESERVATION);
    tap_begin(tap_open(), "Idle x", NULL);
    tap_date_us += LARGE_LEASE_US + MARGIN_US;
    struct tap *reader = tap_read_only(tap_open());
    FAILS(TALLY_BUSY, read_briefly(reader));
    assert_contains(call.message, "may not write");
    assert_int_equal(read_from(reader->store, NULL, READ(.no_wait = true)).head, 0);
    FAILS(TALLY_IO, tally_recover(reader->store, NULL, &call));

    assert_int_equal(try_append("Unrelated y", NULL), TALLY_OK);
    assert_int_equal(count_open_reservations(), 0);
    OK(read_briefly(reader));
}

TAPPED(reader_that_may_not_write_goes_on_when_it_can_see_the_outcome)
{
    start_the_services_clock();
    die_after(COMMIT);
    tap_date_us += SMALL_LEASE_US + MARGIN_US;
    struct tap *reader = tap_read_only(tap_open());
    assert_string_equal(found_words(read_from(reader->store, query("x"), NULL)), "Dead x");
    assert_int_equal(count_open_reservations(), 1);
}

TAPPED(check_covers_all_that_was_acknowledged_without_waiting_or_writing)
{
    start_the_services_clock();
    OK(tap_append(tap_open(), "A y", NULL));
    die_after(RESERVATION);
    tap_begin(tap_open(), "Open x", NULL);
    struct tap *unclosed = tap_open();
    tap_rule(unclosed, (struct rule){"UpdateItem", "REMOVE", DIE_BEFORE});
    OK(tap_append(unclosed, "B y", NULL));
    OK(tap_append(tap_open(), "C y | D y", NULL));

    struct tap *reader = tap_read_only(tap_open());
    tally_check_report report;
    OK(tally_check(reader->store, NULL, &report, &call));
    assert_int_equal(report.events, 4);
    assert_int_equal(report.head, receipt.last);
    assert_int_equal(reader->now_us, 0);
}

TAPPED(heartbeat_of_an_idle_transaction_stops_and_new_work_renews_its_lease)
{
    start_the_services_clock();
    struct tap *owner = tap_open();
    tally_txn *txn = tap_begin(owner, "A x", NULL);
    for (int i = 0; i < 4; i++) {
        tap_beat(owner);
    }
    for (const struct node *item = service_scan(store_url()); item != NULL; item = item->next) {
        uint64_t token = 1;
        assert_true(attribute_text(item, "PK")[0] != 'T' || attribute_u64(item, "t", &token));
        assert_int_equal(token, 1);
    }

    owner->now_us += LARGE_LEASE_US - SECOND_US;
    tap_date_us += LARGE_LEASE_US - SECOND_US;
    OK(tap_stage(txn, "B x", NULL));
    tap_date_us += LARGE_LEASE_US - SECOND_US;
    assert_int_equal(try_read("x"), TALLY_BUSY);
    OK(commit(txn));
}

static void resolve_the_writer(void)
{
    assert_string_equal(read_patiently("x"), "");
}

TAPPED(append_that_keeps_outlasting_its_lease_takes_the_path_with_a_heartbeat)
{
    struct tap *writer = tap_open();
    struct rule *commits =
        tap_rule(writer, (struct rule){COMMIT, .times = SIZE_MAX, .before = resolve_the_writer});
    OK(tap_append(writer, "A x", unless("x", 0)));
    assert_int_equal(commits->applied, 2);
    assert_log("A x");
}

static tally_status stage_the_others_tag(struct racer *racer)
{
    tally_txn *txn = ((tally_txn **)racer->context)[racer->index];
    tally_command one = racer->index == 0 ? command("A y", unless("Never y", 0))
                                          : command("A x", unless("Never x", 0));
    tally_status status = tally_txn_stage(txn, &one, 1, &racer->call);
    return status == TALLY_OK ? tally_txn_commit(txn, NULL, &racer->call) : status;
}

CLAIM(deadlock_ends_one_transaction_and_lets_the_other_commit)
{
    tally_txn *txns[] = {begin(NULL), begin(NULL)};
    OK(tap_stage(txns[0], "A x", unless("x", 0)));
    OK(tap_stage(txns[1], "A y", unless("y", 0)));
    struct racer *racers = race(2, stage_the_others_tag, txns);
    assert_int_equal(winners(racers, 2, TALLY_BUSY), 1);
    assert_contains(racers[racers[0].status == TALLY_OK].call.message, "deadlock");
    assert_int_equal(read_events("", NULL).count, 2);
}
