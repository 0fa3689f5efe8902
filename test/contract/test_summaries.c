/* Stats, counts and reads by time, against a plain list of the events. */
#include "base/timestamp.h"
#include "contract/backups.h"
#include "internal/internal.h"

#define DAY_US (86400 * INT64_C(1000000))
#define START_US (20000 * DAY_US) /* 2024-10-04 */

struct fact {
    uint64_t position;
    int64_t time_us;
    char type;
    bool tagged;
};

static struct fact facts[70000];
static size_t fact_count;

static uint64_t random_below(uint64_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 24) % bound;
}

static const char *time_text(int64_t time_us)
{
    char written[TIMESTAMP_BYTES];
    timestamp_format(time_us, written);
    return text("%s", written);
}

/* Times mostly rise by an hour. Some are a little off, a few far, and positions have gaps. */
static void import_history(size_t count)
{
    struct buffer lines = {0};
    uint64_t position = 0;
    for (fact_count = 0; fact_count < count; fact_count++) {
        struct fact *fact = &facts[fact_count];
        size_t hour = random_below(300) == 0 ? random_below(count) : fact_count + random_below(9);
        position += random_below(50) == 0 ? 7 : 1;
        *fact = (struct fact){position, START_US + (int64_t)hour * DAY_US / 24,
                              "AABC"[random_below(4)], random_below(3) == 0};
        char time[TIMESTAMP_BYTES];
        timestamp_format(fact->time_us, time);
        buffer_printf(&lines,
                      "{\"position\":%" PRIu64 ",\"time\":\"%s\",\"type\":\"%c\",\"tags\":[%s]}\n",
                      position, time, fact->type, fact->tagged ? "\"x\"" : "");
    }
    OK(import_events(store, buffer_text(&lines)));
    buffer_free(&lines);
}

static uint64_t count_of(const char *query_words, const tally_read_options *options)
{
    uint64_t count = 0;
    OK(tally_count(store, query(query_words), options, &count, &call));
    return count;
}

static tally_summary *stats(const tally_stats_options *options)
{
    static tally_summary *last;
    tally_summary_free(last);
    OK(tally_stats(store, options, &last, &call));
    return last;
}

static void check_a_random_search(void)
{
    static const char *const queries[] = {"", "", "A", "x"};
    const char *words = queries[random_below(COUNT_OF(queries))];
    uint64_t top = facts[fact_count - 1].position;
    int64_t since_us = random_below(4) == 0 ? 0 : facts[random_below(fact_count)].time_us;
    int64_t until_us = random_below(3) == 0 ? INT64_MAX : facts[random_below(fact_count)].time_us;
    tally_read_options options =
        TALLY_READ_OPTIONS(.since = since_us == 0 ? NULL : time_text(since_us),
                           .until = until_us == INT64_MAX ? NULL : time_text(until_us));
    options.after = random_below(3) == 0 ? random_below(top) : 0;
    options.before = random_below(3) == 0 ? 1 + random_below(top) : 0;
    options.limit = random_below(3) == 0 ? random_below(200) : 0;
    options.backwards = random_below(2) == 0;

    tally_cursor *cursor = open_cursor(words, &options);
    const tally_event *event = NULL;
    uint64_t expected = 0;
    uint64_t expected_head = LESSER(top, options.before - 1);
    for (size_t i = 0; i < fact_count && (options.limit == 0 || expected < options.limit); i++) {
        const struct fact *fact = &facts[options.backwards ? fact_count - 1 - i : i];
        if (fact->time_us >= since_us && fact->time_us < until_us &&
            fact->position > options.after && fact->position <= options.before - 1 &&
            (words[0] == '\0' || (words[0] == 'x' ? fact->tagged : fact->type == 'A'))) {
            OK(tally_cursor_next(cursor, &event, &call));
            assert_non_null(event);
            assert_int_equal(event->position, fact->position);
            if (++expected == options.limit && !options.backwards) {
                expected_head = fact->position;
            }
        }
    }
    OK(tally_cursor_next(cursor, &event, &call));
    assert_null(event);
    assert_int_equal(tally_cursor_head(cursor), expected_head);
    release(cursor);
    assert_int_equal(count_of(words, &options), expected);
}

