/* Counters. */
#include "contract/suite.h"

CLAIM(counter_counts_from_one_by_any_delta)
{
    assert_int_equal(counter_next("n", 1), 1);
    assert_int_equal(counter_next("n", 1), 2);
    assert_int_equal(counter_next("other", 1), 1);
    assert_int_equal(counter_next("n", 10), 12);
    assert_int_equal(counter_next("n", 0), 12);
    assert_int_equal(counter_next("n", -20), -8);
    assert_int_equal(counter("n"), -8);
    assert_int_equal(head(), 0);
}

CLAIM(counter_that_is_only_read_is_zero_and_not_created)
{
    assert_int_equal(counter("unseen"), 0);
    assert_int_equal(counter_next("written", 0), 0);
    assert_string_equal(counters_of(store), "written=0 ");
}

CLAIM(counter_reset_hands_out_numbers_again)
{
    counter_next("n", 5);
    OK(tally_counter_reset(store, "n", 2, &call));
    assert_int_equal(counter_next("n", 1), 3);
    OK(tally_counter_reset(store, "new", -7, &call));
    assert_int_equal(counter("new"), -7);
}

CLAIM(counter_overflow_is_refused_and_changes_nothing)
{
    int64_t untouched = 42;
    assert_int_equal(counter_next("n", INT64_MAX - 1), INT64_MAX - 1);
    FAILS(TALLY_OVERFLOW, tally_counter_next(store, "n", 2, &untouched, &call));
    assert_int_equal(counter_next("n", 1), INT64_MAX);
    assert_int_equal(counter_next("n", INT64_MIN), -1);
    FAILS(TALLY_OVERFLOW, tally_counter_next(store, "n", INT64_MIN, &untouched, &call));
    assert_int_equal(counter_next("n", INT64_MIN + 1), INT64_MIN);
    FAILS(TALLY_OVERFLOW, tally_counter_next(store, "n", -1, &untouched, &call));
    assert_int_equal(untouched, 42);
    assert_int_equal(counter("n"), INT64_MIN);
}

CLAIM(counters_are_listed_in_byte_order)
{
    const char *names[] = {"b", "é", "a b", "😀", "B", "a", "ａ", "_"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        counter_next(names[i], (int64_t)i);
    }
    assert_string_equal(counters_of(store), "B=4 _=7 a=5 a b=2 b=0 é=1 ａ=6 😀=3 ");
}

static tally_status count_own_names(struct racer *racer)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < 10 && status == TALLY_OK; i++) {
        status =
            tally_counter_reset(racer->store, text("%02zu%zu", racer->index, i), 1, &racer->call);
    }
    return status;
}

CLAIM(counters_are_all_listed_however_many)
{
    size_t threads = scaled(60, 2);
    assert_all_ok(race(threads, count_own_names, NULL), threads);
    const char *expected = "";
    for (size_t i = 0; i < 10 * threads; i++) {
        expected = text("%s%03zu=1 ", expected, i);
    }
    assert_string_equal(counters_of(store), expected);
}

static tally_status double_until_b(void *context, const char *name, int64_t value)
{
    tally_status status = tally_counter_reset(store, name, 2 * value, NULL);
    return status == TALLY_OK && strcmp(name, "b") == 0 ? TALLY_DECLINED : status;
}

CLAIM(counter_visitor_may_use_the_store_and_end_the_listing)
{
    counter_next("a", 1);
    counter_next("b", 2);
    counter_next("c", 3);
    FAILS(TALLY_DECLINED, tally_counter_list(store, double_until_b, NULL, &call));
    assert_string_equal(counters_of(store), "a=2 b=4 c=3 ");
}

static tally_status take_numbers(struct racer *racer)
{
    atomic_int *handed_out = racer->context;
    tally_status status = TALLY_OK;
    for (size_t round = 0; round < scaled(8, 1) && status == TALLY_OK; round++) {
        status = tally_counter_next(racer->store, "n", 1, &racer->value, &racer->call);
        handed_out[(uint8_t)racer->value]++;
    }
    return status;
}

CLAIM(counter_gives_25_racers_each_number_once)
{
    atomic_int handed_out[256] = {0};
    assert_all_ok(race(25, take_numbers, handed_out), 25);
    for (size_t number = 1; number <= 25 * scaled(8, 1); number++) {
        assert_int_equal(handed_out[number], 1);
    }
    assert_int_equal(counter("n"), 25 * scaled(8, 1));
}

static tally_status take_one(struct racer *racer)
{
    return tally_counter_next(racer->store, "n", 1, &racer->value, &racer->call);
}

CLAIM(counter_overflow_in_a_race_refuses_only_those_that_do_not_fit)
{
    OK(tally_counter_reset(store, "n", INT64_MAX - 4, &call));
    assert_int_equal(winners(race(10, take_one, NULL), 10, TALLY_OVERFLOW), 4);
    assert_int_equal(counter("n"), INT64_MAX);
}
