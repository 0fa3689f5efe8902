/* Idempotency keys. */
#include "contract/suite.h"

static void assert_repeats(tally_receipt actual, tally_receipt first)
{
    assert_true(actual.repeated);
    assert_int_equal(actual.first, first.first);
    assert_int_equal(actual.last, first.last);
}

CLAIM(key_repeated_gets_the_first_receipt_also_after_reopening)
{
    append("Before");
    OK(APPEND(KEY("k"), command("A x | B", NULL), command("C", NULL)));
    tally_receipt first = receipt;
    assert_false(first.repeated);
    append("After");
    for (int round = 0; round < 2; round++) {
        OK(APPEND(KEY("k"), command("A x | B", NULL), command("C", NULL)));
        assert_repeats(receipt, first);
        reopen();
    }
    assert_log("Before | A x | B | C | After");
}

CLAIM(key_repeated_succeeds_whatever_its_conditions_now_say)
{
    append("Other y");
    OK(APPEND(KEY("k"), command("A x", unless("x", 0))));
    tally_receipt first = receipt;
    OK(APPEND(KEY("k"), command("A x", unless("x", 0))));
    assert_repeats(receipt, first);
    OK(APPEND(&TALLY_APPEND_OPTIONS(.key = "k", .condition = unless("y", 0)),
              command("A x", NULL)));
    assert_repeats(receipt, first);
}

CLAIM(key_with_other_events_is_bad_input)
{
    OK(APPEND(KEY("k"), command("A x | B", NULL)));
    const char *others[] = {"A x", "A x | B | C", "A y | B", "B | A x", "A | B x"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        FAILS(TALLY_INVALID, APPEND(KEY("k"), command(others[i], NULL)));
        assert_contains(call.message, "key");
    }
    assert_log("A x | B");
}

CLAIM(key_compares_payloads_but_not_their_spacing)
{
    tally_event *events = event("A | A | A | A | A");
    set_data(&events[0], "[1,2]");
    set_data(&events[1], "[1, 2]");
    set_data(&events[2], "[1,3]");
    set_metadata(&events[3], "[1,2]");
    set_data(&events[4], "[1,2]");
    events[4].data_encoding = TALLY_BYTES;
    for (size_t i = 0; i < 5; i++) {
        FAILS(i < 2 ? TALLY_OK : TALLY_INVALID, APPEND(KEY("k"), {&events[i], 1, NULL}));
    }
    assert_log("A");
}

CLAIM(key_is_not_used_up_by_a_refused_append)
{
    uint64_t taken = append("A x");
    FAILS(TALLY_CONFLICT, APPEND(KEY("k"), command("B", NULL), command("C", unless("x", 0))));
    assert_int_equal(receipt.conflict_command, 1);
    assert_int_equal(receipt.conflict_position, taken);
    OK(APPEND(KEY("k"), command("D", NULL)));
    assert_false(receipt.repeated);
    assert_log("A x | D");
}

CLAIM(key_is_no_tag_and_no_other_key)
{
    append("A k");
    OK(APPEND(KEY("k"), command("B", NULL)));
    OK(APPEND(KEY("K"), command("B", NULL)));
    assert_false(receipt.repeated);
    assert_read("k", NULL, "A k");
    assert_log("A k | B | B");
}

static tally_status stream_with_key(tally_command all, size_t piece)
{
    tally_txn *txn = begin(KEY("k"));
    for (size_t at = 0; at < all.event_count; at += piece) {
        OK(STAGE(txn, {all.events + at, LESSER(piece, all.event_count - at), NULL}));
        OK(tally_txn_flush(txn, &call));
    }
    tally_status status = commit(txn);
    release(txn);
    return status;
}

CLAIM(key_holds_for_a_stream_however_it_is_cut)
{
    size_t count = scaled(20000, 24);
    tally_command all = bulk("A x", count, scaled(8, 100000));
    OK(stream_with_key(all, count / 3));
    tally_receipt first = receipt;
    reopen();
    OK(stream_with_key(all, 7));
    assert_repeats(receipt, first);
    OK(APPEND(KEY("k"), all));
    assert_repeats(receipt, first);

    FAILS(TALLY_INVALID, APPEND(KEY("k"), {all.events, 1, NULL}));
    tally_event *altered = memcpy(ARRAY(tally_event, count), all.events, count * sizeof *altered);
    altered[count / 2].type = "B";
    FAILS(TALLY_INVALID, stream_with_key((tally_command){altered, count, NULL}, count));
    assert_found(read_events("", NULL), all);
}

CLAIM(key_is_not_used_up_by_an_aborted_stream)
{
    tally_txn *aborted = begin(KEY("k"));
    OK(STAGE(aborted, bulk("A x", scaled(20000, 24), scaled(8, 100000))));
    release(aborted);
    OK(stream_with_key(command("B | C", NULL), 1));
    assert_false(receipt.repeated);
    assert_log("B | C");
}

static tally_status send_same_events(struct racer *racer)
{
    tally_command same = command("A x | B", racer->index % 4 < 2 ? unless("x", 0) : NULL);
    return tally_append(racer->store, &same, 1, KEY("k"), &racer->receipt, &racer->call);
}

CLAIM(key_sent_by_many_at_once_is_stored_once_and_all_get_its_receipt)
{
    struct racer *racers = race(10, send_same_events, NULL);
    assert_all_ok(racers, 10);
    struct found log = read_events("", NULL);
    assert_found(log, command("A x | B", NULL));
    size_t originals = 0;
    for (size_t i = 0; i < 10; i++) {
        originals += !racers[i].receipt.repeated;
        assert_int_equal(racers[i].receipt.first, log.events[0].position);
        assert_int_equal(racers[i].receipt.last, log.events[1].position);
    }
    assert_int_equal(originals, 1);
}

static tally_status send_own_events(struct racer *racer)
{
    tally_command own = command(text("A%zu x%zu", racer->index, racer->index), NULL);
    return tally_append(racer->store, &own, 1, KEY("k"), NULL, &racer->call);
}

CLAIM(key_wanted_by_many_for_different_events_goes_to_one)
{
    assert_int_equal(winners(race(6, send_own_events, NULL), 6, TALLY_INVALID), 1);
    assert_int_equal(read_events("", NULL).count, 1);
}
