/* Each limit at its edge, and just past it. */
#include "contract/suite.h"

/* Uses `name` in every way that a name can be used. */
static void assert_name_gives(const char *name, tally_status expected)
{
    tally_query_item items[] = {{.types = &name, .type_count = 1}, {.tags = &name, .tag_count = 1}};
    FAILS(expected, append_event(&(tally_event){.type = name}));
    FAILS(expected, append_event(&(tally_event){.type = "A", .tags = &name, .tag_count = 1}));
    FAILS(expected, APPEND(KEY(name), command("A", NULL)));
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        tally_condition condition = {{&items[i], 1}, 0};
        FAILS(expected == TALLY_OK ? TALLY_CONFLICT : expected, append_if("A", &condition));
        tally_cursor *cursor = NULL;
        FAILS(expected, tally_read(store, &condition.query, NULL, &cursor, &call));
        assert_true(cursor == NULL || drain(cursor).count == 1);
        tally_cursor_close(cursor);
    }
    int64_t value = 0;
    uint64_t position = 0;
    FAILS(expected, tally_counter_next(store, name, 1, &value, &call));
    FAILS(expected, tally_counter_current(store, name, &value, &call));
    FAILS(expected, tally_counter_reset(store, name, 1, &call));
    FAILS(expected, tally_checkpoint_advance(store, name, 1, NULL, &call));
    FAILS(expected, tally_checkpoint_get(store, name, &position, &call));
    FAILS(expected, tally_checkpoint_reset(store, name, 1, &call));
}

CLAIM(limit_of_a_name_counts_bytes_and_every_one_matters)
{
    const char *stem = repeated("é", TALLY_MAX_NAME_BYTES / 2 - 1);
    assert_name_gives(text("%sxx", stem), TALLY_OK);
    assert_name_gives(text("%sxy", stem), TALLY_OK);
    assert_name_gives(text("%sxxx", stem), TALLY_INVALID);
    assert_contains(call.message, "512");
    assert_string_equal(counters_of(store), text("%sxx=1 %sxy=1 ", stem, stem));
}

CLAIM(limit_of_a_name_holds_for_type_and_tag_together)
{
    const char *longest =
        text("%s %s", repeated("A", TALLY_MAX_NAME_BYTES), repeated("\"", TALLY_MAX_NAME_BYTES));
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, command(longest, unless(longest, 0))));
    OK(tally_txn_flush(txn, &call));
    OK(commit(txn));
    assert_read(longest, NULL, longest);
}

CLAIM(name_must_be_printable_utf8_and_not_empty)
{
    const char *bad[] = {"",     "a\n",  "\ta",      "\x01",         "a\x7f",           "\xc2\x85",
                         "\xff", "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_name_gives(bad[i], TALLY_INVALID);
    }
    assert_log("");
    assert_string_equal(counters_of(store), "");
}

CLAIM(limit_of_tags_counts_distinct_ones)
{
    const char *most = "A";
    for (int i = 0; i < TALLY_MAX_TAGS; i++) {
        most = text("%s t%d", most, i);
    }
    FAILS(TALLY_INVALID, append_if(text("%s one-more", most), NULL));
    assert_contains(call.message, "64");
    OK(APPEND(KEY("k"), command(text("%s t0 t63", most), NULL)));
    assert_read("t63", NULL, most);
    assert_read(subject->slow ? "t0 t63" : most, NULL, most);
    assert_read("t0 one-more", NULL, "");
}

CLAIM(limit_of_a_payload_counts_data_and_metadata)
{
    tally_event *largest = event("A x");
    set_metadata(largest, "[1]");
    set_bytes(largest, TALLY_MAX_PAYLOAD_BYTES - 2);
    FAILS(TALLY_INVALID, append_event(largest));
    assert_contains(call.message, "1000000");

    set_bytes(largest, TALLY_MAX_PAYLOAD_BYTES - 3);
    append("Before x");
    OK(append_event(largest));
    append("After x");
    assert_found(read_events("A", NULL), (tally_command){largest, 1, NULL});
    assert_read("x", READ(.backwards = true), "After x | A x | Before x");
}

