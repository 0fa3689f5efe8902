/* Messages, waits and backoff, on a clock of the test's own; and the real host's bells. */
#include <signal.h>

#include "base/backoff.h"
#include "base/text.h"
#include "support/test.h"

static int64_t clock_us;
static struct call call;

static int64_t read_clock(const struct host *host)
{
    return clock_us;
}

static bool skip_ahead(const struct host *host, struct parker *parker, int64_t until_us)
{
    clock_us = until_us;
    return false;
}

/* Makes every pause as long as its ceiling, if that divides a second. */
static uint64_t longest_pause(const struct host *host)
{
    return SECOND_US - 1;
}

static void start_call(int64_t timeout_us)
{
    static const struct host host = {
        .now_us = read_clock, .random = longest_pause, .wait = skip_ahead};
    clock_us = 0;
    call_init(&call, &host, timeout_us);
}

static void message_gains_its_context_outwards_and_only_on_failure(void **state)
{
    start_call(0);
    assert_int_equal(call_fail_errno(&call, TALLY_IO, 2, "write %s", "a\nb"), TALLY_IO);
    assert_int_equal(call_wrap(&call, TALLY_OK, "unseen"), TALLY_OK);
    assert_int_equal(call_wrap(&call, TALLY_IO, "append"), TALLY_IO);
    assert_string_equal(call.message, "append: write a?b: No such file or directory");
}

static void message_that_is_too_long_is_cut_to_whole_characters(void **state)
{
    start_call(0);
    for (int i = 0; i < TALLY_MESSAGE_BYTES; i++) {
        call_wrap(&call, TALLY_IO, "€€");
        assert_true(text_is_utf8(slice_of_text(call.message)));
    }
    assert_in_range(strlen(call.message), TALLY_MESSAGE_BYTES - 8, TALLY_MESSAGE_BYTES - 1);
}

static void backoff_doubles_to_its_ceiling_and_ends_at_the_deadline(void **state)
{
    start_call(13 * MILLISECOND_US);
    struct backoff backoff = backoff_start(&call, MILLISECOND_US, 4 * MILLISECOND_US);
    const int64_t ends_ms[] = {1, 3, 7, 11, 13};
    for (size_t i = 0; i < COUNT_OF(ends_ms); i++) {
        assert_ok(backoff_pause(&backoff, &call), call);
        assert_int_equal(clock_us, ends_ms[i] * MILLISECOND_US);
    }
    call_fail(&call, TALLY_BUSY, "locked");
    assert_status(backoff_pause(&backoff, &call), TALLY_BUSY, call);
    assert_string_equal(call.message, "timed out after 13 ms: locked");
}

static bool after_a_second(void *context)
{
    return clock_us > SECOND_US;
}

static void endless_wait_notices_its_cancellation_within_a_poll(void **state)
{
    start_call(0);
    call.cancelled = after_a_second;
    assert_status(call_wait(&call, &(struct parker){0}, NEVER_US), TALLY_CANCELLED, call);
    assert_int_equal(clock_us, SECOND_US + CALL_POLL_US);
}

static void parker_keeps_an_early_ring_for_one_wait(void **state)
{
    const struct host *host = &host_system;
    struct parker parker = {0};
    host->unpark(host, &parker);
    host->unpark(host, &parker);
    assert_true(host->wait(host, &parker, NEVER_US));
    int64_t until_us = host->now_us(host) + MILLISECOND_US;
    assert_false(host->wait(host, &parker, until_us));
    assert_true(host->now_us(host) >= until_us);
}

#define RALLY_STROKES 200

struct rally {
    struct parker parkers[2];
    sigset_t blocked;
};

static void return_strokes(void *argument)
{
    struct rally *rally = argument;
    pthread_sigmask(SIG_BLOCK, NULL, &rally->blocked);
    for (int i = 0; i < RALLY_STROKES; i++) {
        host_system.wait(&host_system, &rally->parkers[0], NEVER_US);
        host_system.unpark(&host_system, &rally->parkers[1]);
    }
}

static void thread_misses_no_ring_and_takes_no_signal(void **state)
{
    const struct host *host = &host_system;
    struct rally rally = {0};
    struct thread *thread = host->start(host, return_strokes, &rally);
    for (int i = 0; i < RALLY_STROKES; i++) {
        host->unpark(host, &rally.parkers[0]);
        assert_true(host->wait(host, &rally.parkers[1], host->now_us(host) + 60 * SECOND_US));
    }
    host->join(host, thread);
    assert_true(sigismember(&rally.blocked, SIGINT));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(message_gains_its_context_outwards_and_only_on_failure),
        cmocka_unit_test(message_that_is_too_long_is_cut_to_whole_characters),
        cmocka_unit_test(backoff_doubles_to_its_ceiling_and_ends_at_the_deadline),
        cmocka_unit_test(endless_wait_notices_its_cancellation_within_a_poll),
        cmocka_unit_test(parker_keeps_an_early_ring_for_one_wait),
        cmocka_unit_test(thread_misses_no_ring_and_takes_no_signal),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
