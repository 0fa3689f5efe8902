#include "base/settings.h"
#include "support/test.h"

struct values {
    const char *region;
    uint64_t lease_ms;
};

static const struct setting table[] = {
    {"region", offsetof(struct values, region)},
    {"lease_ms", offsetof(struct values, lease_ms), .initial = 50, .least = 10, .most = 100},
};

static struct values values;
static struct arena arena;
static struct call call;

static tally_status parse(const char *query, struct buffer *others)
{
    arena_clear(&arena);
    call_init(&call, &host_system, 0);
    return settings_parse(query, table, COUNT_OF(table), &values, others, &arena, &call);
}

static void settings_are_unescaped_or_take_their_defaults(void **state)
{
    assert_ok(parse("region=a%2Fb%26c+d&&lease_ms=100", NULL), call);
    assert_string_equal(values.region, "a/b&c+d");
    assert_int_equal(values.lease_ms, 100);
    assert_ok(parse(NULL, NULL), call);
    assert_null(values.region);
    assert_int_equal(values.lease_ms, 50);
}

static void bad_value_is_refused_by_its_name_and_never_quoted(void **state)
{
    const char *bad[] = {"lease_ms=9", "lease_ms=101",      "lease_ms=secret",     "lease_ms",
                         "lease_ms=",  "lease_ms=secret%4", "lease_ms=10%00secret"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_status(parse(bad[i], NULL), TALLY_INVALID, call);
        assert_contains(call.message, "lease_ms");
        assert_null(strstr(call.message, "secret"));
    }
}

static void unknown_setting_is_refused_or_passed_on_as_written(void **state)
{
    assert_status(parse("regio=secret", NULL), TALLY_INVALID, call);
    assert_string_equal(call.message,
                        "the URL has an unknown setting \"regio\"; known are region, lease_ms");
    struct buffer others = {0};
    assert_ok(parse("a=%20&region=r&b", &others), call);
    assert_string_equal(buffer_text(&others), "a=%20&b");
    buffer_free(&others);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_are_unescaped_or_take_their_defaults),
        cmocka_unit_test(bad_value_is_refused_by_its_name_and_never_quoted),
        cmocka_unit_test(unknown_setting_is_refused_or_passed_on_as_written),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