CLAIM(limit_of_a_payload_leaves_out_spacing)
{
    const char *filling = repeated("x", TALLY_MAX_PAYLOAD_BYTES - 4);
    tally_event *largest = event("A");
    set_metadata(largest, text("[\"%s \"]", filling));
    FAILS(TALLY_INVALID, append_event(largest));
    set_metadata(largest, text("[ \"%s\" ]\n", filling));
    OK(append_event(largest));
    assert_int_equal(read_events("", NULL).events[0].metadata_size, TALLY_MAX_PAYLOAD_BYTES);
}

static const char *nested(size_t depth)
{
    return text("%s{\"[\":\"[[\"}%s", repeated("[", depth - 1), repeated("]", depth - 1));
}

CLAIM(limit_of_json_depth_holds_for_data_and_for_metadata)
{
    tally_event *events = event("Deepest | Data | Metadata");
    set_data(&events[0], nested(TALLY_MAX_JSON_DEPTH));
    set_metadata(&events[0], nested(TALLY_MAX_JSON_DEPTH));
    set_data(&events[1], nested(TALLY_MAX_JSON_DEPTH + 1));
    set_metadata(&events[2], nested(TALLY_MAX_JSON_DEPTH + 1));
    OK(append_event(&events[0]));
    FAILS(TALLY_INVALID, append_event(&events[1]));
    FAILS(TALLY_INVALID, append_event(&events[2]));
    assert_contains(call.message, "100");
    assert_found(read_events("", NULL), (tally_command){events, 1, NULL});
}

CLAIM(limit_of_query_items_holds_for_reads_and_conditions)
{
    tally_query_item *items = ARRAY(tally_query_item, TALLY_MAX_QUERY_ITEMS + 1);
    for (size_t i = 0; i <= TALLY_MAX_QUERY_ITEMS; i++) {
        items[i] = query(text("A t%zu", i % scaled(SIZE_MAX, 4)))->items[0];
    }
    items[TALLY_MAX_QUERY_ITEMS - 1] = query("last")->items[0];
    tally_condition most = {{items, TALLY_MAX_QUERY_ITEMS}, 0};
    OK(append_if("B last | B t0", &most));
    FAILS(TALLY_CONFLICT, append_if("C", &most));
    assert_string_equal(found_words(read_from(store, &most.query, NULL)), "B last");

    tally_cursor *cursor = NULL;
    most.query.item_count++;
    FAILS(TALLY_INVALID, append_if("C", &most));
    FAILS(TALLY_INVALID, tally_read(store, &most.query, NULL, &cursor, &call));
    assert_contains(call.message, "1000");
}

CLAIM(limit_of_positions_holds_for_checkpoints)
{
    FAILS(TALLY_INVALID, tally_checkpoint_advance(store, "p", TALLY_MAX_POSITION + 1, NULL, &call));
    FAILS(TALLY_INVALID, tally_checkpoint_reset(store, "p", UINT64_MAX, &call));
    FAILS(TALLY_INVALID, tally_checkpoint_wait(store, "p", TALLY_MAX_POSITION + 1, &call));
    assert_string_equal(checkpoints_of(store), "");
}

CLAIM(append_of_many_megabytes_is_stored_whole_or_refused_whole)
{
    size_t count = scaled(24, 10);
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        events[i] = *event("A x");
        set_bytes(&events[i], 500000 + i);
    }
    tally_command large = {events, count, unless("x", 0)};
    if (subject->any_size) {
        OK(APPEND(NULL, large));
        assert_found(read_events("x", NULL), large);
    } else {
        FAILS(TALLY_INVALID, APPEND(NULL, large));
        assert_log("");
        OK(append_if("B x", large.condition));
    }
}
