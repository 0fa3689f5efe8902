/* Reading users' SQL, and DSQL's rules. No server is needed. */
#include "contract/words.h"
#include "sqltools/dsql_rules/script.h"

static struct call call;
static struct sql_script script;

static tally_status read_as(struct sql_script settings, struct slice sql)
{
    call_init(&call, &host_system, SECOND_US);
    sql_script_free(&script);
    script = settings;
    return sql_script_read(&script, sql, &call);
}

static tally_status read_plain(const char *sql)
{
    return read_as((struct sql_script){0}, slice_of_text(sql));
}

static tally_status read_dsql(const char *sql)
{
    return read_as((struct sql_script){.dsql_rules = true}, slice_of_text(sql));
}

/* As "1D 2W ": each statement's line and kind. */
static const char *outline(void)
{
    const char *so_far = "";
    for (size_t i = 0; i < script.count; i++) {
        so_far =
            text("%s%zu%c ", so_far, script.commands[i].line, "RWSD-"[script.commands[i].kind]);
    }
    return so_far;
}

static void each_rule_refuses_with_an_alternative_what_postgresql_takes(void **state)
{
    static const char *const cases[][2] = {
        {"CREATE TABLE t (a SERIAL)", "Tally counter"},
        {"CREATE TABLE t (a pg_catalog.\"bigserial\")", "IDENTITY"},
        {"ALTER TABLE t ADD a serial2", "SERIAL"},
        {"CREATE TABLE t (a TEXT[])", "JSONB"},
        {"CREATE TABLE t (a INT ARRAY)", "array"},
        {"CREATE TABLE t (a BYTEA PRIMARY KEY)", "key of type"},
        {"CREATE TABLE t (a INT, b JSONB, UNIQUE (a, b))", "key of type"},
        {"CREATE TABLE t (a VARCHAR(65536))", "TEXT"},
        {"CREATE TABLE t (a TEXT COLLATE \"de_DE\")", "COLLATE"},
        {"SELECT a FROM t ORDER BY a COLLATE \"de_DE\"", "COLLATE"},
        {"CREATE SEQUENCE s", "CACHE 1"},
        {"CREATE SEQUENCE s CACHE 65535", "CACHE 1"},
        {"CREATE SEQUENCE s CACHE -1", "CACHE 1"},
        {"ALTER SEQUENCE s CACHE 2", "CACHE 1"},
        {"CREATE SEQUENCE s AS INT CACHE 1", "BIGINT"},
        {"CREATE TABLE t (a BIGINT GENERATED ALWAYS AS IDENTITY)", "CACHE 1"},
        {"CREATE TABLE t (a INT GENERATED ALWAYS AS IDENTITY (CACHE 1))", "BIGINT"},
        {"CREATE TEMP TABLE t (a INT)", "temporary"},
        {"CREATE UNLOGGED TABLE t (a INT)", "unlogged"},
        {"CREATE TABLE t (a INT) PARTITION BY RANGE (a)", "partitioning"},
        {"CREATE TABLE t () INHERITS (u)", "inheritance"},
        {"CREATE MATERIALIZED VIEW v AS SELECT 1", "materialized"},
        {"REFRESH MATERIALIZED VIEW v", "materialized"},
        {"CREATE TABLE t AS SELECT 1", "INSERT ... SELECT"},
        {"SELECT 1 INTO t", "INSERT ... SELECT"},
        {"CREATE TABLE t (a INT, EXCLUDE (a WITH =))", "exclusion"},
        {"ALTER TABLE t ALTER a TYPE TEXT", "new column"},
        {"ALTER TABLE t ADD a INT DEFAULT 0", "UPDATE"},
        {"ALTER TABLE t ADD a INT NOT NULL", "UPDATE"},
        {"ALTER TABLE t ADD PRIMARY KEY (a)", "CREATE TABLE"},
        {"ALTER TABLE t ENABLE ROW LEVEL SECURITY", "row-level"},
        {"CREATE POLICY p ON t USING (true)", "row-level"},
        {"CREATE INDEX i ON t (a)", "ASYNC"},
        {"CREATE INDEX CONCURRENTLY i ON t (a)", "ASYNC"},
        {"CREATE INDEX ASYNC i ON t USING gin (a)", "USING"},
        {"CREATE INDEX ASYNC i ON t (a DESC)", "DESC"},
        {"CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION f()", "application"},
        {"CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)", "rules"},
        {"CREATE TYPE e AS ENUM ('a')", "CHECK"},
        {"CREATE TYPE e", "CHECK"},
        {"CREATE EXTENSION pgcrypto", "extensions"},
        {"CREATE DATABASE d", "schema"},
        {"CREATE FUNCTION f() RETURNS INT LANGUAGE c AS 'f'", "languages"},
        {"DO $$ BEGIN NULL; EXCEPTION WHEN others THEN NULL; END $$", "EXCEPTION"},
        {"CREATE PROCEDURE p() LANGUAGE plpgsql AS 'DECLARE c CURSOR FOR SELECT 1; BEGIN END'",
         "cursors"},
        {"TRUNCATE t", "DELETE"},
        {"MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", "ON CONFLICT"},
        {"VACUUM t", "VACUUM"},
        {"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "snapshot"},
        {"SET statement_timeout = 1", "timeout"},
        {"LOCK t", "FOR UPDATE"},
        {"SELECT 1 WHERE pg_try_advisory_lock(1)", "advisory"},
        {"SELECT * FROM t FOR SHARE", "FOR KEY SHARE"},
        {"LISTEN c", "subscription"},
        {"SELECT pg_notify('c', '')", "subscription"},
        {"DECLARE c CURSOR FOR SELECT 1", "LIMIT"},
        {"PREPARE p AS SELECT 1", "parameters"},
        {"DEALLOCATE p", "DEALLOCATE"},
        {"COPY t FROM 'file'", "INSERT"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(read_plain(cases[i][0]), call);
        if (read_dsql(cases[i][0]) != TALLY_INVALID) {
            fail_msg("not refused: %s", cases[i][0]);
        }
        assert_contains(call.message, cases[i][1]);
    }
    assert_status(read_dsql("SAVEPOINT s"), TALLY_INVALID, call);
    assert_contains(call.message, "separate transactions");
}

static void what_dsql_has_is_taken(void **state)
{
    static const char *const cases[] = {
        "CREATE TABLE serial (truncate TEXT DEFAULT 'SERIAL; CREATE TRIGGER', serial INT) -- int[]",
        "CREATE TABLE t (a UUID PRIMARY KEY, b JSONB, c BYTEA, d INT REFERENCES u)",
        "CREATE TABLE t (e VARCHAR(65535))",
        "CREATE TABLE t (a BIGINT GENERATED BY DEFAULT AS IDENTITY (CACHE 65536))",
        "CREATE SEQUENCE s AS BIGINT CACHE 1; CREATE SEQUENCE u CACHE 99999999999",
        "ALTER SEQUENCE s RESTART; ALTER TABLE t ADD a INT; ALTER TABLE t DROP a",
        "ALTER TABLE ASYNC t VALIDATE CONSTRAINT c; ALTER TABLE async ADD a INT",
        "create unique index /* a */ async if not exists i on t (lower(a)) where a <> ''",
        "CREATE VIEW v AS SELECT ARRAY[1]::int[] FROM t FOR KEY SHARE",
        ("CREATE FUNCTION f(a INT[]) RETURNS INT LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION "
         "'when'; END $$"),
        "SET TIME ZONE 'UTC'; SET enable_hashjoin = off; RESET ALL; ANALYZE t",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO r",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(read_dsql(cases[i]), call);
    }
}

static void statements_are_split_where_postgresql_would(void **state)
{
    assert_ok(read_dsql("\xef\xbb\xbf-- ;\r\nCREATE TABLE \"a;\" (b INT);;\r\n"
                        "INSERT INTO t VALUES (';', $x$;\n$x$, E'\\';', U&';'); /* ; */ SELECT 1;\n"
                        "CREATE FUNCTION f() RETURNS INT BEGIN ATOMIC SELECT CASE WHEN true THEN 1 "
                        "END; SELECT 2; END;\n"
                        "AWS IAM GRANT r TO 'arn';\rSET search_path TO a;\n"
                        "DO 'BEGIN DROP TABLE t; END'; DO 'BEGIN DELETE FROM t; END' -- last"),
              call);
    assert_string_equal(outline(), "2D 3W 4R 5D 6- 7S 8D 8W ");
    assert_ok(read_plain(" -- nothing\n"), call);
    assert_string_equal(outline(), "");
}

static void only_dsql_itself_gets_its_own_words(void **state)
{
    const char *sql = "CREATE INDEX ASYNC ON t (a); AWS IAM GRANT r TO 'arn'";
    assert_ok(read_dsql(sql), call);
    assert_string_equal(script.commands[0].text, "CREATE INDEX       ON t (a)");
    assert_ok(read_as((struct sql_script){.dsql_rules = true, .aurora = true}, slice_of_text(sql)),
              call);
    assert_string_equal(script.commands[0].text, "CREATE INDEX ASYNC ON t (a)");
    assert_string_equal(script.commands[0].table, "t");
    assert_string_equal(outline(), "1D 1D ");
}

static void fault_is_found_on_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"CREATE TABLE t (\n a SERIAL)", "SERIAL"},
        {"ALTER TABLE t\n ADD a INT NOT NULL", "NOT NULL"},
        {"SELECT 'éééééééééééé' FROM t\n WHERE WHERE", "syntax error"},
        {"SELECT 1;\n 'open\n\n", "unterminated"},
        {"SELECT 1;\n garbage;", "syntax error"},
        {"SELECT 1;\n COMMIT", "Tally begins and ends"},
        {"SELECT 1;\n SELECT '\xe9'", "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(read_dsql(text("-- éééé\nSELECT 'é';\n%s", cases[i][0])), TALLY_INVALID,
                      call);
        assert_contains(call.message, cases[i][1]);
        assert_int_equal(script.bad_line, 4);
    }
    assert_status(read_as((struct sql_script){0}, (struct slice){(const uint8_t *)"S\0E\0", 4}),
                  TALLY_INVALID, call);
    assert_contains(call.message, "UTF-8");
}

