/* Conditions, one writer at a time. */
#include "contract/suite.h"

#define IGNORING_OWN (&TALLY_APPEND_OPTIONS(.ignore_own_events = true))

CLAIM(condition_that_is_stale_stores_nothing_and_names_the_match)
{
    append("A x");
    uint64_t seen = read_events("x", NULL).head;
    uint64_t missed = append("B x");
    append("C y");
    FAILS(TALLY_CONFLICT, append_if("D x | E", unless("x", seen)));
    assert_int_equal(receipt.conflict_command, 0);
    assert_int_equal(receipt.conflict_position, missed);
    assert_log("A x | B x | C y");
    OK(append_if("D x", unless("x", read_events("x", NULL).head)));
}

CLAIM(condition_can_be_any_query)
{
    uint64_t position = append("A x y");
    const char *matching[] = {"", "A", "B A", "x", "x y", "A y", "B | z | y", "z | "};
    for (size_t i = 0; i < COUNT_OF(matching); i++) {
        FAILS(TALLY_CONFLICT, append_if("New", unless(matching[i], 0)));
        assert_int_equal(receipt.conflict_position, position);
    }
    const char *missing[] = {"B", "z", "x z", "B x", "A z | B y"};
    for (size_t i = 0; i < COUNT_OF(missing); i++) {
        OK(append_if("New", unless(missing[i], 0)));
    }
}

CLAIM(condition_looks_only_above_after)
{
    append("A x | A y | A z");
    const tally_event *log = read_events("", NULL).events;
    FAILS(TALLY_CONFLICT, append_if("B", unless("y", log[0].position)));
    OK(append_if("B", unless("y", log[1].position)));
    OK(append_if("B", unless("", receipt.last)));
}

static tally_status append_with_a_wrong_or_no_after(struct racer *racer)
{
    return racer_append(racer, command("B x", racer->index % 2 ? unless("x", 500) : NULL));
}

CLAIM(condition_above_the_last_position_is_bad_input_for_its_append_alone)
{
    uint64_t last = append("A x");
    FAILS(TALLY_INVALID, append_if("B x", unless("x", last + 1)));
    assert_contains(call.message, text("is %" PRIu64 ", but the log's last position is %" PRIu64,
                                       last + 1, last));
    FAILS(TALLY_INVALID, append_if("B x", unless("x", TALLY_MAX_POSITION)));
    FAILS(TALLY_INVALID, append_if("B x", unless("x", UINT64_MAX)));

    tally_txn *txn = begin(NULL);
    STAGE(txn, command("B x", unless("x", 500)));
    tally_txn_flush(txn, &call);
    FAILS(TALLY_INVALID, commit(txn));
    assert_log("A x");

    struct racer *racers = race(12, append_with_a_wrong_or_no_after, NULL);
    for (size_t i = 0; i < 12; i++) {
        assert_status(racers[i].status, i % 2 ? TALLY_INVALID : TALLY_OK, racers[i].call);
    }
    assert_int_equal(read_events("B", NULL).count, 6);
}

CLAIM(condition_never_sees_its_own_command)
{
    OK(append_if("A x | A x", unless("", 0)));
    OK(append_if("B y | B y", unless("y | B", 0)));
    tally_command large = bulk("C z", scaled(20000, 30), scaled(8, 80000));
    large.condition = unless("z | C", 0);
    OK(APPEND(NULL, large));
}

CLAIM(condition_of_a_later_command_fails_the_whole_append)
{
    uint64_t taken = append("A z");
    FAILS(TALLY_CONFLICT, APPEND(NULL, command("B x | B x", unless("x", 0)), command("B y", NULL),
                                 command("B z", unless("z", 0)), command("C", NULL)));
    assert_int_equal(receipt.conflict_command, 2);
    assert_int_equal(receipt.conflict_position, taken);
    assert_log("A z");
    OK(append_if("B x", unless("x | y | B | C", 0)));
}

