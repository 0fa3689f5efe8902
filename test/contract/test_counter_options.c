/* Counters' keys and bounds, deletion, and listing by prefix. */
#include "base/buffer.h"
#include "contract/upgrade.h"

#define WITH(...) (&TALLY_COUNTER_OPTIONS(__VA_ARGS__))
#define MIN(least) .has_min = true, .min = (least)
#define MAX(most) .has_max = true, .max = (most)

static int64_t value;

static tally_status add(const char *name, int64_t delta, const tally_counter_options *options)
{
    return tally_counter_add(store, name, delta, options, &value, &call);
}

static int64_t sum(const char *name, int64_t delta, const tally_counter_options *options)
{
    OK(add(name, delta, options));
    return value;
}

CLAIM(counter_counts_once_for_each_of_its_keys)
{
    assert_int_equal(sum("n", 1, WITH(.key = "a")), 1);
    assert_int_equal(sum("n", -5, WITH(.key = "b '\"\\é")), -4);
    assert_int_equal(counter_next("n", 10), 6);
    reopen();
    assert_int_equal(sum("n", 1, WITH(.key = "a")), 1);
    assert_int_equal(sum("n", -5, WITH(.key = "b '\"\\é")), -4);
    assert_int_equal(sum("other", 7, WITH(.key = "a")), 7);
    FAILS(TALLY_INVALID, add("n", 2, WITH(.key = "a")));
    assert_contains(call.message, "key \"a\" was used to add 1");
    assert_string_equal(counters_of(store), "n=6 other=7 ");

    OK(tally_counter_reset(store, "n", 100, &call));
    assert_int_equal(sum("n", 1, WITH(.key = "a")), 1);
}

CLAIM(counter_options_are_held_to_their_limits)
{
    const char *longest = repeated("n", TALLY_MAX_NAME_BYTES);
    size_t rest = TALLY_MAX_COUNTER_KEY_BYTES - TALLY_MAX_NAME_BYTES;
    FAILS(TALLY_INVALID, add("n", 1, WITH(.key = "")));
    FAILS(TALLY_INVALID, add("n", 1, WITH(.key = "a\tb")));
    FAILS(TALLY_INVALID, add(longest, 1, WITH(.key = repeated("k", rest + 1))));
    FAILS(TALLY_INVALID, add("n", 1, WITH(MIN(2), MAX(1))));
    FAILS(TALLY_INVALID, add("n", 1, WITH(.max = 5)));
    assert_string_equal(counters_of(store), "");
    for (int i = 0; i < 2; i++) {
        assert_int_equal(sum(longest, 1, WITH(.key = repeated("k", rest))), 1);
        assert_int_equal(sum("n", 1, WITH(.key = longest)), 1);
    }
    assert_contains(export_text(store), repeated("k", rest));
}

CLAIM(counter_refuses_a_sum_out_of_bounds_and_changes_nothing)
{
    FAILS(TALLY_CONFLICT, add("stock", -1, WITH(MIN(0))));
    FAILS(TALLY_CONFLICT, add("stock", -1, WITH(MIN(0), .key = "order")));
    assert_string_equal(counters_of(store), "");
    assert_int_equal(sum("stock", 3, WITH(MIN(3), MAX(3))), 3);
    FAILS(TALLY_CONFLICT, add("stock", 1, WITH(MAX(3))));
    assert_contains(call.message, "is 3, and adding 1 would leave it above the maximum of 3");
    FAILS(TALLY_CONFLICT, add("stock", -4, WITH(MIN(0), .key = "order")));
    assert_int_equal(sum("stock", -3, WITH(MIN(0), .key = "order")), 0);
    assert_int_equal(sum("stock", -3, WITH(MIN(0), .key = "order")), 0);
    assert_int_equal(counter("stock"), 0);

    OK(tally_counter_reset(another_handle(), "stock", 1, &call));
    assert_int_equal(sum("stock", -1, WITH(MIN(0))), 0);
}

CLAIM(counter_bounds_hold_at_the_ends_of_the_range)
{
    assert_int_equal(sum("n", INT64_MAX, WITH(MIN(INT64_MIN), MAX(INT64_MAX))), INT64_MAX);
    FAILS(TALLY_CONFLICT, add("n", 1, WITH(MAX(INT64_MAX))));
    FAILS(TALLY_OVERFLOW, add("n", 1, WITH(MIN(0))));
    FAILS(TALLY_OVERFLOW, add("n", 1, WITH(.key = "k")));
    FAILS(TALLY_CONFLICT, add("n", -1, WITH(MIN(INT64_MAX))));
    FAILS(TALLY_CONFLICT, add("n", 1, WITH(MAX(INT64_MIN))));
    assert_int_equal(sum("n", INT64_MIN, WITH(MIN(-1), .key = "k")), -1);
}

static tally_status take_stock(struct racer *racer)
{
    const char *key = racer->index % 2 == 0 ? text("k%zu", racer->index) : NULL;
    return tally_counter_add(racer->store, "stock", -1, WITH(MIN(0), .key = key), &racer->value,
                             &racer->call);
}

CLAIM(counter_bound_admits_just_as_many_racers_as_fit)
{
    counter_next("stock", 5);
    assert_int_equal(winners(race(12, take_stock, NULL), 12, TALLY_CONFLICT), 5);
    assert_int_equal(counter("stock"), 0);
}