static void newer_postgresql_judges_syntax_itself(void **state)
{
    struct slice sql = slice_of_text("SELECT syntax of a later release");
    assert_ok(read_as((struct sql_script){.server_version = 99}, sql), call);
    assert_string_equal(outline(), "1D ");
    assert_status(read_as((struct sql_script){.dsql_rules = true, .server_version = 99}, sql),
                  TALLY_INVALID, call);
}

static void depth_is_refused_and_length_is_not(void **state)
{
    const char *chains[] = {"+1",
                            "::int",
                            "+f(1,2)",
                            " UNION SELECT 1,2",
                            " IS NULL",
                            "+CASE WHEN a OR b THEN 1 END",
                            " BETWEEN 1 AND 2 IS TRUE"};
    for (size_t i = 0; i < COUNT_OF(chains); i++) {
        assert_ok(read_dsql(text("SELECT 1%s", repeated(chains[i], 300))), call);
        assert_status(read_dsql(text("SELECT 1%s", repeated(chains[i], 5000))), TALLY_INVALID,
                      call);
        assert_contains(call.message, "too deeply");
    }
    assert_status(read_dsql(text("SELECT %s", repeated("(", 5000))), TALLY_INVALID, call);
    assert_ok(read_dsql(text("INSERT INTO t VALUES %s(0)", repeated("('a'::text, -1),", 3000))),
              call);
    assert_ok(read_dsql(text("SELECT %strue", repeated("a = 1 OR ", 3000))), call);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_refuses_with_an_alternative_what_postgresql_takes),
        cmocka_unit_test(what_dsql_has_is_taken),
        cmocka_unit_test(statements_are_split_where_postgresql_would),
        cmocka_unit_test(only_dsql_itself_gets_its_own_words),
        cmocka_unit_test(fault_is_found_on_its_line),
        cmocka_unit_test(newer_postgresql_judges_syntax_itself),
        cmocka_unit_test(depth_is_refused_and_length_is_not),
    };
    test_select(argc, argv);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    sql_script_free(&script);
    words_forget();
    return failed != 0;
}
