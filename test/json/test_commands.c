/* The grammar of an append, and through it the tokens, the parser and the drafts. */
#include "internal/json_commands.h"
#include "support/test.h"

static struct call call;

/* Writes a step as "[line: items after] TYPE tag,tag DATA METADATA;". */
static tally_status describe(void *context, const struct json_step *step, struct call *unused)
{
    struct buffer *out = context;
    const tally_event *event = step->event;
    if (step->starts_command) {
        buffer_printf(out, "[%d", (int)step->line);
        if (step->condition != NULL) {
            buffer_printf(out, ": %zu %d", step->condition->query.item_count,
                          (int)step->condition->after);
        }
        buffer_put_text(out, "] ");
    }
    buffer_put_text(out, event->type);
    for (size_t i = 0; i < event->tag_count; i++) {
        buffer_printf(out, "%c%s", i == 0 ? ' ' : ',', event->tags[i]);
    }
    const struct slice payloads[] = {{event->data, event->data_size},
                                     {(const uint8_t *)event->metadata, event->metadata_size}};
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        buffer_put(out, " ", payloads[i].bytes != NULL);
        buffer_put(out, payloads[i].bytes, payloads[i].size);
    }
    buffer_put_byte(out, ';');
    return TALLY_OK;
}

static tally_status read_in_pieces(struct slice text, size_t piece, struct buffer *out)
{
    struct json_commands commands;
    json_commands_init(&commands, describe, out);
    call_init(&call, &host_system, SECOND_US);
    tally_status status = TALLY_OK;
    for (size_t at = 0; status == TALLY_OK && at < text.size; at += piece) {
        struct slice part = {text.bytes + at, LESSER(piece, text.size - at)};
        status = json_parser_feed(&commands.parser, part, &call);
    }
    status = status == TALLY_OK ? json_parser_finish(&commands.parser, &call) : status;
    json_commands_free(&commands, &call);
    return status;
}

/* The steps of good input, or a part of the message of bad input, however it is cut up. */
static void expect(const char *text, tally_status status, const char *result)
{
    size_t size = strlen(text);
    const size_t pieces[] = {size + 1, size < KIB ? 1 : 4099, size < KIB ? 7 : 65537};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct buffer out = {0};
        assert_status(read_in_pieces(slice_of_text(text), pieces[i], &out), status, call);
        if (status != TALLY_OK) {
            assert_contains(call.message, result);
        } else if (result != NULL) {
            assert_string_equal(buffer_text(&out), result);
        }
        buffer_free(&out);
    }
}

static void lone_events_make_one_command(void **state)
{
    expect(
        "{\"type\":\"A\"}\n{\"type\":\"B\"}\n{\"events\":[{\"type\":\"C\"}]}\n[{\"type\":\"D\"}]",
        TALLY_OK, "[1] A;B;[3] C;[4] D;");
}

static void a_condition_may_come_before_or_after_its_events(void **state)
{
#define EVENTS "\"events\":[{\"type\":\"A\"},{\"type\":\"B\"}]"
#define CONDITION "\"condition\":{\"after\":41,\"failIfEventsMatch\":{\"items\":[{},{}]}}"
    expect("{" EVENTS "," CONDITION "}\n{" CONDITION "," EVENTS "}\n{" EVENTS "}", TALLY_OK,
           "[1: 2 41] A;B;[2: 2 41] A;B;[3] A;B;");
}

static void payloads_keep_every_digit_and_escape(void **state)
{
    expect("{\"type\":\"A\",\"metadata\": -0.0 ,\"data\": {\"a\": [1.10, 1E+400,\n"
           "123456789012345678901234567890], \"a\" : \"\\ud800 \\u0000\\/\", \"\": {}}}",
           TALLY_OK,
           "[1] A {\"a\":[1.10,1E+400,123456789012345678901234567890],"
           "\"a\":\"\\ud800 \\u0000\\/\",\"\":{}} -0.0;");
}

static void names_are_unescaped_and_repeated_tags_dropped(void **state)
{
    expect("{\"t\\u0079pe\":\"\\ud83d\\ude00\",\"tags\":[\"b\",\"\\u00e9\",\"b\",\"é\",\"a\"]}",
           TALLY_OK, "[1] 😀 b,é,a;");
}

