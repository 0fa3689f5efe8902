"""`tally migrate`, end to end."""

import json
import os
import subprocess

import pytest

PARTLY_DONE = 5
NOTES = "CREATE TABLE notes (id INT PRIMARY KEY, body TEXT);\n"


def counts(result):
    report = json.loads(result[0])
    return report["applied"], report["skipped"]


def test_files_are_applied_once_in_the_order_of_their_names(database):
    database.write(
        {
            "10_fill.sql": "INSERT INTO notes VALUES (1, 'a;b'); UPDATE notes SET id = id + 1",
            "01_it's.sql": NOTES + "CREATE INDEX ASYNC by_body ON notes (body);",
            "90_empty.sql": "-- nothing yet",
            "._01.sql": b"\x00\x05",
            "README.md": "not SQL",
        }
    )
    first = database.migrate()
    assert counts(first) == (3, 0)
    assert "applied 10_fill.sql" in first[1]
    assert counts(database.migrate()) == (0, 3)
    assert database.sql("SELECT *, 'by_body'::regclass FROM notes") == ["2|a;b|by_body"]
    recorded = database.sql("SELECT name FROM _migrations ORDER BY applied_at")
    assert recorded == ["01_it's.sql", "10_fill.sql", "90_empty.sql"]
    assert database.tally("counter", "next", "n") == "1\n"


def test_file_saved_on_windows_is_applied_or_its_encoding_named(dialect):
    text = (NOTES + "INSERT INTO notes VALUES (1, 'é');\n").replace("\n", "\r\n")
    for encoding in "utf-16", "cp1252":
        dialect.write({"1.sql": text.encode(encoding)})
        assert "save it as UTF-8" in dialect.migrate(status=2)[1]
    dialect.write({"1.sql": text.encode("utf-8-sig")})
    dialect.migrate()
    assert dialect.sql("SELECT body FROM notes") == ["é"]


def test_every_file_is_checked_before_anything_runs(database):
    bad = "CREATE TABLE b (\n  id SERIAL\n);" if database.dialect else "SELECT 1;\nSELEC 2;"
    database.write({"1.sql": NOTES, "2.sql": bad})
    message = database.migrate(status=2)[1]
    assert "migrations/2.sql, line 2: " in message
    assert ("Tally counter" if database.dialect else "syntax error") in message
    assert database.tables() == []


def test_file_that_aws_blocks_recorded_is_neither_checked_nor_run(dialect):
    dialect.sql(
        f"CREATE SCHEMA {dialect.schema}; CREATE TABLE _migrations (id TEXT PRIMARY KEY DEFAULT"
        " gen_random_uuid(), name TEXT NOT NULL UNIQUE, applied_at TIMESTAMP NOT NULL DEFAULT"
        " NOW()); INSERT INTO _migrations (name) VALUES ('1.sql')"
    )
    dialect.write({"1.sql": "TRUNCATE gone", "2.sql": NOTES})
    assert counts(dialect.migrate()) == (1, 1)


def test_mended_file_goes_on_from_the_step_that_failed(dialect):
    start = NOTES + "INSERT INTO notes VALUES (1);\nCREATE TABLE more (a INT);\n"
    dialect.write({"1.sql": start + "INSERT INTO more VALUES (1);\nUPDATE more\nSET b = 2;"})
    assert "1.sql, line 6: " in dialect.migrate(status=PARTLY_DONE)[1]
    assert dialect.sql("SELECT name FROM _migrations") == []

    dialect.write({"1.sql": start.replace("(1)", "(7)")})
    assert "have since been changed" in dialect.migrate(status=2)[1]

    mended = start + "INSERT INTO more VALUES (1);\nUPDATE more SET a = 2;"
    dialect.write({"1.sql": mended.replace("\n", "\r\n")})
    assert counts(dialect.migrate()) == (1, 0)
    assert dialect.sql("SELECT id, a FROM notes, more") == ["1|2"]
    assert dialect.sql("SELECT name FROM _migrations_progress") == []


def test_refused_ddl_is_refused_again(database):
    database.write({"1.sql": NOTES + NOTES})
    for status in PARTLY_DONE if database.dialect else 2, 2:
        assert "line 2: relation" in database.migrate(status=status)[1]


