/* Calls that are cancelled, or run out of time, while the service does not answer.
 *
 * A tap's clock jumps ten times as far as each pause, so a grace takes up to a second of it, and
 * the default timeout some 70. */
#include "dynamodb/tap.h"

static struct tap *tap;
static bool silent;

static void fall_silent(void)
{
    silent = true;
    tap_rule(tap, (struct rule){.action = HOLD, .times = SIZE_MAX});
}

static bool is_silent(void *context)
{
    return silent;
}

/* The request is applied, and neither it nor any later one is answered. */
static void go_silent_after(const char *operation, const char *containing, bool cancels)
{
    silent = false;
    tap = tap_open();
    tap_rule(tap, (struct rule){operation, containing, LOSE_REPLY, .after = fall_silent});
    call = cancels ? TALLY_CALL(.cancelled = is_silent) : TALLY_CALL();
}

static void assert_prompt(void)
{
    assert_in_range(tap->now_us, 0, (call.cancelled != NULL ? 5 : 75) * SECOND_US);
    call = TALLY_CALL();
}

TAPPED(small_append_whose_commit_gets_no_answer_returns_promptly)
{
    for (int cancels = 0; cancels <= 1; cancels++) {
        go_silent_after("TransactWriteItems", NULL, cancels);
        FAILS(TALLY_OUTCOME_UNKNOWN, tap_append(tap, "A x", NULL));
        assert_prompt();
    }
    assert_string_equal(read_patiently("x"), "A x | A x");
}

TAPPED(transaction_whose_commit_gets_no_answer_returns_promptly)
{
    for (int cancels = 0; cancels <= 1; cancels++) {
        go_silent_after("UpdateItem", "COMMITTED", cancels);
        FAILS(TALLY_OUTCOME_UNKNOWN, commit(tap_begin(tap, "A x", NULL)));
        assert_prompt();
    }
    assert_log("A x | A x");
}

TAPPED(transaction_that_fails_does_not_wait_for_its_clean_up)
{
    for (int cancels = 0; cancels <= 1; cancels++) {
        go_silent_after("UpdateItem", ":count", cancels);
        FAILS(cancels ? TALLY_CANCELLED : TALLY_BUSY,
              tap_stage(tap_begin(tap, NULL, NULL), text("A x%d", cancels), NULL));
        assert_prompt();
    }
    assert_string_equal(read_patiently(""), "");
}

TAPPED(stored_append_whose_close_gets_no_answer_succeeds_promptly)
{
    go_silent_after("UpdateItem", "REMOVE", true);
    OK(tap_append(tap, "A x", NULL));
    assert_prompt();
}

TAPPED(increment_that_gets_no_answer_returns_promptly)
{
    for (int cancels = 0; cancels <= 1; cancels++) {
        go_silent_after("UpdateItem", NULL, cancels);
        FAILS(TALLY_OUTCOME_UNKNOWN, tally_counter_next(tap->store, "n", 1, &(int64_t){0}, &call));
        assert_prompt();
    }
    assert_int_equal(counter("n"), 2);
}
