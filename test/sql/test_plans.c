/* The plans that the engine's statements get from a planner with its own settings, as on DSQL. */
#include "engines/postgres/postgres.h"

/* Last, since its variables have the names of the library's parameters. */
#include "sql/sql_suite.h"

/* As on DSQL, the names have the database's collation. */
static const char fill[] =
    "ALTER TABLE _blocks_counters ALTER name TYPE TEXT COLLATE \"default\";"
    "ALTER TABLE _tally_checkpoints ALTER name TYPE TEXT COLLATE \"default\";"
    "ALTER TABLE _tally_entries ALTER name TYPE TEXT COLLATE \"default\";"
    "CREATE VIEW n AS SELECT generate_series(1, 30000) i;"
    "INSERT INTO _tally_chunks SELECT i, repeat('x', 100)::bytea FROM n;"
    "INSERT INTO _tally_postings SELECT i % 2 * i, i, 'checksum' FROM n;"
    "INSERT INTO _blocks_counters SELECT 'c' || i, i FROM n;"
    "INSERT INTO _tally_checkpoints SELECT 'c' || i, i FROM n;"
    "INSERT INTO _tally_entries SELECT 1, 'c' || i, i, 1 FROM n;"
    "UPDATE _tally_log SET head = 30000;"
    "ANALYZE _tally_log, _tally_chunks, _tally_postings, _blocks_counters, _tally_checkpoints,"
    " _tally_entries";

/* Whether the plan reads a whole table but the head row's, by itself or for a join. */
static bool scans_a_table(const char *plan)
{
    for (const char *at = plan; (at = strstr(at, "Seq Scan on ")) != NULL; at++) {
        if (strncmp(at, "Seq Scan on _tally_log", strlen("Seq Scan on _tally_log")) != 0) {
            return true;
        }
    }
    return strstr(plan, "Hash Cond") != NULL || strstr(plan, "Merge Cond") != NULL;
}

/* Whether a plan made for some values, or the one for any, scans a table. */
static bool may_scan(const char *statement)
{
    const char *prepare = text("PREPARE p AS %s;", statement);
    const char *values = text(
        "%s",
        ADMIN("%s SELECT coalesce('(' || string_agg(quote_literal(CASE WHEN t::text LIKE '%%[]'"
              " THEN '{11,12,13}' ELSE '32' END), ',') || ')', '')"
              " FROM pg_prepared_statements, unnest(parameter_types) t WHERE name = 'p'",
              prepare));
    bool scans = false;
    for (int generic = 0; generic < 2; generic++) {
        scans |=
            scans_a_table(ADMIN("%s SET plan_cache_mode TO force_%s_plan; EXPLAIN EXECUTE p %s",
                                prepare, generic ? "generic" : "custom", values));
    }
    return scans;
}

static const char *listing(enum register_kind kind, bool bounded, bool aurora)
{
    struct register_range range = {.kind = kind, .below.text = {bounded ? 'z' : '\0'}};
    struct buffer built = {0};
    sql_put_listing(&built, &range, aurora);
    const char *statement = text("%s", buffer_text(&built));
    buffer_free(&built);
    return statement;
}

CLAIM(statements_for_dsql_go_by_primary_keys_without_planner_settings)
{
    if (!in_dialect()) {
        skip();
    }
    admin_run(store_url(), fill);
    const char *scanning = "";
    for (enum sql_statement i = SQL_GET_HEAD_ROW; i < SQL_STATEMENT_COUNT; i++) {
        scanning =
            may_scan(sql_statements[i]) ? text("%s%s\n", scanning, sql_statements[i]) : scanning;
    }
    const enum register_kind kinds[] = {REGISTER_COUNTER, REGISTER_CHECKPOINT, REGISTER_KEY};
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        const char *statement = listing(kinds[i / 2], i % 2, true);
        scanning = may_scan(statement) ? text("%s%s\n", scanning, statement) : scanning;
    }
    bool collation_scans = may_scan(listing(REGISTER_COUNTER, false, false));
    ADMIN(
        "TRUNCATE _tally_chunks, _tally_postings, _tally_entries; UPDATE _tally_log SET head = 0");
    assert_string_equal(scanning, "");
    assert_true(collation_scans); /* so the test can tell, and DSQL must not be given that one */
}

CLAIM(planner_settings_are_made_only_where_dsql_is_not_emulated)
{
    ADMIN("CREATE TABLE seen (settings TEXT); CREATE FUNCTION see() RETURNS trigger"
          " LANGUAGE plpgsql AS $$BEGIN INSERT INTO seen SELECT count(*) FROM pg_settings WHERE"
          " category LIKE 'Query Tuning%%' AND name <> 'jit' AND setting <> reset_val;"
          " RETURN NULL; END$$; CREATE TRIGGER see AFTER INSERT ON _tally_chunks"
          " EXECUTE FUNCTION see()");
    append("A");
    assert_string_equal(ADMIN("TABLE seen"), in_dialect() ? "0" : "5");
}
