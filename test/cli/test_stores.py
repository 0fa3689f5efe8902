"""Finding the store, and init, check, recover, migrate and --stats."""

import json
import os
import sqlite3
from pathlib import Path

import pytest


def test_the_store_is_the_option_or_the_variable_or_the_default(tally):
    tally("--store", "before.db", "append", "--type", "A")
    tally("append", "--type", "B", "--store=after.db")
    tally("append", "--type", "C")
    del tally.env["TALLY_STORE"]
    tally("append", "--type", "D")
    urls = ["before.db", "after.db", tally.url, "tally.db"]
    assert [tally.types("--store", url) for url in urls] == [["A"], ["B"], ["C"], ["D"]]


@pytest.mark.parametrize(
    "command",
    ["read", "check", "export", "recover", "counter list", "counter current n", "checkpoint list"],
)
def test_these_commands_refuse_a_missing_path(tally, command):
    assert tally.url in tally.fails(1, *command.split())
    assert list(tally.folder.iterdir()) == []


@pytest.mark.parametrize("command", ["init", "counter next n", "counter reset n"])
def test_other_commands_create_it(tally, command):
    tally(*command.split())
    assert tally.json("check") == {"events": 0, "head": 0, "problems": 0}


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("host=db user=app password=hunter2", "postgres://USER@HOST/DATABASE"),
        ("password = hunter2 host=db", "key=value"),
        ("Data Source=db;Password=hunter2", "key=value"),
        ("DATABASE_URL=postgres://app:hunter2@db/shop", "key=value"),
        (":memory:", "write memory:"),
        ("memory://", "write memory:"),
        ("file:dev.db", "the path alone"),
        ("sqlite:dev.db", "the path alone"),
        ("sqlite:///dev.db", "the path alone"),
        ('"postgres://app:hunter2@db/shop"', "quotation mark"),
        (" dynamodb://events", "a blank"),
        ("postgresql+psycopg://app:hunter2@db/shop", '"postgresql+psycopg:"'),
        ("jdbc:postgresql://db/shop?password=hunter2", "unknown kind"),
        ("my_app:hunter2@db", "unknown kind"),
        ("db.internal:5432", "unknown kind"),
        ("dynamodb:events", "dynamodb://TABLE"),
        ("arn:aws:dynamodb:eu-west-1:123456789012:table", "dynamodb://TABLE"),
        ("abcdefghijklmnopqrstuvwxyz.dsql.us-east-1.on.aws", "dsql://HOST"),
    ],
)
def test_what_was_not_meant_as_a_path_makes_no_store(tally, url, advice):
    message = tally.fails(2, "--store", url, "counter", "next", "invoice")
    assert advice in message
    assert "hunter2" not in message
    assert list(tally.folder.iterdir()) == []


@pytest.mark.parametrize("path", ["./tenant=a.db", "./file:dev.db", "copy-of-12:30.db", "a b.db"])
def test_an_unusual_path_is_still_a_path(tally, path):
    assert tally("--store", path, "counter", "next", "n") == "1\n"
    assert (tally.folder / path).exists()


def test_a_memory_store_leaves_nothing(tally):
    assert tally("--store", "memory:", "counter", "next", "n") == "1\n"
    assert list(tally.folder.iterdir()) == []


def test_a_file_that_is_no_store_is_left_alone(tally):
    notes = tally.folder / "notes.txt"
    notes.write_text("remember the milk\n" * 100)
    tally.fails(1, "--store", notes, "append", "--type", "T")
    assert notes.read_text() == "remember the milk\n" * 100


def test_upkeep_is_harmless_to_a_sound_store(any_tally):
    last = any_tally.append({"type": "A"}, {"type": "B"})["last"]
    assert any_tally("init") == ""
    assert any_tally.json("recover")["items_removed"] == 0
    assert any_tally.json("check") == {"events": 2, "head": last, "problems": 0}


def test_snapshots_can_be_cleared(tally):
    tally.append(*[{"type": "A"}] * 200)
    stats = tally("stats")
    assert [tally("snapshot", "clear") for _ in range(2)] == ["1\n", "0\n"]
    assert tally("stats") == stats


def test_damage_is_named_and_never_printed_as_data(tally):
    tally.append({"type": "T", "data": "a precious fact"})
    sqlite3.connect(tally.url).executescript("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
    file = Path(tally.url)
    file.write_bytes(file.read_bytes().replace(b"precious", b"spurious"))
    out, err = tally.run("check", status=1)
    assert json.loads(out)["problems"] > 0
    assert "damaged" in err
    assert "spurious" not in tally.run("read", status=1)[0]


def test_stats_report_the_cost_on_standard_error(any_tally):
    out, err = any_tally.run("append", "--type", "T", "--stats")
    cost = json.loads(err)
    assert list(json.loads(out)) == ["first", "last"]
    assert list(cost) == ["requests", "read_units", "write_units"]
    assert (cost["write_units"] > 0) == any_tally.url.startswith("dynamodb:")


def test_migrate_applies_each_file_once(make_tally, engines):
    if "postgres" not in engines:
        pytest.skip("needs scripts/with-postgres")
    tally = make_tally("postgres")
    (tally.folder / "001_first.sql").write_text(f"CREATE TABLE t{os.urandom(6).hex()} (id int);")
    out, err = tally.run("migrate", ".")
    assert (json.loads(out), err) == (
        {"applied": 1, "skipped": 0},
        "tally: applied 001_first.sql\n",
    )
    assert tally.json("migrate", ".") == {"applied": 0, "skipped": 1}
    assert tally.url not in tally.fails(2, "migrate", tally.url)
