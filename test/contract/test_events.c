/* What goes in comes out. */
#include <time.h>

#include "contract/suite.h"

static tally_event stored(const tally_event *given)
{
    OK(append_event(given));
    struct found found = read_events("", READ(.after = receipt.first - 1));
    assert_int_equal(found.count, 1);
    assert_int_equal(found.events[0].position, receipt.first);
    return found.events[0];
}

CLAIM(event_comes_back_whole)
{
    tally_event *events = event("Whole z a m | Bare | Bytes x | Empty | Meta | Null");
    set_data(&events[0], "{\"seat\":3,\"seat\":[true,null]}");
    set_metadata(&events[0], "{\"by\":\"web\"}");
    set_bytes(&events[2], 3000);
    set_bytes(&events[3], 0);
    set_metadata(&events[4], "0");
    set_data(&events[5], "null");
    tally_command all = {events, 6, NULL};
    OK(APPEND(NULL, all));
    reopen();
    assert_found(read_events("", NULL), all);
}

CLAIM(event_tags_keep_their_order_and_lose_repeats)
{
    append("A z a z m a");
    assert_log("A z a m");
    assert_read("z z", NULL, "A z a m");
}

CLAIM(event_json_is_kept_as_written_but_for_its_spacing)
{
    tally_event *given = event("A");
    set_data(given, " [ 1.10 , -0 ,\r\n\t1E+400, 12345678901234567890123456789 , { \"b\" : 1 , "
                    "\"a\" : \" x \\\" \\\\\" } , \"\\u00e9\\ud800\\u0000é\\/\" ]\n");
    set_metadata(given, "{ }");
    tally_event back = stored(given);
    assert_string_equal(back.data, "[1.10,-0,1E+400,12345678901234567890123456789,{\"b\":1,"
                                   "\"a\":\" x \\\" \\\\\"},\"\\u00e9\\ud800\\u0000é\\/\"]");
    assert_string_equal(back.metadata, "{}");
}

CLAIM(event_json_strings_end_at_a_quote_after_an_even_number_of_backslashes)
{
    tally_event *given = event("A");
    set_data(given, "[ \"\" , \"\\\\\" , \"\\\" \" , \"\\\\\\\" \\\"\\\" \\\\\\\\\" , \" \" ]");
    assert_string_equal(stored(given).data,
                        "[\"\",\"\\\\\",\"\\\" \",\"\\\\\\\" \\\"\\\" \\\\\\\\\",\" \"]");
}

CLAIM(event_json_ends_at_its_size)
{
    tally_event back = stored(&(tally_event){
        .type = "A", .data = "123", .data_size = 2, .metadata = "[]]", .metadata_size = 2});
    assert_string_equal(back.data, "12");
    assert_string_equal(back.metadata, "[]");
}

static void assert_refused_as_json(const char *const *malformed, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tally_event *events = event("A | B");
        set_data(&events[0], malformed[i]);
        set_metadata(&events[1], malformed[i]);
        FAILS(TALLY_INVALID, append_event(&events[0]));
        assert_contains(call.message, "data");
        FAILS(TALLY_INVALID, append_event(&events[1]));
        assert_contains(call.message, "metadata");
    }
}

CLAIM(event_with_malformed_json_is_refused)
{
    const char *malformed[] = {"",      " ",       "{",      "[1,]",     "1 2",     "{} {}",
                               "{a:1}", "'a'",     "01",     "1.",       "NaN",     "tru e",
                               "\"a",   "\"\\x\"", "\"\n\"", "\"\xff\"", "/* */ 1", "{\"a\":1}}"};
    assert_refused_as_json(malformed, COUNT_OF(malformed));
    FAILS(TALLY_INVALID, append_event(&(tally_event){.type = "A", .data = "1\0", .data_size = 2}));
    assert_log("");
}

CLAIM(event_json_with_an_open_string_after_its_value_is_refused)
{
    const char *malformed[] = {"\"a\" \"b", "1\"", "{}\",\\\"", "[] \"\\"};
    assert_refused_as_json(malformed, COUNT_OF(malformed));
    assert_log("");
}

