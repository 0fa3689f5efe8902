/* Queries, bounds, limits and the head. */
#include "contract/suite.h"

static const tally_event *append_sample(void)
{
    append("A x | B x y");
    append("A y z | C");
    append("B z");
    return read_events("", NULL).events;
}

CLAIM(read_matches_any_type_and_all_tags_of_any_item)
{
    append_sample();
    assert_read("A", NULL, "A x | A y z");
    assert_read("C A Unused", NULL, "A x | A y z | C");
    assert_read("x", NULL, "A x | B x y");
    assert_read("y x", NULL, "B x y");
    assert_read("x z", NULL, "");
    assert_read("A B y", NULL, "B x y | A y z");
    assert_read("C x", NULL, "");
    assert_read("B z | A x", NULL, "A x | B z");
    assert_read("Unused | unused | x unused", NULL, "");
}

CLAIM(read_gives_an_event_once_however_many_items_match_it)
{
    append_sample();
    assert_read("x | y | A A | x | B y", NULL, "A x | B x y | A y z");
    assert_read("x | y | A", READ(.backwards = true, .limit = 2), "A y z | B x y");
}

CLAIM(read_with_nothing_to_restrict_it_matches_everything)
{
    append("A x | B");
    assert_int_equal(read_from(store, NULL, NULL).count, 2);
    assert_int_equal(read_from(store, &(tally_query){NULL, 0}, NULL).count, 2);
    assert_int_equal(read_from(store, &(tally_query){&(tally_query_item){0}, 1}, NULL).count, 2);
    assert_read("unused | ", NULL, "A x | B");
}

CLAIM(read_bounds_are_exclusive_in_both_directions)
{
    const tally_event *log = append_sample();
    uint64_t after = log[0].position;
    uint64_t before = log[3].position;
    assert_read("", READ(.after = after, .before = before), "B x y | A y z");
    assert_read("", READ(.after = after, .before = before, .backwards = true), "A y z | B x y");
    assert_read("x | C", READ(.after = after, .before = before), "B x y");
    assert_read("x | C", READ(.after = after, .before = before, .backwards = true), "B x y");
    assert_read("", READ(.after = after, .before = log[1].position), "");
    assert_read("", READ(.after = before, .before = after), "");
    assert_read("", READ(.before = 1), "");
    assert_read("B", READ(.before = TALLY_MAX_POSITION, .backwards = true), "B z | B x y");
}

CLAIM(read_limit_counts_matches_from_where_the_read_starts)
{
    const tally_event *log = append_sample();
    assert_read("z", READ(.limit = 1), "A y z");
    assert_read("A", READ(.limit = 1, .backwards = true), "A y z");
    assert_read("", READ(.limit = 2, .after = log[0].position), "B x y | A y z");
    assert_read("", READ(.limit = 1, .before = log[3].position, .backwards = true), "A y z");
    assert_read("A", READ(.limit = UINT64_MAX), "A x | A y z");
}

CLAIM(read_head_covers_events_that_do_not_match)
{
    uint64_t last = append_sample()[4].position;
    assert_int_equal(head(), last);
    assert_int_equal(read_events("x", NULL).head, last);
    assert_int_equal(read_events("unused", NULL).head, last);
    assert_int_equal(read_events("x", READ(.limit = 3)).head, last);
    assert_int_equal(read_events("x", READ(.limit = 1, .backwards = true)).head, last);
    assert_int_equal(read_events("x", READ(.no_wait = true)).head, last);
}

CLAIM(read_of_no_events_has_a_head_that_skips_none)
{
    uint64_t first = append("A x");
    uint64_t last = append("B x");
    struct found forwards = read_events("x", READ(.head_only = true, .after = first));
    assert_int_equal(forwards.count, 0);
    assert_int_equal(forwards.head, first);

    struct found backwards = read_events("x", READ(.head_only = true, .backwards = true));
    assert_int_equal(backwards.count, 0);
    assert_int_equal(backwards.head, last);
}

CLAIM(read_head_stops_at_a_forward_limit_and_below_before)
{
    const tally_event *log = append_sample();
    assert_int_equal(read_events("y", READ(.limit = 1)).head, log[1].position);
    assert_int_equal(read_events("y", READ(.limit = 2)).head, log[2].position);
    assert_in_range(read_events("x", READ(.before = log[4].position)).head, log[3].position,
                    log[4].position - 1);
    assert_int_equal(read_events("", READ(.before = 1)).head, 0);
}

