/* Handles under which the table is restored, or imported into. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/sequencer/sequence.h"

static void put_sequence_back(uint64_t value)
{
    service_call(
        store_url(), "UpdateItem",
        text(SEQUENCE_KEY
             ",'UpdateExpression':'SET v = :v','ExpressionAttributeValues':{':v':{'N':'%" PRIu64
             "'}}",
             value));
}

TAPPED(handle_refuses_for_good_once_the_sequence_item_has_gone_back)
{
    struct tap *old = tap_open();
    OK(tap_append(old, "A", NULL));
    put_sequence_back(0);
    FAILS(TALLY_DAMAGED, tap_append(old, "B", NULL));
    assert_contains(call.message, "deleted or put back");
    assert_int_equal(count_open_reservations(), 0);
    put_sequence_back(5);
    FAILS(TALLY_DAMAGED, tally_head(old->store, &(uint64_t){0}, &call));
    FAILS(TALLY_DAMAGED, tally_counter_next(old->store, "n", 1, &(int64_t){0}, &call));
}

TAPPED(sequence_item_older_than_the_log_is_reported_and_mended)
{
    OK(tap_append(tap_open(), "A", NULL));
    OK(tap_append(tap_open(), "B", NULL));
    put_sequence_back(0);
    struct tap *tap = tap_open();
    FAILS(TALLY_DAMAGED, tally_check(tap->store, NULL, NULL, &call));
    assert_contains(call.message, "tally recover");
    FAILS(TALLY_DAMAGED, tap_append(tap, "Lost", NULL));
    OK(tally_recover(tap->store, NULL, &call));
    OK(tap_append(tap, "C", NULL));
    assert_log("A | B | C");
    OK(tally_check(store, NULL, NULL, &call));
}

TAPPED(append_that_meets_older_events_leaves_no_position_to_be_used_twice)
{
    OK(tap_append(tap_open(), "A | B | C", NULL));
    put_sequence_back(0);
    FAILS(TALLY_DAMAGED, tap_append(tap_open(), "Lost", NULL));
    OK(tap_append(tap_open(), "D", NULL));
    assert_true(receipt.first > 3);
    assert_log("A | B | C | D");
}

TAPPED(recovery_finds_a_chunk_that_reaches_above_the_sequence_item)
{
    OK(tap_append(tap_open(), "A | B | C", NULL));
    put_sequence_back(1);
    struct tap *tap = tap_open();
    OK(tally_recover(tap->store, NULL, &call));
    OK(tap_append(tap, "D", NULL));
    assert_true(receipt.first > 3);
}

/* Appends before the recovery have taken the value past overflow blocks that the item missed. */
TAPPED(recovery_raises_the_bound_of_overflow_blocks_though_the_value_is_right)
{
    fill_with_dead_writers(CROWD_RESERVATIONS);
    struct tap *tap = tap_open();
    while (count_items('J') == 0) {
        assert_int_equal(count_open_reservations(), CROWD_RESERVATIONS);
        OK(tap_append(tap, "A", NULL));
    }
    uint64_t below = receipt.first - 1;
    service_call(store_url(), "UpdateItem", SEQUENCE_KEY ",'UpdateExpression':'REMOVE w'");
    FAILS(TALLY_DAMAGED, tally_check(tap->store, NULL, NULL, &call));
    assert_contains(call.message, "tally recover");

    OK(tally_recover(tap->store, NULL, &call));
    FAILS(TALLY_CONFLICT, tap_append(tap, "B", unless("A", below)));
    OK(tally_check(tap->store, NULL, NULL, &call));
}

/* As an import writes it, and a small append all chunks but its first. */
TAPPED(chunk_that_is_no_fence_is_not_taken_for_a_tombstone)
{
    OK(tap_append(tap_open(), "A | B | C", NULL));
    service_call(store_url(), "UpdateItem",
                 "'Key':{'PK':{'S':'E0#0'},'SK':{'S':'00000000000000000001'}},"
                 "'UpdateExpression':'REMOVE k'");
    put_sequence_back(0);
    FAILS(TALLY_DAMAGED, tap_append(tap_open(), "Lost", NULL));
    assert_log("A | B | C");
}

TAPPED(recovery_aborts_a_transaction_whose_status_item_the_backup_missed)
{
    struct tap *writer = tap_open();
    tap_begin(writer, "Unfinished x", NULL);
    writer->dead = true;
    const struct node *item = service_scan(store_url());
    while (attribute_text(item, "PK")[0] != 'T') {
        item = item->next;
    }
    service_call(store_url(), "DeleteItem",
                 text("'Key':{'PK':{'S':'%s'},'SK':{'S':'%020d'}}", attribute_text(item, "PK"), 0));
    assert_int_equal(try_read("x"), TALLY_DAMAGED);
    OK(tally_recover(store, NULL, &call));
    assert_int_equal(count_items('E') + count_items('A') + count_open_reservations(), 0);
    append("A x");
    assert_log("A x");
}

static void fence_for_an_import(void)
{
    service_call(store_url(), "UpdateItem",
                 SEQUENCE_KEY
                 ",'UpdateExpression':'SET i = :id, g = "
                 ":g','ExpressionAttributeValues':{':id':{'S':'BAAAAAAAAAA'},':g':{'N':'1'}}");
}

TAPPED(handle_from_before_an_import_cannot_use_counters_during_it)
{
    struct tap *taps[] = {tap_open(), tap_open(), tap_open()};
    fence_for_an_import();
    int64_t value = 0;
    FAILS(TALLY_NOT_READY, tally_counter_next(taps[0]->store, "n", 1, &value, &call));
    FAILS(TALLY_NOT_READY, tally_counter_current(taps[1]->store, "n", &value, &call));
    FAILS(TALLY_NOT_READY, tally_checkpoint_reset(taps[2]->store, "p", 0, &call));
    assert_int_equal(count_items('C') + count_items('K'), 0);
}

TAPPED(first_increment_that_an_import_overtakes_is_not_acknowledged)
{
    struct tap *tap = tap_open();
    tap_rule(tap, (struct rule){"UpdateItem", NULL, .before = fence_for_an_import});
    FAILS(TALLY_OUTCOME_UNKNOWN, tally_counter_next(tap->store, "n", 1, &(int64_t){0}, &call));
    assert_contains(call.message, "import");
}