static void null_is_a_payload_but_otherwise_no_value(void **state)
{
    expect("{\"events\":[{\"type\":\"A\",\"tags\":null,\"data\":null}],\"condition\":null}"
           "{\"type\":\"B\",\"data_base64\":\"aGk=\"}",
           TALLY_OK, "[1] A null;[1] B hi;");
}

static void bad_input_is_refused_with_its_place_and_cause(void **state)
{
#define GUARDED(condition) "{\"events\":[{\"type\":\"A\"}],\"condition\":" condition "}"
    static const char *const cases[][2] = {
        {"\n {\"tags\":[]}", "line 2, column 2: an event needs the field \"type\""},
        {"{\"type\":\"A\",\"type\":\"B\"}", "column 13: the field \"type\" is repeated"},
        {"{\"type\":7}", "in \"type\": expected a string, but found a number"},
        {"{\"type\":\"\"}", "must not be empty"},
        {"{\"type\":\"A\\n\"}", "control character"},
        {"{\"type\":\"A\\u0000B\"}", "control character"},
        {"{\"type\":\"\\ud800\"}", "surrogate"},
        {"{\"type\":\"\xc0\xaf\"}", "UTF-8"},
        {"{\"type\":\"A\",\"tags\":\"x\"}", "expected an array of strings"},
        {"{\"type\":\"A\",\"tags\":[null]}", "but found null"},
        {"{\"type\":\"A\",\"data\":\"caf\xe9\"}", "\"data\" is not valid UTF-8"},
        {"{\"type\":\"A\",\"data\":NaN}", "not JSON"},
        {"{\"type\":\"A\",\"data\":01}", "not JSON"},
        {"{\"type\":\"A\",\"data\":[1,\f2]}", "control character"},
        {"{\"type\":\"A\",\"data_base64\":\"a-_\"}", "not base64"},
        {"{\"type\":\"A\",\"data\":1,\"data_base64\":\"\"}", "not both"},
        {"{\"type\":\"A\"\n{\"type\":\"B\"}", "in the value that starts on line 1"},
        {"{\"type\":\"A\"},{\"type\":\"B\"}", "not JSON"},
        {"{\"type\":\"A\"} \"open", "cut short"},
        {"{\"type\":\"A\"} tru", "not JSON"},
        {"[{\"type\":\"A\"}", "cut short"},
        {"[[]]", "but found an array"},
        {"7", "expected an event, a command or an array of them"},
        {"{\"events\":[]}", "at least one event"},
        {"{\"type\":\"A\",\"condition\":{\"failIfEventsMatch\":{\"items\":[]}}}", "belongs to"},
        {"{\"events\":[{\"type\":\"A\"}],\"head\":4}", "\"head\" guards nothing"},
        {"{\"head\":4,\"events\":[{\"type\":\"A\"},{\"position\":4,\"type\":\"B\"}]}",
         "\"head\" guards nothing"},
        {GUARDED("{}"), "needs the field \"failIfEventsMatch\""},
        {GUARDED("{\"failIfEventsMatch\":{}}"), "needs the field \"items\""},
        {GUARDED("{\"failIfEventsMatch\":{\"items\":[{\"tag\":[]}]}}"), "unknown field \"tag\""},
        {GUARDED("{\"afer\":1}"), "unknown field \"afer\""},
        {GUARDED("{\"after\":-1}"), "whole number"},
        {GUARDED("{\"after\":1.5}"), "whole number"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect(cases[i][0], TALLY_INVALID, cases[i][1]);
    }
}

/* A text of `opening`, N of `rising`, N of `falling` and `closing`, where N is at most `most`. */
struct limit {
    const char *opening, *rising, *falling, *closing;
    size_t most;
    const char *refusal;
};

static void expect_limit(const struct limit *limit, size_t count)
{
    struct buffer text = {0};
    buffer_put_text(&text, limit->opening);
    for (size_t i = 0; i < 2 * count; i++) {
        buffer_put_text(&text, i < count ? limit->rising : limit->falling);
    }
    buffer_put_text(&text, limit->closing);
    bool fits = count <= limit->most;
    expect(buffer_text(&text), fits ? TALLY_OK : TALLY_INVALID, fits ? NULL : limit->refusal);
    buffer_free(&text);
}

static void each_limit_is_exact(void **state)
{
    static const struct limit limits[] = {
        {"{\"type\":\"", "x", "", "\"}", 512, "longer than 512"},
        {"{\"type\":\"A\",\"data\":", "[ ", "]", "}", 100, "nested more than 100"},
        {"{\"type\":\"A\",\"data\":\"", "x", "", "\"}", 999998, "1000000 bytes"},
        {"{\"type\":\"A\",\"metadata\":[ 1 ],\"data\":\"", "x", "", "\"}", 999995, "1000000 bytes"},
        {"{\"type\":\"A\",\"data_base64\":\"", "AAAA", "", "AA==\"}", 333333, "1000000 bytes"},
        {"{" EVENTS ",\"condition\":{\"failIfEventsMatch\":{\"items\":[", "{},", "", "{}]}}}",
         99999, "at most 100000 items"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        expect_limit(&limits[i], limits[i].most);
        expect_limit(&limits[i], limits[i].most + 1);
    }
}

static void an_event_has_at_most_64_tags(void **state)
{
    for (int count = TALLY_MAX_TAGS; count <= TALLY_MAX_TAGS + 1; count++) {
        struct buffer text = {0};
        buffer_put_text(&text, "{\"type\":\"A\",\"tags\":[");
        for (int i = 0; i < count; i++) {
            buffer_printf(&text, "\"%d\",", i);
        }
        buffer_put_text(&text, "\"0\"]}");
        bool fits = count == TALLY_MAX_TAGS;
        expect(buffer_text(&text), fits ? TALLY_OK : TALLY_INVALID, fits ? NULL : "64 tags");
        buffer_free(&text);
    }
}

static void a_string_without_end_is_refused_before_it_fills_memory(void **state)
{
    expect_limit(&(struct limit){"{\"data\":\"", "xxxxxxxx", "", "", 0, "too long"}, MIB / 2);
}

static void events_held_for_a_late_condition_keep_their_order(void **state)
{
    struct buffer text = {0};
    struct buffer steps = {0};
    buffer_put_text(&text, "{\"events\":[");
    buffer_put_text(&steps, "[1: 2 41] ");
    for (int i = 0; i < 2 * BATCH_FULL_RECORDS + 1; i++) {
        buffer_printf(&text, "%s{\"type\":\"%d\"}", i == 0 ? "" : ",", i);
        buffer_printf(&steps, "%d;", i);
    }
    buffer_put_text(&text, "]," CONDITION "}");
    expect(buffer_text(&text), TALLY_OK, buffer_text(&steps));
    buffer_free(&text);
    buffer_free(&steps);
}

static void a_single_value_is_neither_missing_nor_followed(void **state)
{
    struct query_draft draft = {0};
    assert_status(json_parse(slice_of_text(" "), &json_query, &draft, &call), TALLY_INVALID, call);
    assert_contains(call.message, "expected a query, but found nothing");
    assert_status(json_parse(slice_of_text("{\"items\":[]}{}"), &json_query, &draft, &call),
                  TALLY_INVALID, call);
    assert_contains(call.message, "more follows a query");
    query_draft_free(&draft);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lone_events_make_one_command),
        cmocka_unit_test(a_condition_may_come_before_or_after_its_events),
        cmocka_unit_test(payloads_keep_every_digit_and_escape),
        cmocka_unit_test(names_are_unescaped_and_repeated_tags_dropped),
        cmocka_unit_test(null_is_a_payload_but_otherwise_no_value),
        cmocka_unit_test(bad_input_is_refused_with_its_place_and_cause),
        cmocka_unit_test(each_limit_is_exact),
        cmocka_unit_test(an_event_has_at_most_64_tags),
        cmocka_unit_test(a_string_without_end_is_refused_before_it_fills_memory),
        cmocka_unit_test(events_held_for_a_late_condition_keep_their_order),
        cmocka_unit_test(a_single_value_is_neither_missing_nor_followed),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
