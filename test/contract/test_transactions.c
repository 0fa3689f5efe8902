/* Streamed transactions. An engine may find a conflict at any step, so only commits are judged. */
#include "contract/suite.h"

static void stage_now(tally_txn *txn, tally_command one)
{
    tally_status status = STAGE(txn, one);
    if (status == TALLY_OK) {
        status = tally_txn_flush(txn, &call);
    }
    if (status != TALLY_CONFLICT) {
        OK(status);
    }
}

CLAIM(txn_commits_its_pieces_in_order)
{
    tally_txn *txn = begin(NULL);
    OK(tally_txn_extend(txn, event("A x"), 1, &call));
    OK(STAGE(txn, command("B x", unless("y", 0)), command("C y", unless("y", 0))));
    OK(tally_txn_flush(txn, &call));
    OK(tally_txn_flush(txn, &call));
    OK(tally_txn_extend(txn, event("D y | E"), 2, &call));
    OK(commit(txn));

    struct found log = read_events("", NULL);
    assert_found(log, command("A x | B x | C y | D y | E", NULL));
    assert_int_equal(receipt.first, log.events[0].position);
    assert_int_equal(receipt.last, log.events[4].position);
    assert_read("y", NULL, "C y | D y");
}

CLAIM(txn_copies_what_it_is_given)
{
    char name[] = "x";
    const char *tags[] = {name};
    tally_condition condition = {{&(tally_query_item){.tags = tags, .tag_count = 1}, 1}, 0};
    append("Taken y");
    tally_txn *txn = begin(&TALLY_APPEND_OPTIONS(.key = name, .condition = &condition));
    OK(STAGE(txn, {&(tally_event){"A", tags, 1}, 1, &condition}));
    name[0] = 'y';
    OK(commit(txn));
    OK(APPEND(KEY("x"), command("A x", NULL)));
    assert_log("Taken y | A x");
}

CLAIM(txn_is_invisible_until_its_commit_and_no_head_passes_it)
{
    append("Before x");
    tally_txn *txn = begin(NULL);
    stage_now(txn, command("A x", NULL));
    struct found early = read_events("x", READ(.no_wait = true));
    assert_string_equal(found_words(early), "Before x");
    assert_read("", READ(.no_wait = true, .backwards = true), "Before x");
    uint64_t early_head = head();

    OK(commit(txn));
    assert_true(early_head < receipt.first);
    assert_read("x", READ(.after = early.head), "A x");
}

CLAIM(txn_that_is_open_makes_an_overlapping_read_wait_or_go_without)
{
    tally_txn *txn = begin(NULL);
    stage_now(txn, command("A x", NULL));
    tally_call calls[] = {TALLY_CALL(.timeout_ms = 200),
                          TALLY_CALL(.cancelled = cancel_after, .context = &(int){3})};
    const tally_status endings[] = {TALLY_BUSY, TALLY_CANCELLED};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        tally_cursor *cursor = NULL;
        tally_status status = tally_read(store, query("x"), NULL, &cursor, &calls[i]);
        if (status == TALLY_OK) {
            assert_int_equal(drain(cursor).count, 0);
            tally_cursor_close(cursor);
        } else {
            assert_status(status, endings[i], calls[i]);
        }
    }
    OK(commit(txn));
}

CLAIM(txn_that_is_open_holds_up_nobody_unrelated)
{
    tally_txn *txn = begin(NULL);
    stage_now(txn, command("Reading meter=1", unless("meter=1", 0)));
    tally_store *own = store;
    tally_store *handles[] = {another_handle(), own};
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        store = handles[i];
        const char *course = text("Opened course=%zu", i);
        const char *meter = text("Reading meter=%zu", i + 2);
        OK(append_if(course, unless(course, 0)));
        OK(append_if(meter, unless(meter, 0)));
        assert_read(meter, NULL, meter);
        counter_next("n", 1);
    }
    stage_now(txn, command("Reading meter=1", NULL));
    OK(commit(txn));
    assert_read("meter=1", NULL, "Reading meter=1 | Reading meter=1");
    assert_int_equal(read_events("", NULL).count, 6);
}

CLAIM(txn_closed_without_a_commit_leaves_nothing_in_the_way)
{
    tally_txn *txn = NULL;
    OK(tally_txn_begin(store, NULL, &txn, &call));
    stage_now(txn, command("A x", unless("x", 0)));
    FAILS(TALLY_INVALID, append_event(&(tally_event){0}));
    const char *message = text("%s", call.message);
    tally_txn_close(txn, &call);
    assert_string_equal(call.message, message);

    assert_log("");
    txn = begin(NULL);
    stage_now(txn, command("A x", unless("x", 0)));
    OK(commit(txn));
    assert_log("A x");
}

