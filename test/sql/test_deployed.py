"""An application at work with the role that `tally migrate` made for it."""

import os
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ARN = "arn:aws:iam::123456789012:role/app"


def test_missing_tables_name_the_command(postgres):
    assert "tally migrate" in postgres.tally.fails(1, "counter", "next", "n")
    assert postgres.tables() == []


def test_role_may_change_rows_of_all_but_the_migrations_and_nothing_else(postgres):
    role = f'{postgres.schema}"; --'
    postgres.write({"1.sql": 'CREATE TABLE "Early" (id SERIAL)'})
    postgres.migrate("--app-role", role, "--iam-arn", ARN)
    postgres.write({"2.sql": "CREATE TABLE late (id INT)"})
    postgres.migrate("--app-role", role)
    grants = postgres.sql(
        "SELECT table_name || ':' || string_agg(privilege_type, ',' ORDER BY privilege_type)"
        f" FROM information_schema.table_privileges WHERE grantee = '{role}' GROUP BY table_name"
    )
    tables = set(postgres.tables()) - {
        "_migrations",
        "_migrations_progress",
        "_migrations_checksums",
    }
    assert {"Early", "late", "_blocks_counters"} < tables
    assert set(grants) == {f"{table}:DELETE,INSERT,SELECT,UPDATE" for table in tables}
    quoted = role.replace('"', '""')
    assert postgres.sql(
        f'SET ROLE "{quoted}"; INSERT INTO "Early" DEFAULT VALUES RETURNING id'
    ) == ["1"]
    assert "permission denied" in postgres.tally.fails(
        1, "migrate", "--store", postgres.url_as(role)
    )


def test_role_alone_is_enough_for_every_command(database, make_tally):
    source = make_tally()
    source.append({"type": "A", "tags": ["x"]})
    source("counter", "next", "n", "--by", 5)
    database.migrate("--app-role", database.schema)
    tally = database.tally
    tally.env["TALLY_STORE"] = database.url_as(database.schema)

    tally("init")
    backup = source("export")
    tally.run("import", input=backup[:-20], status=2)
    tally.run("import", input=backup)
    assert tally("counter", "next", "n") == "6\n"
    tally("counter", "reset", "n")
    assert tally.append({"type": "B"}) == {"first": 2, "last": 2}
    assert tally.types("--tag", "x") == ["A"]
    tally.run("check")

    database.sql(f"REVOKE UPDATE ON _blocks_counters FROM {database.schema}")
    assert "--app-role" in tally.fails(1, "counter", "next", "n")


def test_25_processes_get_the_numbers_1_to_25(database):
    database.migrate()
    rivals = [database.tally.start("counter", "next", "n") for _ in range(25)]
    assert sorted(int(rival.communicate()[0]) for rival in rivals) == list(range(1, 26))


def test_notes_example_numbers_each_users_notes_from_1_to_25(dialect):
    dialect.tally.run("migrate", EXAMPLES / "migrations", "--app-role", dialect.schema)
    notes = Path(os.environ["TALLY_BUILD"]) / "examples" / "notes"
    output = subprocess.check_output([notes, dialect.url_as(dialect.schema)], text=True)
    expected = [f"{owner}: note {n}" for owner in ("ada", "bob") for n in range(1, 26)]
    assert sorted(output.splitlines()) == sorted(expected)
    rows = dialect.sql("SELECT owner || ': note ' || number FROM notes ORDER BY owner, number")
    assert rows == expected