CLAIM(condition_sees_earlier_commands_but_not_later_ones)
{
    uint64_t last = append("Start");
    FAILS(TALLY_CONFLICT, APPEND(NULL, command("A | A x", NULL), command("B", unless("x", 0))));
    assert_int_equal(receipt.conflict_command, 1);
    assert_in_range(receipt.conflict_position, last + 2,
                    subject->gapless ? last + 2 : TALLY_MAX_POSITION);
    OK(APPEND(NULL, command("B", unless("x", 0)), command("A x", unless("y", 0))));
    FAILS(TALLY_INVALID,
          APPEND(NULL, command("C y", NULL), command("D", unless("y", TALLY_MAX_POSITION))));
    assert_log("Start | B | A x");
}

CLAIM(condition_can_ignore_earlier_commands_but_never_other_appends)
{
    tally_command claim = command("A x", unless("x", 0));
    OK(APPEND(IGNORING_OWN, claim, claim, command("B", unless("", 0))));
    FAILS(TALLY_CONFLICT, APPEND(IGNORING_OWN, command("C", NULL), claim));
    assert_int_equal(receipt.conflict_command, 1);
    assert_log("A x | A x | B");
}

CLAIM(condition_in_the_options_joins_the_first_command)
{
    const tally_append_options *no_x = &TALLY_APPEND_OPTIONS(.condition = unless("x", 0));
    uint64_t y = append("A y");
    FAILS(TALLY_CONFLICT, APPEND(no_x, command("B", unless("y", 0))));
    assert_int_equal(receipt.conflict_position, y);
    OK(APPEND(no_x, command("B x", unless("z", 0)), command("C", NULL)));
    uint64_t x = receipt.first;
    FAILS(TALLY_CONFLICT, APPEND(no_x, command("D", unless("z", 0)), command("E", NULL)));
    assert_int_equal(receipt.conflict_command, 0);
    assert_int_equal(receipt.conflict_position, x);
}

CLAIM(conditions_of_many_commands_are_each_checked)
{
    size_t count = scaled(subject->any_size ? 10000 : 2500, 20);
    tally_command *claims = ARRAY(tally_command, count + 1);
    for (size_t i = 0; i < count; i++) {
        claims[i] = command(text("A e%zu", i), unless(text("e%zu", i), 0));
    }
    claims[count] = claims[1];
    FAILS(TALLY_CONFLICT, tally_append(store, claims, count + 1, NULL, &receipt, &call));
    assert_int_equal(receipt.conflict_command, count);

    OK(APPEND(NULL, claims[count - 1]));
    FAILS(TALLY_CONFLICT, tally_append(store, claims, count, NULL, &receipt, &call));
    assert_int_equal(receipt.conflict_command, count - 1);

    OK(tally_append(store, claims, count - 1, NULL, &receipt, &call));
    assert_int_equal(read_events("A", NULL).count, count);
}

CLAIM(refused_appends_leave_no_gap_where_the_engine_makes_none)
{
    if (!subject->gapless) {
        skip();
    }
    append("A x");
    FAILS(TALLY_CONFLICT, APPEND(NULL, command("B", NULL), command("B", unless("x", 0))));
    tally_txn *aborted = begin(NULL);
    OK(STAGE(aborted, command("B", NULL)));
    OK(tally_txn_flush(aborted, &call));
    release(aborted);
    assert_int_equal(head(), 1);
    OK(APPEND(KEY("k"), command("C", NULL)));
    OK(APPEND(KEY("k"), command("C", NULL)));
    assert_int_equal(append("D"), 3);
}

CLAIM(append_that_is_cancelled_reports_what_became_of_it)
{
    size_t stored = 0;
    for (int asks = 0; asks < 4; asks++) {
        tally_call impatient = TALLY_CALL(.cancelled = cancel_after, .context = &(int){asks});
        tally_status status =
            tally_append(store, COMMANDS(command("A x", NULL)), NULL, NULL, &impatient);
        size_t count = read_events("x", NULL).count;

        /* A remote engine waits only briefly for an answer once it is cancelled. */
        if (status == TALLY_OUTCOME_UNKNOWN && subject->slow) {
            assert_in_range(count, stored, stored + 1);
        } else {
            assert_status(status, count == stored ? TALLY_CANCELLED : TALLY_OK, impatient);
            assert_int_equal(count, stored + (status == TALLY_OK));
        }
        stored = count;
    }
}