/* One in four has no key, and the rest share three. */
static tally_status take_by_key(struct racer *racer)
{
    const char *key = racer->index % 4 == 3 ? NULL : text("k%zu", racer->index % 4);
    return tally_counter_add(racer->store, "n", 1, WITH(.key = key), &racer->value, &racer->call);
}

CLAIM(counter_gives_racers_with_one_key_one_number)
{
    struct racer *racers = race(12, take_by_key, NULL);
    assert_all_ok(racers, 12);
    unsigned seen = 0;
    for (size_t i = 0; i < 12; i++) {
        assert_true(i % 4 == 3 || racers[i].value == racers[i % 4].value);
        seen |= 1U << racers[i].value;
    }
    assert_int_equal(seen, 0x7e); /* 1 to 6 */
    assert_int_equal(counter("n"), 6);
}

CLAIM(deleted_counter_is_gone_with_its_keys_and_starts_again)
{
    const char *names[] = {"m", "n", "n ", "nn"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        sum(names[i], 2, WITH(.key = "a"));
        sum(names[i], 2, WITH(.key = "b"));
    }
    for (int i = 0; i < 2; i++) {
        OK(tally_counter_delete(another_handle(), "n", &call));
    }
    OK(tally_counter_delete(store, "never", &call));
    assert_int_equal(counter("n"), 0);
    assert_string_equal(counters_of(store), "m=4 n =4 nn=4 ");
    assert_null(strstr(export_text(store), "\"n\""));

    assert_int_equal(sum("n", 7, WITH(.key = "b")), 7);
    assert_int_equal(counter_next("n", 1), 8);
    assert_int_equal(sum("n", 7, WITH(.key = "b")), 7);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_true(i == 1 || sum(names[i], 2, WITH(.key = "a")) == 2);
        OK(tally_counter_delete(store, names[i], &call));
    }
    assert_string_equal(counters_of(store), "");
    assert_int_equal(counter_next("n", 1), 1);
}

CLAIM(deleted_checkpoint_is_gone_and_leaves_the_counter_of_its_name)
{
    uint64_t last = append("A | B");
    sum("p", 1, WITH(.key = "k"));
    OK(tally_checkpoint_advance(store, "p", last, NULL, &call));
    OK(tally_checkpoint_delete(store, "p", &call));
    OK(tally_checkpoint_delete(store, "never", &call));
    assert_int_equal(checkpoint("p"), 0);
    assert_string_equal(checkpoints_of(store), "");
    assert_int_equal(sum("p", 1, WITH(.key = "k")), 1);
    OK(tally_checkpoint_advance(store, "p", 0, NULL, &call));
    assert_string_equal(checkpoints_of(store), "p=0 ");
}

static tally_status note_name(void *names, const char *name, int64_t ignored)
{
    *(const char **)names = text("%s%s|", *(const char **)names, name);
    return TALLY_OK;
}

static const char *names_with(const char *prefix)
{
    const char *names = "";
    OK(tally_counter_list_prefix(store, prefix, note_name, (void *)&names, &call));
    return names;
}

#define HIGHEST "\xf4\x8f\xbf\xbf"
#define BELOW_SURROGATES "\xed\x9f\xbf"

CLAIM(counters_are_listed_by_prefix)
{
    const char *names[] = {"a", "a%", "a/", "a/1", ("a/" HIGHEST), ("a/" HIGHEST "x"), "a0",
                           "ÿ", "ÿÿ", "Ā",  "A/",  (HIGHEST),      BELOW_SURROGATES};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        counter_next(names[i], 1);
    }
    assert_string_equal(names_with("a/"), "a/|a/1|a/" HIGHEST "|a/" HIGHEST "x|");
    assert_string_equal(names_with("a/" HIGHEST), "a/" HIGHEST "|a/" HIGHEST "x|");
    assert_string_equal(names_with("a%"), "a%|");
    assert_string_equal(names_with("ÿ"), "ÿ|ÿÿ|");
    assert_string_equal(names_with(HIGHEST), HIGHEST "|");
    assert_string_equal(names_with(BELOW_SURROGATES), BELOW_SURROGATES "|");
    assert_string_equal(names_with("b"), "");
    FAILS(TALLY_INVALID, tally_counter_list_prefix(store, "\xc3", note_name, NULL, &call));
}

/* More than a page of keys, where that is cheap. */
CLAIM(counter_keys_survive_export_and_import)
{
    size_t count = scaled(300, 3);
    for (size_t i = 0; i < count; i++) {
        sum(i % 2 == 0 ? "a" : "a b", 2, WITH(.key = text("k%zu", i)));
    }
    const char *export = export_text(store);
    store = open_store(other_url());
    struct decoder input = decoder_of(slice_of_text(export));
    OK(tally_import(store, test_read_from_decoder, &input, NULL, &call));
    assert_string_equal(export_text(store), export);
    assert_int_equal(sum("a", 2, WITH(.key = "k2")), 4);
    FAILS(TALLY_INVALID, add("a b", 3, WITH(.key = "k1")));
    OK(tally_counter_delete(store, "a", &call));
    assert_int_equal(sum("a", 2, WITH(.key = "k2")), 2);
}

CLAIM(failed_import_leaves_no_key_behind)
{
    sum("n", 9, WITH(.key = "k"));
    struct slice export = slice_of_text(export_text(store));
    export.size -= 10;
    store = open_store(other_url());
    struct decoder input = decoder_of(export);
    FAILS(TALLY_INVALID, tally_import(store, test_read_from_decoder, &input, NULL, &call));
    assert_int_equal(sum("n", 1, WITH(.key = "k")), 1);
}
