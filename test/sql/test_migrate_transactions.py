"""Which of a file's statements commit together."""

import pytest
from conftest import Database

PARTLY_DONE = 5
CREATE = "CREATE TABLE t (a INT PRIMARY KEY);\n"
FAIL = "SELECT 1 / 0;\n"


def test_file_is_one_transaction_on_postgresql(postgres: Database) -> None:
    postgres.write({"1.sql": CREATE + "INSERT INTO t VALUES (3), (4)"})
    postgres.migrate()
    rebuild = (
        "CREATE TEMP TABLE old ON COMMIT DROP AS TABLE t; TRUNCATE t; ANALYZE t; SAVEPOINT s;"
        "INSERT INTO t SELECT a * 5 FROM old;"
    )
    for ending, status, rows in (FAIL, 2, ["3", "4"]), ("", 0, ["15", "20"]):
        postgres.write({"2.sql": rebuild + ending})
        postgres.migrate(status=status)
        assert postgres.sql("SELECT a FROM t ORDER BY a") == rows


def test_new_enum_value_is_committed_before_its_use(postgres: Database) -> None:
    postgres.write(
        {
            "1.sql": "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (a mood)",
            "2.sql": "ALTER TYPE mood ADD VALUE 'glad'; INSERT INTO t VALUES ('glad')",
        }
    )
    postgres.migrate()
    assert postgres.sql("TABLE t") == ["glad"]


@pytest.mark.parametrize(
    ("name", "marker", "options"),
    [
        ("1.sql", "-- +goose NO TRANSACTION\n-- +goose Up\n", {}),
        ("1.sql", "-- migrate:up transaction:false\n", {}),
        ("1.sql", "-- +migrate Up notransaction\n", {}),
        ("1_a.up.sql", "-- no-transaction\n", {}),
        ("V1__a.sql", "", {"V1__a.sql.conf": "executeInTransaction=false"}),
        ("1_a/up.sql", "", {"1_a/metadata.toml": "# note\nrun_in_transaction = false\n"}),
    ],
)
def test_file_without_a_transaction_commits_each_statement(
    postgres: Database, name: str, marker: str, options: dict[str, str]
) -> None:
    start = marker + CREATE + "DO $$ BEGIN INSERT INTO t VALUES (1); COMMIT; END $$;"
    for ending, status in (FAIL, PARTLY_DONE), ("", 0):
        postgres.write({name: start + ending, **options})
        postgres.migrate(status=status)
        assert postgres.sql("TABLE t") == ["1"]


@pytest.mark.parametrize(
    "setting", ["SET LOCAL search_path TO %s", "SELECT set_config('search_path', '%s', true)"]
)
def test_local_setting_holds_to_the_end_of_its_file_or_block(
    database: Database, setting: str
) -> None:
    other = f"{database.schema}_other"
    local = setting % other
    how = "ASYNC" if database.dialect else "CONCURRENTLY"
    database.write(
        {
            "1.sql": f"CREATE SCHEMA {other}; {local}; {CREATE} CREATE INDEX {how} i ON t (a);"
            "INSERT INTO t VALUES (1)",
            "2.sql": f"BEGIN; {local}; CREATE TABLE u (a INT); COMMIT; CREATE TABLE home (a INT)",
        }
    )
    database.migrate()
    assert database.sql(f"SELECT a, '{other}.i'::regclass, '{other}.u'::regclass FROM {other}.t")
    assert {"t", "u", "home"} & set(database.tables()) == {"home"}


def test_begin_and_commit_mark_the_transactions(database: Database) -> None:
    batch = "BEGIN; INSERT INTO t SELECT generate_series(%d000, %d999); COMMIT;\n"
    start = f"BEGIN; {CREATE} COMMIT;" + "".join(batch % (n, n) for n in range(1, 5))
    for ending, status, count in (FAIL, PARTLY_DONE, "4000"), ("", 0, "4001"):
        database.write(
            {"1.sql": f"{start} START TRANSACTION; INSERT INTO t VALUES (0); {ending} END"}
        )
        database.migrate(status=status)
        assert database.sql("SELECT count(*) FROM t") == [count]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"BEGIN; {CREATE}", "has no COMMIT"),
        (f"BEGIN; {CREATE} ROLLBACK", "plain COMMIT"),
        ("BEGIN; BEGIN; COMMIT", "between BEGIN and COMMIT"),
        ("BEGIN; VACUUM; COMMIT", "between BEGIN and COMMIT"),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE; COMMIT", "plain BEGIN"),
        (f"BEGIN; {CREATE} INSERT INTO t VALUES (1); COMMIT", "a DDL statement and other changes"),
    ],
)
def test_transaction_that_cannot_run_as_written_is_refused(
    dialect: Database, text: str, cause: str
) -> None:
    dialect.write({"1.sql": text})
    assert cause in dialect.migrate(status=2)[1]
    assert dialect.tables() == []