static void assert_stats_of_the_facts(const tally_summary *summary)
{
    uint64_t by_type[3] = {0};
    uint64_t by_period[TALLY_MAX_PERIODS] = {0};
    int64_t latest_us = 0;
    for (size_t i = 0; i < fact_count; i++) {
        by_type[facts[i].type - 'A']++;
        latest_us = GREATER(latest_us, facts[i].time_us);
        size_t at = 0;
        while (facts[i].time_us >= summary->periods[at].start_us + summary->period_us) {
            assert_true(++at < summary->period_count);
        }
        assert_true(facts[i].time_us >= summary->periods[at].start_us);
        by_period[at]++;
    }
    assert_int_equal(summary->events, fact_count);
    assert_int_equal(summary->head, facts[fact_count - 1].position);
    assert_int_equal(summary->latest_us, latest_us);
    assert_int_equal(summary->type_count, 3);
    for (size_t i = 0; i < summary->type_count; i++) {
        assert_string_equal(summary->types[i].type, text("%c", (int)('A' + i)));
        assert_int_equal(summary->types[i].events, by_type[i]);
    }
    for (size_t i = 0; i < summary->period_count; i++) {
        assert_int_equal(summary->periods[i].events, by_period[i]);
    }
}

CLAIM(searches_by_time_and_counts_are_exact_however_far_the_summary_has_come)
{
    import_history(scaled(3000, 400));
    for (size_t round = 0; round < 3; round++) {
        for (size_t i = 0; i < scaled(25, 3); i++) {
            check_a_random_search();
        }
        reopen();
        stats(&TALLY_STATS_OPTIONS(.limit = fact_count / 2 - 3));
    }
    assert_stats_of_the_facts(stats(NULL));
}

CLAIM(the_summary_of_a_long_log_stays_exact_when_its_spans_are_joined)
{
    if (!internal_is_local(store)) {
        skip();
    }
    import_history(COUNT_OF(facts));
    assert_stats_of_the_facts(stats(NULL));
    assert_int_equal(stats(NULL)->period_us, 28 * DAY_US);
    for (size_t i = 0; i < 6; i++) {
        check_a_random_search();
    }
}

CLAIM(stats_go_on_from_where_another_handle_stopped)
{
    import_history(300);
    assert_int_equal(stats(&TALLY_STATS_OPTIONS(.limit = 100))->head, facts[99].position);
    store = another_handle();
    assert_int_equal(stats(&TALLY_STATS_OPTIONS(.limit = 100))->events, 200);
    assert_stats_of_the_facts(stats(NULL));

    uint64_t last = append("New");
    const tally_summary *summary = stats(&TALLY_STATS_OPTIONS(.limit = 2));
    assert_int_equal(summary->events, 301);
    assert_int_equal(summary->head, last);
    assert_int_equal(count_of("New", NULL), 1);
}

CLAIM(stats_of_an_empty_store_are_zeroes_and_leave_it_empty)
{
    const tally_summary *summary = stats(NULL);
    assert_int_equal(summary->events + summary->head + summary->bytes, 0);
    assert_int_equal(summary->type_count + summary->period_count, 0);
    assert_int_equal(count_of("", READ(.since = "2020-01-01")), 0);
    import_history(20);
    assert_int_equal(stats(NULL)->events, 20);
}

CLAIM(stats_follow_an_erasure)
{
    OK(append_event(&(tally_event){.type = "Note", .data = text("1%0999d", 0), .data_size = 1000}));
    assert_true(stats(NULL)->bytes > 1000);
    OK(tally_erase(store, &TALLY_ERASURE(.query = *query("Note"), .yes = true), NULL, &call));
    const tally_summary *summary = stats(NULL);
    assert_int_equal(summary->events, 2);
    assert_string_equal(summary->types[1].type, TALLY_ERASED_TYPE);
    assert_true(summary->bytes < 1000);
}

CLAIM(since_includes_its_instant_and_until_does_not)
{
    OK(import_events(store,
                     "{\"position\":1,\"time\":\"2026-03-01T00:00:00Z\",\"type\":\"A\"}\n"
                     "{\"position\":2,\"time\":\"2026-02-28T23:59:59.999999Z\",\"type\":\"B\"}\n"));
    assert_read("", READ(.since = "2026-03-01"), "A");
    assert_read("", READ(.until = "2026-03-01"), "B");
    assert_read("", READ(.until = "2026-03-01t00:00:00z"), "B");
    assert_read("", READ(.since = "2026-03-01T02:00:00+02:00"), "A");
    assert_read("", READ(.since = "2026-02-28T23:59:59.9999991Z"), "A");
    assert_read("", READ(.until = "2026-03-01T00:00:00.000000001Z"), "A | B");
    assert_read("", READ(.since = "0001-01-01", .until = "9999-12-31"), "A | B");
    assert_read("", READ(.since = "2026-03-01", .until = "2026-03-01"), "");

    const char *const bad[] = {"", "Tuesday", "2026-02-30", "31/01/2026", "2026-03-01T00:00:00",
                               "1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        FAILS(TALLY_INVALID,
              tally_count(store, NULL, READ(.until = bad[i]), &(uint64_t){0}, &call));
        assert_contains(call.message, "until: ");
    }
}