CLAIM(read_head_never_runs_ahead_of_the_log)
{
    uint64_t last = append("A");
    assert_int_equal(read_events("", READ(.after = last + 100)).head, last);
    assert_int_equal(read_events("", READ(.before = last + 100)).head, last);
    assert_int_equal(read_events("A", READ(.after = TALLY_MAX_POSITION)).count, 0);
}

CLAIM(read_in_pages_by_its_head_misses_nothing)
{
    size_t count = scaled(3000, 120);
    tally_command wanted = bulk("A x", count, 200);
    for (size_t part = 0; part < 3; part++) {
        OK(APPEND(NULL, {wanted.events + part * count / 3, count / 3, NULL}, command("B", NULL)));
    }
    uint64_t after = 0;
    for (size_t done = 0, size = count / 5 + 1; done < count; done += size) {
        struct found page = read_events("x", READ(.after = after, .limit = size));
        assert_found(page, (tally_command){wanted.events + done, LESSER(size, count - done), NULL});
        after = page.head;
    }
    assert_read("x", READ(.after = after), "");
}

CLAIM(cursor_shows_the_log_as_of_its_start_and_holds_up_no_writer)
{
    tally_command old = bulk("A x", scaled(3000, 30), 500);
    OK(APPEND(NULL, old));
    tally_cursor *untouched = open_cursor("x", NULL);
    tally_cursor *backwards = open_cursor("x", READ(.backwards = true));
    tally_cursor *started = open_cursor("", NULL);
    const tally_event *lent = NULL;
    OK(tally_cursor_next(started, &lent, &call));

    OK(APPEND(NULL, bulk("B x", scaled(20000, 3), 8)));
    uint64_t first_new = receipt.first;
    assert_same_event(lent, &old.events[0]);
    assert_found(drain(started), (tally_command){old.events + 1, old.event_count - 1, NULL});
    assert_found(drain(untouched), old);
    assert_int_equal(drain(backwards).count, old.event_count);
    assert_true(tally_cursor_head(untouched) < first_new);
}

CLAIM(cursors_left_open_use_up_nothing_that_others_need)
{
    append("A | B");
    for (size_t i = 0; i < scaled(150, 3); i++) {
        const tally_event *next = NULL;
        OK(tally_cursor_next(open_cursor("", NULL), &next, &call));
    }
    append("C");
    assert_log("A | B | C");
}

CLAIM(cursor_stays_at_its_end)
{
    append("A");
    tally_cursor *cursor = open_cursor("", NULL);
    assert_int_equal(drain(cursor).count, 1);
    append("B");
    assert_int_equal(drain(cursor).count, 0);
}

CLAIM(cursor_and_subscription_keep_their_own_copy_of_the_query)
{
    append("A x | A y");
    char tag[] = "x";
    tally_query borrowed = {&(tally_query_item){.tags = (const char *[]){tag}, .tag_count = 1}, 1};
    tally_cursor *cursor = NULL;
    tally_subscription *subscription = NULL;
    OK(tally_read(store, &borrowed, NULL, &cursor, &call));
    OK(tally_subscribe(store, &borrowed, NULL, &subscription, &call));
    tag[0] = 'y';

    const tally_event *next = NULL;
    OK(tally_subscription_next(subscription, 0, &next, &call));
    assert_string_equal(words_of(next, 1), "A x");
    assert_string_equal(found_words(drain(cursor)), "A x");
    tally_subscription_close(subscription);
    tally_cursor_close(cursor);
}

/* A cancelled call need not notice if it has nothing to wait for. */
CLAIM(cursor_skips_nothing_when_calls_are_cancelled)
{
    tally_command all = bulk("A x", scaled(3000, 40), 1000);
    OK(APPEND(NULL, all));
    tally_cursor *cursor = open_cursor("x", NULL);
    for (size_t i = 0; i < all.event_count; i++) {
        tally_call impatient = TALLY_CALL(.cancelled = cancel_after, .context = &(int){0});
        const tally_event *next = all.events;
        tally_status status = tally_cursor_next(cursor, &next, &impatient);
        if (status != TALLY_OK) {
            assert_status(status, TALLY_CANCELLED, impatient);
            assert_null(next);
            OK(tally_cursor_next(cursor, &next, &call));
        }
        assert_same_event(next, &all.events[i]);
    }
    assert_int_equal(drain(cursor).count, 0);
}
