/* Appends that share a commit: each must fare as it would have alone. */
#include "internal/json_append.h"
#include "support/test.h"

#define CLAIM(tag)                                                                                 \
    "{\"events\":[{\"type\":\"A\",\"tags\":[\"" tag "\"]}],"                                       \
    "\"condition\":{\"failIfEventsMatch\":{\"items\":[{\"tags\":[\"" tag "\"]}]}}}\n"

static const struct {
    const char *text;
    const char *key;
    tally_status status;
    tally_receipt receipt;
} cases[] = {
    {CLAIM("a") CLAIM("b"), NULL, TALLY_OK, {1, 2}},
    {CLAIM("c") CLAIM("b"), NULL, TALLY_CONFLICT, {.conflict_command = 1, .conflict_position = 2}},
    {CLAIM("c"), "k", TALLY_OK, {3, 3}},
    {CLAIM("c"), "k", TALLY_OK, {3, 3, .repeated = true}},
    {CLAIM("d"), "k", TALLY_INVALID},
    {CLAIM("d"), NULL, TALLY_OK, {4, 4}},
};

static void expect_results(size_t group_size)
{
    tally_store *store = NULL;
    tally_call call = TALLY_CALL();
    struct json_append *appends[COUNT_OF(cases)];
    assert_ok(tally_open("memory:", NULL, &store, &call), call);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tally_append_options options = TALLY_APPEND_OPTIONS(.key = cases[i].key);
        assert_ok(json_append_begin(store, &options, &appends[i], &call), call);
        assert_ok(json_append_feed(appends[i], slice_of_text(cases[i].text)), call);
        assert_true(json_append_finish(appends[i]));
    }
    for (size_t i = 0; i < COUNT_OF(cases); i += group_size) {
        json_append_commit_many(appends + i, group_size);
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tally_receipt receipt;
        const tally_receipt *expected = &cases[i].receipt;
        assert_status(json_append_commit(appends[i], &receipt), cases[i].status, call);
        assert_int_equal(receipt.first, expected->first);
        assert_int_equal(receipt.last, expected->last);
        assert_int_equal(receipt.repeated, expected->repeated);
        assert_int_equal(receipt.conflict_command, expected->conflict_command);
        assert_int_equal(receipt.conflict_position, expected->conflict_position);
        json_append_close(appends[i]);
    }
    tally_close(store);
}

static void results_do_not_depend_on_who_shares_a_commit(void **state)
{
    expect_results(1);
    expect_results(2);
    expect_results(COUNT_OF(cases));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_do_not_depend_on_who_shares_a_commit),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