CLAIM(txn_with_a_failed_condition_is_dead_and_its_commit_tells_why)
{
    uint64_t taken = append("A z");
    tally_txn *txn = begin(NULL);
    stage_now(txn, command("B x", unless("x", 0)));
    OK(tally_txn_extend(txn, event("B x"), 1, &call));
    stage_now(txn, command("B y", NULL));
    stage_now(txn, command("B z", unless("z", 0)));
    stage_now(txn, command("C", NULL));
    for (int attempt = 0; attempt < 2; attempt++) {
        receipt = (tally_receipt){0};
        FAILS(TALLY_CONFLICT, commit(txn));
        assert_int_equal(receipt.conflict_command, 2);
        assert_int_equal(receipt.conflict_position, taken);
    }
    FAILS(TALLY_CONFLICT, STAGE(txn, command("C", NULL)));
    release(txn);
    assert_log("A z");
}

CLAIM(txn_is_dead_after_bad_input)
{
    tally_txn *txn = begin(NULL);
    stage_now(txn, command("A", NULL));
    FAILS(TALLY_INVALID, STAGE(txn, {&(tally_event){.type = ""}, 1, NULL}));
    assert_contains(call.message, "command 2");
    FAILS(TALLY_INVALID, STAGE(txn, command("B", NULL)));
    FAILS(TALLY_INVALID, tally_txn_extend(txn, event("B"), 1, &call));
    FAILS(TALLY_INVALID, tally_txn_flush(txn, &call));
    FAILS(TALLY_INVALID, commit(txn));
    assert_contains(call.message, "command 2");
    release(txn);
    assert_log("");
}

CLAIM(txn_needs_an_event_and_takes_none_after_its_commit)
{
    FAILS(TALLY_INVALID, commit(begin(NULL)));
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, command("A", NULL)));
    OK(commit(txn));
    FAILS(TALLY_INVALID, STAGE(txn, command("B", NULL)));
    release(txn);
    assert_log("A");
}

CLAIM(txn_conditions_see_its_earlier_pieces_unless_asked_not_to)
{
    const char *shapes[] = {"x", "A", ""};
    for (size_t i = 0; i < scaled(COUNT_OF(shapes), 2); i++) {
        for (int ignore = 0; ignore < 2; ignore++) {
            const tally_condition *nothing_new = unless(shapes[i], head());
            tally_txn *txn = begin(&TALLY_APPEND_OPTIONS(.ignore_own_events = ignore));
            stage_now(txn, command("A x", nothing_new));
            stage_now(txn, command("B", nothing_new));
            FAILS(ignore ? TALLY_OK : TALLY_CONFLICT, commit(txn));
            assert_int_equal(receipt.conflict_command, !ignore);
            release(txn);
        }
    }
}

/* The rival may land before the guarded command, which must then fail, or after it. */
CLAIM(txn_never_commits_over_a_match_that_arrived_while_it_was_open)
{
    tally_txn *txn = begin(NULL);
    stage_now(txn, command("A x", unless("Rival", 0)));
    uint64_t rival = append("Rival");
    tally_status status = commit(txn);
    if (status == TALLY_OK) {
        assert_true(receipt.last < rival);
    } else {
        FAILS(TALLY_CONFLICT, status);
    }
    release(txn);

    txn = begin(NULL);
    stage_now(txn, command("B y", NULL));
    rival = append("Rival");
    stage_now(txn, command("B z", unless("Rival", rival - 1)));
    FAILS(TALLY_CONFLICT, commit(txn));
    assert_int_equal(receipt.conflict_position, rival);
}

CLAIM(txns_can_be_open_side_by_side)
{
    tally_txn *one = begin(NULL);
    tally_txn *other = begin(NULL);
    stage_now(one, command("A x", unless("x", 0)));
    stage_now(other, command("B y", unless("y", 0)));
    stage_now(one, command("C x", NULL));
    OK(commit(other));
    assert_read("y", NULL, "B y");
    OK(commit(one));
    assert_read("x", NULL, "A x | C x");
}

CLAIM(txn_of_many_pieces_is_one_command_that_never_meets_itself)
{
    tally_command all = bulk("A x", scaled(30000, 300), 40);
    size_t piece = all.event_count / 3;
    tally_txn *txn = begin(&TALLY_APPEND_OPTIONS(.condition = unless("A", 0)));
    stage_now(txn, (tally_command){all.events, piece, unless("x", 0)});
    OK(tally_txn_extend(txn, all.events + piece, piece, &call));
    OK(tally_txn_flush(txn, &call));
    OK(tally_txn_extend(txn, all.events + 2 * piece, piece, &call));
    OK(commit(txn));
    assert_found(read_events("x", NULL), all);
}
