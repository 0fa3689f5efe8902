/* What a search costs, counted in the work that the intersection reports. */
#include <stdio.h>
#include <stdlib.h>

#include "query/intersect.h"
#include "query/postings.h"
#include "query/prepare.h"
#include "support/test.h"

#define EVENTS 100000
#define SIDE 100
#define ITEMS (SIDE * SIDE)
#define WINDOW 32

/* Far below ITEMS * EVENTS / SIDE, which is what intersecting each item by itself would take. */
#define MOST_WORK (30 * (ITEMS + EVENTS))

static const struct fetch_policy policy = {.filter_by_types = true};

static char names[ITEMS][16];

static const char *name(size_t number)
{
    snprintf(names[number], sizeof names[number], "t%u", (unsigned)number);
    return names[number];
}

static void extend(struct intersection *search, const struct postings *postings)
{
    struct position_range lacking = intersection_lacking(search, search->cursor);
    const struct posting_list *list = postings_find(postings, search->cursor->term);
    size_t from =
        list == NULL ? 0 : numbers_lower_bound(list->numbers, list->count, lacking.after + 1);
    size_t count = list == NULL ? 0 : LESSER(list->count - from, WINDOW);
    assert_true(intersection_extend(search, search->cursor,
                                    count == 0 ? NULL : &list->numbers[from], count,
                                    count < WINDOW ? EVENTS : list->numbers[from + count - 1]));
}

/* Item N has the tags that `tags_of` gives. Returns the number of candidates. */
static size_t search_within_bound(const struct postings *postings,
                                  void (*tags_of)(size_t item, const char **tags), size_t tag_count)
{
    static const char *tags[ITEMS][3];
    static tally_query_item items[ITEMS];
    for (size_t i = 0; i < ITEMS; i++) {
        tags_of(i, tags[i]);
        items[i] = (tally_query_item){.tags = tags[i], .tag_count = tag_count};
    }
    struct call call = {0};
    struct arena arena = {0};
    tally_query query;
    assert_ok(
        query_prepare(&(tally_query){.items = items, .item_count = ITEMS}, &arena, &query, &call),
        call);
    struct intersection search = {0};
    assert_true(intersection_open(&search, &query, (struct position_range){.through = EVENTS},
                                  false, &policy));
    size_t candidates = 0;
    int64_t work = MOST_WORK;
    for (enum intersection_step step;
         (step = intersection_next(&search, &work)) != INTERSECTION_ENDED;) {
        assert_int_not_equal(step, INTERSECTION_PAUSED);
        if (step == INTERSECTION_NEEDS_POSTINGS) {
            extend(&search, postings);
        }
        candidates += step == INTERSECTION_CANDIDATE;
    }
    intersection_free(&search);
    arena_free(&arena);
    return candidates;
}

static void pair_of_a_grid(size_t item, const char **tags)
{
    tags[0] = name(item / SIDE);
    tags[1] = name(SIDE + item % SIDE);
}

static void items_that_share_all_their_tags_cost_no_more_than_the_events(void **state)
{
    struct postings postings = {0};
    for (uint64_t position = 1; position <= EVENTS; position++) {
        assert_true(postings_add(&postings, term_of_tag(name(position % (2 * SIDE))), position));
    }
    assert_in_range(search_within_bound(&postings, pair_of_a_grid, 2), 0, EVENTS);
    postings_free(&postings);
}

static void two_common_and_one_own(size_t item, const char **tags)
{
    tags[0] = "a";
    tags[1] = "b";
    tags[2] = name(item);
}

static void common_tags_are_not_intersected_again_for_each_item(void **state)
{
    struct postings postings = {0};
    for (uint64_t position = 1; position <= EVENTS; position++) {
        assert_true(postings_add(&postings, term_of_tag(position % 2 ? "a" : "b"), position));
        assert_true(postings_add(&postings, term_of_tag(name(position % ITEMS)), position));
    }
    assert_true(postings_add(&postings, term_of_tag("a"), EVENTS));
    assert_int_equal(search_within_bound(&postings, two_common_and_one_own, 3), 1);
    postings_free(&postings);
}

static void lists_are_sorted_whether_their_terms_are_spread_or_bunched(void **state)
{
    const uint64_t factors[] = {UINT64_C(0x9e3779b97f4a7c15), UINT64_MAX, 1};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        struct postings postings = {0};
        posting_lists sorted = {0};
        for (size_t count = 0; count < 200; count++) {
            assert_true(postings_sort(&postings, &sorted));
            assert_int_equal(sorted.count, count);
            for (size_t at = 0; at < count; at++) {
                assert_true(at == 0 || sorted.items[at - 1].term < sorted.items[at].term);
                assert_int_equal(sorted.items[at].term, sorted.items[at].numbers[0] * factors[i]);
            }
            assert_true(postings_add(&postings, (count + 1) * factors[i], count + 1));
        }
        vector_free(&sorted);
        postings_free(&postings);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_that_share_all_their_tags_cost_no_more_than_the_events),
        cmocka_unit_test(common_tags_are_not_intersected_again_for_each_item),
        cmocka_unit_test(lists_are_sorted_whether_their_terms_are_spread_or_bunched),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
