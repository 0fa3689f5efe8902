#include "format/record.h"
#include "support/test.h"
#include "json/writer.h"

static void expect(struct buffer *out, const char *text)
{
    assert_string_equal(buffer_text(out), text);
    buffer_free(out);
}

static void strings_escape_what_json_or_a_terminal_would_trip_on(void **state)
{
    struct buffer out = {0};
    json_put_string(&out, "a\"b\\c/\n\x7f\xc2\x9b é😀 \xff\xc2");
    expect(&out, "\"a\\\"b\\\\c/\\u000a\\u007f\\u009b é😀 \\ufffd\\ufffd\"");
}

static void an_event_has_a_payload_only_if_it_was_given_one(void **state)
{
    struct buffer out = {0};
    struct event_view view = {{.type = "A", .position = TALLY_MAX_POSITION, .time_us = 1}};
    json_put_event(&out, &view.event);
    expect(&out, "{\"position\":9007199254740991,\"time\":\"1970-01-01T00:00:00.000001Z\","
                 "\"type\":\"A\",\"tags\":[]}");

    view.event =
        (tally_event){"A", (const char *[]){"x", "y"}, 2, "", 0, TALLY_BYTES, "null", 4, 1};
    json_put_event(&out, &view.event);
    expect(&out, "{\"position\":1,\"time\":\"1970-01-01T00:00:00.000000Z\",\"type\":\"A\","
                 "\"tags\":[\"x\",\"y\"],\"data_base64\":\"\",\"metadata\":null}");
}

static void a_checkpoint_beyond_the_head_has_no_lag(void **state)
{
    struct buffer out = {0};
    json_put_checkpoint(&out, "c", 9, &(uint64_t){4});
    expect(&out, "{\"name\":\"c\",\"position\":9,\"lag\":0}");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_escape_what_json_or_a_terminal_would_trip_on),
        cmocka_unit_test(an_event_has_a_payload_only_if_it_was_given_one),
        cmocka_unit_test(a_checkpoint_beyond_the_head_has_no_lag),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
