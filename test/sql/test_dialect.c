/* DSQL's limits: refused with dialect=dsql, and none without it. */
#include "sql/sql_suite.h"

#define TABLE "CREATE TABLE t (a INT PRIMARY KEY, b TEXT, c TEXT, d BYTEA)"

static void assert_beyond(tally_status status, const char *limit)
{
    FAILS(in_dialect() ? TALLY_INVALID : TALLY_OK, status);
    assert_contains(call.message, in_dialect() ? limit : "");
}

static void assert_transaction_beyond(const char *statements, const char *limit)
{
    const char *before = text("%s", ADMIN("SELECT count(*) FROM t"));
    assert_beyond(transact(statements), limit);
    if (in_dialect()) {
        assert_string_equal(ADMIN("SELECT count(*) FROM t"), before);
    }
    ADMIN("TRUNCATE t");
}

CLAIM(transaction_changes_3000_rows_at_most)
{
    ADMIN(TABLE);
    OK(transact("INSERT INTO t SELECT generate_series(1, 3000) | SELECT * FROM t"));
    assert_transaction_beyond("DELETE FROM t | INSERT INTO t VALUES (0)", "3000 rows");
    assert_transaction_beyond(
        "WITH w AS (INSERT INTO t SELECT generate_series(0, 3000) RETURNING a) SELECT 1",
        "3000 rows");
}

CLAIM(transaction_writes_10_mib_at_most_however_well_they_compress)
{
    ADMIN(TABLE);
    OK(transact("INSERT INTO t SELECT generate_series(1, 10), repeat('x', 1000000)"));
    assert_transaction_beyond("INSERT INTO t SELECT generate_series(11, 21), repeat('x', 1000000)",
                              "10 MiB");
    assert_transaction_beyond(text("INSERT INTO t VALUES (1, '%s')", repeated("x", MIB + 1)),
                              "1 MiB in a column");
    assert_transaction_beyond("INSERT INTO t SELECT 1, x, x, x::bytea FROM repeat('x', 800000) x",
                              "2 MiB in a row");
}

CLAIM(ddl_has_a_transaction_to_itself)
{
    OK(transact(TABLE));
    assert_transaction_beyond("CREATE TABLE u (a INT) | CREATE TABLE v (a INT)", "DDL");
    assert_transaction_beyond("INSERT INTO t VALUES (1) | CREATE TABLE w (a INT)", "DDL");
    assert_transaction_beyond("TRUNCATE t", "use DELETE");
}

CLAIM(index_is_async_and_within_the_limits_of_keys)
{
    if (!in_dialect()) {
        skip();
    }
    ADMIN(TABLE);
    OK(transact("CREATE UNIQUE INDEX ASYNC by_b ON t (b) INCLUDE (d)"));
    OK(transact("AWS IAM GRANT app TO 'arn:aws:iam::123456789012:role/app'"));
    assert_string_equal(ADMIN("SELECT 'by_b'::regclass"), "by_b");
    assert_beyond(transact("CREATE INDEX ASYNC ON t (d)"), "a key of type bytea");
    assert_beyond(transact("CREATE INDEX ASYNC ON t (a, a, a, a, a, a, a, a, a)"), "8 columns");
    const char *columns = "c0 INT";
    for (int i = 1; i < 256; i++) {
        columns = text("%s, c%d INT", columns, i);
    }
    assert_beyond(transact(text("CREATE TABLE wide (%s)", columns)), "255 columns");
}

static tally_status append_many_tags(struct racer *racer)
{
    return tally_append(store, &((tally_command *)racer->context)[racer->index], 1, NULL, NULL,
                        &racer->call);
}

CLAIM(appends_that_fit_alone_are_never_refused_for_sharing)
{
    tally_command *commands = ARRAY(tally_command, 16);
    for (size_t i = 0; i < 16; i++) {
        tally_event *events = ARRAY(tally_event, 400);
        for (size_t j = 0; j < 400; j++) {
            events[j] = *event(text("T%zu.%zu t%zu.%zu", i, j, i, j));
        }
        commands[i] = (tally_command){events, 400, NULL};
    }
    assert_all_ok(race(16, append_many_tags, commands), 16);
}
