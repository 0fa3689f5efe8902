"""What `tally migrate` makes of files that are recorded, by itself or by others."""

import json

import pytest
from conftest import Database

CREATE = "CREATE TABLE t (a TEXT PRIMARY KEY);\n"
FILL = "INSERT INTO t VALUES ('two\nlines');\n"


def record_without_checksums(database: Database, *names: str) -> None:
    """As aws-blocks and release 0.1.0 do."""
    database.tally.run("migrate")
    rows = ", ".join(f"('{name}')" for name in names)
    database.sql(f"DROP TABLE _migrations_checksums; INSERT INTO _migrations (name) VALUES {rows}")


def test_dry_run_checks_and_names_the_files_and_changes_nothing(postgres: Database) -> None:
    postgres.write({"1.sql": CREATE})
    out, err = postgres.migrate("--dry-run", "--app-role", postgres.schema)
    assert (json.loads(out), err) == ({"pending": 1, "skipped": 0}, "tally: would apply 1.sql\n")
    assert postgres.sql(f"SELECT to_regnamespace('{postgres.schema}') IS NULL") == ["t"]
    postgres.write({"2.sql": "SELEC"})
    assert "2.sql, line 1" in postgres.migrate("--dry-run", status=2)[1]


def test_baseline_takes_over_from_another_tool(postgres: Database) -> None:
    postgres.sql(
        f"CREATE SCHEMA {postgres.schema}; CREATE TABLE flyway_schema_history (); {CREATE}"
    )
    postgres.write({"V9__a.sql": CREATE, "V10__b.sql": "not SQL", "V11__c.sql": FILL})
    assert "flyway_schema_history" in postgres.migrate(status=2)[1]
    assert "not one of" in postgres.migrate("--baseline", "0__b.sql", status=2)[1]
    assert postgres.applied("--baseline", "migrations/V10__b.sql") == ["V11__c.sql"]
    assert json.loads(postgres.migrate()[0]) == {"applied": 0, "skipped": 3}


def test_edit_of_an_applied_file_is_refused_until_it_is_accepted(database: Database) -> None:
    database.write({"1.sql": CREATE})
    database.migrate()
    database.write({"1.sql": CREATE + FILL, "2.sql": "SELECT 1"})
    assert "1.sql was edited" in database.migrate(status=2)[1]
    assert database.applied("--baseline", "1.sql") == ["2.sql"]
    assert database.applied() == []
    assert database.sql("TABLE t") == []


@pytest.mark.parametrize("down", ["", "-- migrate:down\nDROP TABLE t;\n"])
def test_way_of_saving_changes_neither_result_nor_checksum(postgres: Database, down: str) -> None:
    clean = "-- migrate:up\n" + CREATE + FILL + down
    windows = "\ufeff" + clean.replace("\n", "\r\n")
    for text in windows, clean, clean.rstrip(), clean.rstrip(";\n"), clean.replace("\n", "\r"):
        postgres.write({"1.sql": text})
        assert postgres.applied() == ["1.sql"] * (text is windows)
    assert postgres.sql("SELECT a = E'two\\nlines' FROM t") == ["t"]


def test_repeatable_file_runs_again_when_it_changes(database: Database) -> None:
    database.write({"V1__t.sql": CREATE})
    for value, runs in (1, True), (1, False), (2, True):
        database.write({"R__v.sql": f"CREATE OR REPLACE VIEW v AS SELECT {value}"})
        assert ("R__v.sql" in database.applied()) == runs
        assert database.sql("TABLE v") == [str(value)]


def test_renamed_file_does_not_run_twice(postgres: Database) -> None:
    postgres.write({"1_t.sql": CREATE})
    postgres.migrate()
    (postgres.folder / "1_t.sql").rename(postgres.folder / "001_table.sql")
    assert "1_t.sql under a new name" in postgres.migrate(status=2)[1]
    assert postgres.applied("--baseline", "001_table.sql") == []
    (postgres.folder / "001_table.sql").unlink()
    assert "holds no migrations" in postgres.migrate(status=2)[1]


def test_names_without_checksums_go_on_and_gain_them(postgres: Database) -> None:
    record_without_checksums(postgres, "1_t.down.sql", "1_t.up.sql", "2_fill.down.sql")
    postgres.sql(CREATE)
    postgres.write({"1_t.up.sql": CREATE, "1_t.down.sql": "DROP TABLE t", "2_fill.up.sql": FILL})
    assert postgres.applied() == ["2_fill.up.sql"]
    postgres.write({"1_t.up.sql": "SELECT 1"})
    assert "was edited" in postgres.migrate(status=2)[1]


def test_file_whose_down_section_ran_is_reported(postgres: Database) -> None:
    record_without_checksums(postgres, "1.sql")
    postgres.write({"1.sql": f"-- migrate:up\n{CREATE}-- migrate:down\nDROP TABLE t;"})
    assert "ran its down section" in postgres.migrate(status=2)[1]
    postgres.sql("DELETE FROM _migrations")
    assert postgres.applied() == ["1.sql"]
    assert "t" in postgres.tables()


def test_file_that_the_first_release_left_half_done_goes_on(postgres: Database) -> None:
    record_without_checksums(postgres, "0.sql")
    digest = 7399806519016333053  # that release's, of CREATE
    postgres.sql(f"{CREATE} INSERT INTO _migrations_progress VALUES ('1.sql', 1, {digest}, 0)")
    postgres.write({"1.sql": f"-- migrate:up\n{CREATE}{FILL}-- migrate:down\nDROP TABLE t;"})
    assert postgres.applied() == ["1.sql"]
    assert postgres.sql("SELECT count(*) FROM t") == ["1"]
