/* Reads that take many pages, of posting blocks and of buckets. */
#include "engines/dynamodb/read/buckets.h"

/* Last, since its variables have the names of the library's parameters. */
#include "dynamodb/tap.h"

#define APPENDS 280
#define RARE_EVERY 70

static const char *words_at(size_t i)
{
    return text("%s all %s%s", i % 3 == 0 ? "A" : "B", i % 2 == 0 ? "even" : "odd",
                i % RARE_EVERY == 0 ? " rare" : "");
}

/* The query matches the events whose index is a multiple of `step`. */
static void assert_every(const char *query_words, uint64_t step, tally_read_options options)
{
    struct found found = read_events(query_words, &options);
    size_t count = 0;
    for (uint64_t i = 0; i < APPENDS; i++) {
        uint64_t position = options.backwards ? APPENDS - i : i + 1;
        if ((position - 1) % step == 0 && position > options.after &&
            (options.before == 0 || position < options.before) &&
            (options.limit == 0 || count < options.limit)) {
            assert_in_range(count, 0, found.count - 1);
            assert_int_equal(found.events[count++].position, position);
        }
    }
    assert_int_equal(found.count, count);
}

CLAIM(reads_of_a_long_history_are_exact_and_a_rare_tag_spares_the_pages_of_a_common_one)
{
    for (size_t i = 0; i < APPENDS; i++) {
        append(words_at(i));
    }
    const struct {
        const char *words;
        uint64_t step;
    } queries[] = {{"", 1}, {"even | odd | A", 1}, {"A all even", 6}, {"all rare", RARE_EVERY}};
    for (size_t i = 0; i < 2 * COUNT_OF(queries); i++) {
        bool backwards = i % 2;
        assert_every(queries[i / 2].words, queries[i / 2].step, *READ(.backwards = backwards));
        assert_every(queries[i / 2].words, queries[i / 2].step,
                     *READ(.backwards = backwards, .after = 9, .before = 270, .limit = 30));
    }

    call.cost = (tally_cost){0};
    assert_every("all rare", RARE_EVERY, *READ(.limit = 8));
    assert_int_equal(call.cost.requests, 3); /* the head, and a page of each tag */
}

#define BUCKETS 4
#define CURSORS 24
_Static_assert((BUCKETS - 1) * CURSORS > MOST_PAGES_AHEAD, "they want more than there is");

/* How many pages the first event of a new read of the whole log fetches. */
static uint64_t start_reading(tally_cursor **cursor)
{
    const tally_event *first = NULL;
    *cursor = open_cursor("", NULL);
    call.cost = (tally_cost){0};
    OK(tally_cursor_next(*cursor, &first, &call));
    assert_int_equal(first->position, 1);
    return call.cost.requests;
}

CLAIM(the_cursors_of_a_handle_share_a_limit_on_pages_read_ahead)
{
    const size_t count = BUCKETS * BUCKET_POSITIONS - 1;
    tally_event events[BUCKETS * BUCKET_POSITIONS];
    for (size_t i = 0; i < count; i++) {
        events[i] = (tally_event){.type = "A"};
    }
    OK(APPEND(NULL, {.events = events, .event_count = count}));

    tally_cursor *cursors[CURSORS];
    uint64_t pages = 0;
    for (size_t i = 0; i < CURSORS; i++) {
        pages += start_reading(&cursors[i]);
    }
    assert_int_equal(pages, CURSORS + MOST_PAGES_AHEAD);

    /* The last could claim none. A page is given back when it is read, or its cursor closed. */
    assert_int_equal(drain(cursors[CURSORS - 1]).count, count - 1);
    assert_int_equal(drain(cursors[0]).count, count - 1);
    tally_cursor *later = NULL;
    assert_int_equal(start_reading(&later), BUCKETS);
    release(cursors[1]);
    assert_int_equal(start_reading(&later), BUCKETS);
    assert_int_equal(start_reading(&later), 1);
}
