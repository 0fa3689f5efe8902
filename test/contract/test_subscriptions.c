/* Subscriptions. */
#include <errno.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "contract/suite.h"

/* The next event in words, or "" if none came. */
static const char *take(tally_subscription *subscription, uint64_t wait_ms)
{
    const tally_event *next = NULL;
    OK(tally_subscription_next(subscription, wait_ms, &next, &call));
    return words_of(next, next != NULL);
}

#define assert_takes(subscription, expected)                                                       \
    assert_string_equal(take(subscription, PATIENCE_MS), expected)

static tally_subscription *caught_up(const char *query_words,
                                     const tally_subscribe_options *options)
{
    tally_subscription *subscription = subscribe(query_words, options);
    int64_t start_ms = now_ms();
    assert_takes(subscription, "");
    assert_true(now_ms() - start_ms < PATIENCE_MS);
    return subscription;
}

CLAIM(subscription_catches_up_says_so_and_goes_live)
{
    uint64_t skipped = append("A x");
    append("B x | C y | D x");
    tally_subscription *subscription = subscribe("x", &TALLY_SUBSCRIBE_OPTIONS(.after = skipped));
    assert_int_equal(tally_subscription_position(subscription), skipped);
    assert_takes(subscription, "B x");
    assert_takes(subscription, "D x");
    assert_takes(subscription, "");

    append("E y | F x");
    assert_takes(subscription, "F x");
    assert_string_equal(take(subscription, 0), "");
}

CLAIM(subscription_waits_as_long_as_it_is_told)
{
    tally_subscription *subscription = caught_up("", NULL);
    int64_t start_ms = now_ms();
    assert_string_equal(take(subscription, 60), "");
    assert_in_range(now_ms() - start_ms, 59, PATIENCE_MS);
}

CLAIM(subscription_position_is_where_to_resume)
{
    append("A x | B x");
    uint64_t last = append("C y");
    tally_subscription *first = subscribe("x", NULL);
    assert_takes(first, "A x");
    tally_subscription *resumed =
        subscribe("x", &TALLY_SUBSCRIBE_OPTIONS(.after = tally_subscription_position(first)));
    assert_takes(resumed, "B x");
    assert_takes(resumed, "");
    assert_int_equal(tally_subscription_position(resumed), last);

    last = append("D y");
    int64_t deadline_ms = now_ms() + PATIENCE_MS;
    while (tally_subscription_position(resumed) < last && now_ms() < deadline_ms) {
        assert_string_equal(take(resumed, 10), "");
    }
    assert_int_equal(tally_subscription_position(resumed), last);
}

CLAIM(subscription_cannot_start_above_the_last_position)
{
    uint64_t last = append("A");
    tally_subscription *subscription = NULL;
    FAILS(TALLY_INVALID, tally_subscribe(store, NULL, &TALLY_SUBSCRIBE_OPTIONS(.after = last + 1),
                                         &subscription, &call));
    assert_contains(call.message, text("is %" PRIu64 ", but the log's last position is %" PRIu64,
                                       last + 1, last));
    subscription = caught_up("", &TALLY_SUBSCRIBE_OPTIONS(.after = last));
    assert_true(tally_subscription_caught_up(subscription));
    append("B");
    assert_takes(subscription, "B");
}

CLAIM(subscription_hears_of_writes_through_another_handle)
{
    tally_subscription *subscription = caught_up("x", NULL);
    store = another_handle();
    for (size_t round = 0; round < scaled(5, 2); round++) {
        append("A y | B x");
        assert_takes(subscription, "B x");
    }
}

CLAIM(subscription_skips_nothing_when_a_slow_writer_commits_last)
{
    tally_subscription *subscription = caught_up("x", NULL);
    tally_txn *slow = begin(NULL);
    OK(STAGE(slow, command("Slow x", NULL)));
    OK(tally_txn_flush(slow, &call));
    append("Quick x");
    const char *early = take(subscription, 50);
    OK(commit(slow));

    const char *first = early[0] != '\0' ? early : take(subscription, PATIENCE_MS);
    const char *second = take(subscription, PATIENCE_MS);
    assert_log(text("%s | %s", first, second));
}

CLAIM(subscription_gets_past_an_aborted_transaction)
{
    tally_subscription *subscription = caught_up("x", NULL);
    tally_txn *aborted = begin(NULL);
    OK(STAGE(aborted, command("Aborted x", NULL)));
    OK(tally_txn_flush(aborted, &call));
    assert_string_equal(take(subscription, 0), "");
    append("Kept x");
    release(aborted);
    assert_takes(subscription, "Kept x");
}

