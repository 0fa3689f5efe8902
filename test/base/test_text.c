/* UTF-8, numbers, times and JSON syntax. */
#include <time.h>

#include "base/syntax.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "support/test.h"

static void utf8_ends_where_rfc_3629_says(void **state)
{
    const char *good[] = {"",
                          "\xc2\x80",
                          "\xe0\xa0\x80",
                          "\xed\x9f\xbf",
                          "\xee\x80\x80",
                          "\xf0\x90\x80\x80",
                          "\xf4\x8f\xbf\xbf",
                          "seven 7é and on"};
    const char *bad[] = {"\x80",         "\xc1\xbf",         "\xe0\x9f\xbf",
                         "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80",
                         "\xe2\x82",     "\xe2\x28\xa1",     "after eight \xff and on"};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(text_is_utf8(slice_of_text(good[i])));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(text_is_utf8(slice_of_text(bad[i])));
    }
}

static void printable_text_has_no_control_character_or_broken_sequence(void **state)
{
    char text[] = "é\x1b[0m\x7f\xc2\x9b\xc2\xa0\xe2\x82";
    assert_int_equal(text_printable_prefix(slice_of_text(text)), 2);
    text_make_printable(text);
    assert_string_equal(text, "é?[0m???\xc2\xa0??");
}

static void numbers_are_plain_digits_in_range(void **state)
{
    uint64_t natural = 0;
    int64_t whole = 0;
    assert_true(text_to_u64("18446744073709551615", &natural) && natural == UINT64_MAX);
    assert_true(text_to_i64("-9223372036854775808", &whole) && whole == INT64_MIN);
    assert_true(text_to_i64("010", &whole) && whole == 10);
    assert_false(text_to_u64("-1", &natural) || text_to_i64("9223372036854775808", &whole));
    const char *bad[] = {"", "-", "+1", " 1", "1 ", "1.0", "1e3", "0x1", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(text_to_u64(bad[i], &natural) || text_to_i64(bad[i], &whole));
    }
}

static void time_is_written_in_utc_and_held_to_four_digit_years(void **state)
{
    char text[TIMESTAMP_BYTES];
    timestamp_format(INT64_C(951782400000001), text);
    assert_string_equal(text, "2000-02-29T00:00:00.000001Z");
    timestamp_format(INT64_MIN, text);
    assert_string_equal(text, "1970-01-01T00:00:00.000000Z");
    timestamp_format(INT64_MAX, text);
    assert_string_equal(text, "9999-12-31T23:59:59.999999Z");
}

/* The calendar repeats after 400 years. A step is a little short of a day. */
static void time_agrees_with_libc_on_every_day_of_400_years(void **state)
{
    for (time_t seconds = 0; seconds < INT64_C(146097) * 86400; seconds += 86399) {
        char expected[TIMESTAMP_BYTES];
        char text[TIMESTAMP_BYTES];
        strftime(expected, sizeof expected, "%FT%T.000000Z", gmtime_r(&seconds, &(struct tm){0}));
        timestamp_format(seconds * 1000000, text);
        assert_string_equal(text, expected);
    }
}

static void time_is_read_with_any_fraction_and_offset(void **state)
{
    const char *same[] = {"2000-02-29T00:00:00.25Z", "2000-02-29T05:30:00.2500009+05:30",
                          "2000-02-28T23:00:00.250-01:00"};
    const char *bad[] = {"", "2000-02-29", "2000-02-29T00:00:00", "2000-02-29T00:00:00Zx",
                         "2000-13-01T00:00:00Z"};
    int64_t time_us = 0;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(timestamp_parse(same[i], &time_us));
        assert_int_equal(time_us, INT64_C(951782400250000));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(timestamp_parse(bad[i], &time_us));
    }
}

static int count_letters(void *count, const unsigned char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        *(size_t *)count += text[i] == 'a';
    }
    return 1;
}

static void json_token_grows_whole_across_pieces(void **state)
{
    size_t letters = 0;
    struct syntax syntax = {&(yajl_callbacks){.yajl_string = count_letters}, &letters};
    assert_int_equal(syntax_feed(&syntax, slice_of_text("[\""), false), TALLY_OK);
    for (int i = 0; i < 1000; i++) {
        assert_int_equal(syntax_feed(&syntax, slice_of_text("aaaaaaaaa\\u0061"), false), TALLY_OK);
    }
    assert_int_equal(syntax_feed(&syntax, slice_of_text("\""), true), TALLY_INVALID);
    assert_contains(syntax.cause, "premature EOF");
    assert_int_equal(letters, 10000);
    syntax_free(&syntax);
}

static void every_day_of_a_400_year_cycle_is_read_back_by_the_c_library(void **state)
{
    for (int64_t day = 0; day <= 146097; day++) {
        char text[TIMESTAMP_BYTES];
        int64_t time_us = day * INT64_C(86400000000) + day * 591391;
        int64_t read_us = 0;
        timestamp_format(time_us, text);
        assert_true(timestamp_parse(text, &read_us));
        assert_int_equal(read_us, time_us);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_day_of_a_400_year_cycle_is_read_back_by_the_c_library),
        cmocka_unit_test(utf8_ends_where_rfc_3629_says),
        cmocka_unit_test(printable_text_has_no_control_character_or_broken_sequence),
        cmocka_unit_test(numbers_are_plain_digits_in_range),
        cmocka_unit_test(time_is_written_in_utc_and_held_to_four_digit_years),
        cmocka_unit_test(time_agrees_with_libc_on_every_day_of_400_years),
        cmocka_unit_test(time_is_read_with_any_fraction_and_offset),
        cmocka_unit_test(json_token_grows_whole_across_pieces),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
