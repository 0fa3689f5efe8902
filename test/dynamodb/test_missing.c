/* Lost chunks, as a read of the whole log meets them. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/client/keys.h"

static void delete_chunk(uint64_t first)
{
    service_call(store_url(), "DeleteItem",
                 text("'Key':{'PK':{'S':'E0#%" PRIu64 "'},'SK':{'S':'%020" PRIu64 "'}}",
                      first / BUCKET_POSITIONS, first));
}

/* Gives how many events came before the error, which comes again when the call is repeated. */
static size_t read_until_missing(uint64_t position, bool backwards)
{
    tally_cursor *cursor = open_cursor("", READ(.backwards = backwards));
    const tally_event *next = NULL;
    size_t count = 0;
    while (tally_cursor_next(cursor, &next, &call) == TALLY_OK && next != NULL) {
        count++;
    }
    FAILS(TALLY_DAMAGED, tally_cursor_next(cursor, &next, &call));
    assert_contains(call.message, text("position %" PRIu64 " is missing", position));
    release(cursor);
    return count;
}

/* It fills a chunk by itself. */
static tally_command big(const char *words)
{
    tally_event *one = event(words);
    set_bytes(one, 3000);
    return (tally_command){.events = one, .event_count = 1};
}

CLAIM(lost_chunk_of_a_type_that_the_read_has_seen_is_damage)
{
    for (int i = 0; i < 5; i++) {
        append("A");
    }
    delete_chunk(3);
    assert_int_equal(read_until_missing(3, false), 2);
    assert_int_equal(read_until_missing(3, true), 2);
    FAILS(TALLY_DAMAGED, append_if("B", unless("", 2)));
    delete_chunk(1);
    assert_int_equal(read_until_missing(1, false), 0);
}

CLAIM(lost_last_chunk_is_damage)
{
    append("A");
    append("A");
    delete_chunk(2);
    assert_int_equal(read_until_missing(2, false), 1);
    assert_int_equal(read_until_missing(2, true), 0);
}

CLAIM(lost_chunk_that_a_fence_lists_is_damage_whatever_its_type)
{
    OK(APPEND(NULL, big("A"), big("B"), big("C")));
    append("D");
    delete_chunk(2);
    assert_int_equal(read_until_missing(2, false), 1);
    read_until_missing(2, true);
}

CLAIM(lost_chunk_between_two_fences_is_damage)
{
    OK(APPEND(NULL, big("A"), big("B"), big("C")));
    OK(APPEND(NULL, big("D"), big("E")));
    delete_chunk(3);
    assert_int_equal(read_until_missing(3, false), 2);
    read_until_missing(3, true);
}

CLAIM(lost_chunk_of_a_large_transaction_is_damage)
{
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, big("A"), big("A"), big("A")));
    OK(commit(txn));
    delete_chunk(2);
    assert_int_equal(read_until_missing(2, false), 1);
    assert_int_equal(read_until_missing(2, true), 1);
}

CLAIM(lost_parts_are_damage_and_a_check_names_each)
{
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, bulk("A x", 4, 20000)));
    OK(tally_txn_flush(txn, &call));
    OK(commit(txn));
    assert_int_equal(count_items('P'), 4);
    for (int position = 2; position <= 3; position++) {
        service_call(store_url(), "DeleteItem",
                     text("'Key':{'PK':{'S':'P0#%d'},'SK':{'S':'%020d'}}", position, 1));
    }
    const tally_event *next = NULL;
    FAILS(TALLY_DAMAGED, tally_cursor_next(open_cursor("x", NULL), &next, &call));
    assert_contains(call.message, "fail their checksum");
    assert_int_equal(read_events("", READ(.after = 3)).count, 1);
    tally_check_report report;
    FAILS(TALLY_DAMAGED, tally_check(store, NULL, &report, &call));
    assert_int_equal(report.events, 2);
    assert_int_equal(report.problems, 3); /* and the index disagrees there */
}

CLAIM(altered_gap_is_damage_and_hides_no_event)
{
    append("A x");
    tally_command refused = bulk("A y", 8 * BUCKET_POSITIONS, 256);
    refused.condition = unless("x", 0);
    FAILS(TALLY_CONFLICT, APPEND(NULL, refused));
    append("B");
    assert_int_equal(count_items('G'), 1);
    assert_log("A x | B");
    service_call(store_url(), "UpdateItem",
                 "'Key':{'PK':{'S':'G0#0'},'SK':{'S':'00000000000000002049'}},"
                 "'UpdateExpression':'SET d = :d',"
                 "'ExpressionAttributeValues':{':d':{'B':'AQAAAAAAAAAAAAAAAAAAAA=='}}");
    FAILS(TALLY_DAMAGED, tally_check(store, NULL, NULL, &call));
    assert_contains(call.message, "the gap up to position 2049");
    tally_cursor *cursor = open_cursor("", READ(.backwards = true));
    const tally_event *next = NULL;
    OK(tally_cursor_next(cursor, &next, &call));
    FAILS(TALLY_DAMAGED, tally_cursor_next(cursor, &next, &call));
}

TAPPED(positions_of_failed_aborted_and_recovered_appends_are_no_damage)
{
    append("A x");
    FAILS(TALLY_CONFLICT, append_if("A", unless("x", 0)));
    append("A y");
    struct tap *dying = tap_open();
    tap_begin(dying, "A lost | A lost", NULL);
    dying->dead = true;
    assert_string_equal(read_patiently(""), "A x | A y");
    uint64_t last = append("A z");
    assert_int_equal(last, 6);
    assert_log("A x | A y | A z");

    /* As a recovery leaves it when it is interrupted: the posting blocks without their chunk. */
    delete_chunk(4);
    assert_log("A x | A y | A z");
    OK(tally_recover(store, NULL, &call));
    assert_read("", READ(.backwards = true), "A z | A y | A x");
}