CLAIM(subscription_that_is_slow_holds_up_no_writer_and_loses_nothing)
{
    tally_subscription *subscription = caught_up("x", NULL);
    append("First x | Second x");
    assert_takes(subscription, "First x");
    tally_command backlog = bulk("A x", scaled(20000, 50), 8);
    OK(APPEND(NULL, backlog));

    assert_takes(subscription, "Second x");
    for (size_t i = 0; i < backlog.event_count; i++) {
        const tally_event *next = NULL;
        OK(tally_subscription_next(subscription, PATIENCE_MS, &next, &call));
        assert_non_null(next);
        assert_same_event(next, &backlog.events[i]);
    }
}

CLAIM(subscription_can_be_cancelled_while_it_waits_and_then_goes_on)
{
    tally_subscription *subscription = caught_up("", NULL);
    tally_call impatient = TALLY_CALL(.cancelled = cancel_after, .context = &(int){2});
    const tally_event *next = event("Stale");
    assert_status(tally_subscription_next(subscription, TALLY_WAIT_FOREVER, &next, &impatient),
                  TALLY_CANCELLED, impatient);
    assert_null(next);
    append("A");
    assert_takes(subscription, "A");
}

static void post(void *posts)
{
    ++*(atomic_int *)posts;
}

static void await_post(atomic_int *posts)
{
    for (int waited_ms = 0; *posts == 0; waited_ms++) {
        assert_true(waited_ms < PATIENCE_MS);
        usleep(1000);
    }
    --*posts;
}

CLAIM(subscription_notifies_once_until_it_is_drained_and_never_after_its_close)
{
    atomic_int *notified = ARRAY(atomic_int, 1);
    *notified = 0;
    tally_subscription *subscription =
        caught_up("x", &TALLY_SUBSCRIBE_OPTIONS(.notify = post, .context = notified));
    append("A x");
    await_post(notified);
    append("B x");
    assert_int_equal(*notified, 0);
    assert_string_equal(take(subscription, 0), "A x");
    assert_string_equal(take(subscription, 0), "B x");
    assert_string_equal(take(subscription, 0), "");

    tally_store *own = store;
    store = another_handle();
    append("C x");
    const char *next = "";
    while (next[0] == '\0') {
        await_post(notified);
        next = take(subscription, 0);
    }
    assert_string_equal(next, "C x");
    assert_string_equal(take(subscription, 0), "");

    release(subscription);
    int before = *notified;
    store = own;
    append("D x");
    assert_int_equal(*notified, before);
}

CLAIM(subscriptions_of_one_handle_each_get_their_own_events)
{
    size_t count = scaled(100, 3);
    tally_subscription **subscriptions = ARRAY(tally_subscription *, count);
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        subscriptions[i] = caught_up(text("s%zu", i), NULL);
        events[i] = *event(text("A s%zu", i));
    }
    release(subscriptions[0]);
    OK(APPEND(NULL, {events, count, NULL}));
    for (size_t i = 1; i < count; i++) {
        assert_takes(subscriptions[i], text("A s%zu", i));
    }
}

#define FOLLOWERS 4

struct broadcast {
    size_t rounds;
    size_t expected;
    uint64_t *positions[FOLLOWERS];
};

static tally_status follow(struct racer *racer, const struct broadcast *broadcast)
{
    tally_subscription *subscription = NULL;
    tally_status status = tally_subscribe(racer->store, racer->index < 2 ? query("x") : query("A"),
                                          NULL, &subscription, &racer->call);
    for (int misses = 0;
         status == TALLY_OK && misses < 2 && racer->value < (int64_t)broadcast->expected;) {
        const tally_event *next = NULL;
        status = tally_subscription_next(subscription, PATIENCE_MS, &next, &racer->call);
        if (next == NULL) {
            misses++;
        } else {
            broadcast->positions[racer->index][racer->value++] = next->position;
        }
    }
    tally_subscription_close(subscription);
    return status;
}

static tally_status follow_or_write(struct racer *racer)
{
    const struct broadcast *broadcast = racer->context;
    if (racer->index < FOLLOWERS) {
        return follow(racer, broadcast);
    }
    tally_status status = TALLY_OK;
    for (size_t round = 0; round < broadcast->rounds && status == TALLY_OK; round++) {
        status = racer_append(racer, command("A x | B y | A x", NULL));
    }
    return status;
}

CLAIM(subscriptions_beside_writers_get_every_event_once_and_in_order)
{
    size_t writers = scaled(8, 4);
    struct broadcast broadcast = {.rounds = scaled(30, 3)};
    broadcast.expected = 2 * writers * broadcast.rounds;
    for (size_t i = 0; i < FOLLOWERS; i++) {
        broadcast.positions[i] = ARRAY(uint64_t, broadcast.expected);
    }
    assert_all_ok(race(FOLLOWERS + writers, follow_or_write, &broadcast), FOLLOWERS + writers);

    struct found log = read_events("x", NULL);
    assert_int_equal(log.count, broadcast.expected);
    for (size_t i = 0; i < FOLLOWERS * log.count; i++) {
        assert_int_equal(broadcast.positions[i % FOLLOWERS][i / FOLLOWERS],
                         log.events[i / FOLLOWERS].position);
    }
}
