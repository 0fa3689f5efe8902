/* Reading URLs. Nothing is connected to. */
#include "engines/postgres/client/config.h"
#include "support/test.h"

static struct call call;
static struct sql_config config;

static tally_status parse(const char *url)
{
    call_init(&call, &host_system, SECOND_US);
    sql_config_free(&config);
    config = (struct sql_config){0};
    return sql_config_parse(url, &config, &call);
}

/* What libpq will take `keyword` to be. */
static const char *value_of(const char *keyword)
{
    const char *value = sql_config_get(&config, keyword);
    return value == NULL ? "" : value;
}

static void own_settings_are_kept_and_the_rest_go_to_libpq(void **state)
{
    assert_ok(parse("postgresql://u:p?%40@h:1/d?sslmode=require&dialect=dsql&schema=a%20b"), call);
    assert_true(config.dsql_rules && !config.aurora);
    assert_string_equal(config.schema, "a b");
    assert_string_equal(value_of("password"), "p?@");
    assert_string_equal(value_of("sslmode"), "require");
    assert_ok(parse("postgres://"), call);
    assert_false(config.dsql_rules);
    assert_true(config.recycle_ms <= 55 * 60000);
}

static void dsql_finds_its_region_in_the_host_name(void **state)
{
    assert_ok(parse("dsql://abcdefghijklmnopqrstuvwxyz.dsql.us-east-1.on.aws"), call);
    assert_string_equal(config.region, "us-east-1");
    assert_string_equal(config.role, "admin");
    assert_string_equal(value_of("sslmode"), "verify-full");
    assert_string_equal(value_of("dbname"), "postgres");
    assert_ok(parse("dsql://app@abc.dsql-fnh4.eu-west-2.on.aws/"), call);
    assert_string_equal(config.region, "eu-west-2");
    assert_string_equal(config.role, "app");
    assert_ok(parse("dsql://abc.dsql.us-east-1.on.aws?region=us-east-2"), call);
    assert_string_equal(config.region, "us-east-2");
}

static void bad_url_names_its_fault_and_never_its_password(void **state)
{
    static const char *const cases[][2] = {
        {"postgres://u:secret%zz@h", "percent-encoded"},
        {"postgres://u:secret@[::1/d", "malformed"},
        {"postgres://u:secret/more@h", "%2F"},
        {"postgres://u:more@secret@h", "%40"},
        {"postgres://u:secret@h?dialekt=dsql", "dialekt"},
        {"postgres://h?password=secret=more", "malformed"},
        {"postgres://u:secret@h?dialect=mysql", "dialect"},
        {"postgres://h?pool_size=0", "pool_size"},
        {"postgres://h?region=us-east-1", "dsql://"},
        {"dsql://", "one host"},
        {"dsql://cluster.example", "region="},
        {"dsql://admin:secret@a.dsql.us-east-1.on.aws", "no password"},
        {"dsql://a.dsql.us-east-1.on.aws?sslmode=require", "verify-full"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(parse(cases[i][0]), TALLY_INVALID, call);
        assert_contains(call.message, cases[i][1]);
        assert_null(strstr(call.message, "secret"));
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_settings_are_kept_and_the_rest_go_to_libpq),
        cmocka_unit_test(dsql_finds_its_region_in_the_host_name),
        cmocka_unit_test(bad_url_names_its_fault_and_never_its_password),
    };
    test_select(argc, argv);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    sql_config_free(&config);
    return failed != 0;
}
