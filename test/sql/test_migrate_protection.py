"""A migration cannot drop, empty or alter Tally's tables."""

from conftest import Database

HARMFUL = """
DROP TABLE IF EXISTS mine, {schema}."_blocks_counters" CASCADE
DROP INDEX _tally_chunks_pkey
TRUNCATE mine, _TALLY_CHUNKS
DELETE FROM _blocks_counters WHERE name = 'n'
WITH gone AS (DELETE FROM _tally_postings RETURNING 1) SELECT 1
UPDATE _blocks_counters SET value = 0
UPDATE _tally_log SET head = 0 WHERE id = 1
INSERT INTO _migrations (name) VALUES ('9.sql')
MERGE INTO _blocks_counters USING mine ON true WHEN MATCHED THEN DELETE
ALTER TABLE _blocks_counters ALTER value TYPE INT
ALTER TABLE _blocks_counters RENAME TO old
ALTER TABLE mine RENAME TO _blocks_counters
ALTER TABLE _tally_log SET SCHEMA public
CREATE TABLE _tally_log (a INT)
CREATE TEMP VIEW _blocks_counters AS SELECT 1
CREATE TABLE child () INHERITS (_blocks_counters)
CREATE UNIQUE INDEX ON _blocks_counters (value)
CREATE RULE r AS ON INSERT TO _tally_chunks DO INSTEAD NOTHING
DROP SCHEMA {schema} CASCADE
ALTER SCHEMA {schema} RENAME TO old
DROP OWNED BY nobody
DO $$ BEGIN EXECUTE 'DROP TABLE IF EXISTS "{schema}"._blocks_counters'; END $$
DO $$ BEGIN DROP SCHEMA IF EXISTS {schema} CASCADE; END $$
""".strip().splitlines()


def test_each_harmful_statement_is_refused_in_one_run(postgres: Database) -> None:
    postgres.write({"1.sql": ";\n".join(HARMFUL).format(schema=postgres.schema)})
    causes = postgres.migrate(status=2)[1].splitlines()
    lines = [cause.split(": ")[1] for cause in causes if "Tally's" in cause]
    assert lines == [f"migrations/1.sql, line {n + 1}" for n in range(len(HARMFUL))]
    assert postgres.tables() == []


def test_harm_that_shows_only_when_it_runs_is_rolled_back(postgres: Database) -> None:
    postgres.migrate()
    postgres.tally("counter", "next", "n")
    for verb in "DROP TABLE %I", "TRUNCATE %I", "DELETE FROM %I", "ALTER TABLE %I DROP value":
        block = f"DO $$ BEGIN EXECUTE format('{verb}', '_blocks' || '_counters'); END $$"
        postgres.write({"1.sql": block})
        assert "was rolled back" in postgres.migrate(status=2)[1]
    assert postgres.tally("counter", "next", "n") == "2\n"


def test_file_may_read_the_tables_and_start_a_counter(database: Database) -> None:
    database.write(
        {
            "1.sql": f"CREATE SCHEMA {database.schema};"
            "CREATE TABLE IF NOT EXISTS _blocks_counters (name TEXT PRIMARY KEY, value BIGINT);"
            "INSERT INTO _blocks_counters VALUES ('n', 40);"
            "UPDATE _blocks_counters SET value = value + 1 WHERE name = 'n';"
            "CREATE VIEW v AS SELECT * FROM _blocks_counters; DROP VIEW v;"
            f"GRANT SELECT ON ALL TABLES IN SCHEMA {database.schema} TO postgres"
        }
    )
    database.migrate()
    assert database.tally("counter", "next", "n") == "42\n"