def test_killed_run_is_finished_by_the_next(database, eventually):
    database.write({"1.sql": NOTES})
    database.migrate()
    database.write(
        {
            "2.sql": "CREATE TABLE a (n INT); INSERT INTO a VALUES (1);"
            "ALTER TABLE notes ADD more TEXT; UPDATE a SET n = n + 1"
        }
    )
    with database.psql(stdin=subprocess.PIPE) as holder:
        print("BEGIN; LOCK notes; SELECT 'held';", file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "held\n"
        process = database.tally.start("migrate", "migrations")
        eventually(lambda: database.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
        process.kill()
        process.wait()
    assert counts(database.migrate()) == (1, 1)
    assert database.sql("SELECT n, (SELECT count(more) FROM notes) FROM a") == ["2|0"]


@pytest.mark.parametrize("address", ["TALLY_TEST_POSTGRES", "TALLY_TEST_POOLER"])
def test_rival_runs_apply_each_file_once(database, address):
    database.tally.env["TALLY_STORE"] = os.environ[address] + database.query
    index = f"CREATE INDEX {'ASYNC' if database.dialect else 'CONCURRENTLY'} i ON notes (body)"
    database.write(
        {
            "1.sql": NOTES + "INSERT INTO notes VALUES (1)",
            "2.sql": f"{index}; UPDATE notes SET id = id + 1",
        }
    )
    arguments = "migrate", "migrations", "--app-role", database.schema
    rivals = [database.tally.start(*arguments) for _ in range(4)]
    results = [rival.communicate() for rival in rivals]
    assert [rival.returncode for rival in rivals] == [0] * 4, results
    assert sum(counts(result)[0] for result in results) == 2
    assert database.sql("SELECT id FROM notes") == ["2"]


def test_setting_holds_to_the_end_of_its_file_also_when_resumed(postgres):
    other = f"{postgres.schema}_other"
    start = f"CREATE SCHEMA {other}; SET search_path TO {other}; {NOTES} COMMIT;"
    postgres.write({"1.sql": start + "SELECT 1 / 0", "2.sql": "CREATE TABLE home (a INT)"})
    postgres.migrate(status=PARTLY_DONE)
    postgres.write({"1.sql": start + "INSERT INTO notes VALUES (1)"})
    postgres.migrate()
    assert postgres.sql(f"SELECT id FROM {other}.notes") == ["1"]
    assert "home" in postgres.tables()


def test_file_keeps_its_settings_behind_a_pooler_and_leaves_none(pooled):
    other = f"{pooled.schema}_other"
    start = (
        f"CREATE SCHEMA {other}; SELECT pg_catalog.set_config('search_path', '{other}', false);"
        f"SET work_mem TO '7MB'; BEGIN; SET LOCAL search_path TO nowhere; COMMIT; {NOTES}"
        "CREATE INDEX CONCURRENTLY i ON notes (body);"
        "INSERT INTO notes VALUES (1, current_setting('work_mem'));"
    )
    single = "--store", f"{pooled.tally.env['TALLY_STORE']}&dbname=single"
    left = (
        "SELECT current_setting('search_path'), current_setting('work_mem'), count(*)"
        " FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    session = ["psql", "-XAtc", left, f"{os.environ['TALLY_TEST_POOLER']}?dbname=single"]
    for column, status in ("missing", PARTLY_DONE), ("id", 0):
        pooled.write({"1.sql": f"{start} CREATE INDEX CONCURRENTLY j ON notes ({column})"})
        pooled.migrate(*single, status=status)
        assert subprocess.check_output(session, text=True) == '"$user", public|4MB|0\n'
    assert pooled.sql(f"SELECT body, '{other}.j'::regclass FROM {other}.notes") == [
        f"7MB|{other}.j"
    ]


def test_postgresql_takes_what_only_it_has(postgres):
    postgres.write(
        {
            "1.sql": "CREATE TABLE t (id SERIAL, tags TEXT[]); CREATE INDEX CONCURRENTLY ON t (id);"
            "INSERT INTO t SELECT generate_series(1, 5000); VACUUM t"
        }
    )
    postgres.migrate()
    assert postgres.sql("SELECT count(*) FROM t") == ["5000"]


def test_dialect_holds_a_file_to_the_limits_of_a_transaction(dialect):
    dialect.write({"1.sql": NOTES + "INSERT INTO notes SELECT generate_series(1, 3001)"})
    assert (
        "line 2: the transaction is beyond DSQL's limit of 3000"
        in dialect.migrate(status=PARTLY_DONE)[1]
    )
    assert dialect.sql("SELECT count(*) FROM notes") == ["0"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "nowhere"),
        (["--app-role", "r" * 64], "63"),
        (["--app-role", "r", "--iam-arn", "arn:aws:iam::1:role/x'; DROP"], "ARN"),
        (["--iam-arn", "arn:aws:iam::1:role/x"], "role"),
    ],
)
def test_bad_arguments_change_nothing(postgres, arguments, cause):
    assert cause in postgres.tally.fails(2, "migrate", *arguments)
    assert postgres.tables() == []