CLAIM(event_json_with_a_control_character_for_spacing_is_refused)
{
    const char *malformed[] = {"\f1", "[1,\v2]", "{}\f"};
    assert_refused_as_json(malformed, COUNT_OF(malformed));
    assert_log("");
}

CLAIM(event_gets_its_position_and_time_from_the_store)
{
    int64_t before_s = time(NULL);
    tally_event back = stored(&(tally_event){.type = "A", .position = 99, .time_us = 5});
    assert_int_equal(back.position, 1);
    assert_in_range(back.time_us / 1000000, before_s - 1, time(NULL) + 1);
}

CLAIM(event_that_is_bad_is_named_and_spoils_its_whole_append)
{
    tally_event *events = event("C | D | E");
    set_data(&events[2], "{");
    FAILS(TALLY_INVALID, APPEND(NULL, command("A | B", NULL), {events, 3, NULL}));
    assert_contains(call.message, "command 2");
    assert_contains(call.message, "event 3");
    assert_log("");
}

CLAIM(append_without_events_is_bad_input)
{
    tally_command empty = {event("A"), 0, NULL};
    FAILS(TALLY_INVALID, tally_append(store, &empty, 0, NULL, NULL, &call));
    FAILS(TALLY_INVALID, APPEND(NULL, empty));
    FAILS(TALLY_INVALID, APPEND(NULL, command("A", NULL), empty));
    FAILS(TALLY_INVALID, APPEND(NULL, empty, command("A", NULL)));
    assert_log("");
}

CLAIM(append_reports_its_first_and_last_positions)
{
    uint64_t earlier = append("A");
    OK(APPEND(NULL, command("B | C", NULL), command("D", NULL)));
    struct found found = read_events("", READ(.after = earlier));
    assert_found(found, command("B | C | D", NULL));
    assert_int_equal(receipt.first, found.events[0].position);
    assert_int_equal(receipt.last, found.events[2].position);
    assert_false(receipt.repeated);
}

/* Names that an engine might confuse by joining, folding, trimming or quoting them. */
static const char *const awkward[] = {
    "a",   "a#b",    "a:b",  "a=b",    "A",    "a ",     "é",   "e\xcc\x81", "'",  "\"",
    "a\\", "日本語", "a#",   "#a",     "b",    " a",     "a%",  "a_b",       "%",  "a/b",
    "a,b", "{a,b}",  "NULL", "'); --", "$1",   "_SEQ",   "1",   "1.0",       "01", "\\u0061",
    "😀",   "שלום",   "ａ",   "a%23b",  "a\"b", "a\\\"b", "a|b", "a\xc2\xa0",
};

CLAIM(names_with_punctuation_or_other_scripts_stay_distinct)
{
    size_t count = scaled(COUNT_OF(awkward), 12);
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        events[i] = (tally_event){awkward[i], &awkward[(i + 1) % count], 1};
    }
    OK(APPEND(NULL, {events, count, NULL}));
    for (size_t i = 0; i < count; i++) {
        tally_query_item by_type = {.types = &events[i].type, .type_count = 1};
        tally_query_item by_tag = {.tags = events[i].tags, .tag_count = 1};
        tally_command alone = {&events[i], 1, NULL};
        assert_found(read_from(store, &(tally_query){&by_type, 1}, NULL), alone);
        assert_found(read_from(store, &(tally_query){&by_tag, 1}, NULL), alone);
    }
}

CLAIM(names_do_not_run_together_across_type_and_tag)
{
    append("A#b c | A:b c | A=b c | Ab c | A b,c");
    OK(append_if("Z", unless("A b#c | A b:c | A b=c | A bc | A b c", 0)));
    assert_read("A b#c | A b:c | A b=c | A bc | A b c", NULL, "");
}

CLAIM(names_of_counters_and_checkpoints_stay_distinct)
{
    size_t count = scaled(COUNT_OF(awkward), 6);
    OK(APPEND(NULL, bulk("A", 100, 8)));
    for (size_t i = 0; i < count; i++) {
        uint64_t position = 0;
        assert_int_equal(counter_next(awkward[i], 1), 1);
        OK(tally_checkpoint_advance(store, awkward[i], 100 - i, &position, &call));
        assert_int_equal(position, 100 - i);
    }
}
