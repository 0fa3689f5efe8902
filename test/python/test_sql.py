"""Store.sql and tally.migrate."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
from helpers import PATIENCE, in_thread

import tally

EXAMPLE = Path(__file__).parents[2] / "examples/notes.py"
TABLE = "CREATE TABLE t (a INT PRIMARY KEY);"


@pytest.fixture
def url(make_tally):
    return make_tally("postgres").url


def take(tx):
    return tx.counter("n").next()


def echo(tx, kind, value):
    [(result,)] = tx.execute(f"SELECT $1::{kind}", [value]).rows
    return result


@pytest.mark.parametrize("server", ["given", "its own"])
def test_the_notes_example_leaves_no_gap(server, url):
    command = [sys.executable, EXAMPLE, *([url] if server == "given" else [])]
    printed = subprocess.check_output(command, text=True, timeout=PATIENCE)
    assert printed.split() == [str(number) for number in range(1, 21)]


def test_the_examples_of_the_manual_run_as_they_are_printed(store, url, monkeypatch):
    tally.migrate(url, directory=EXAMPLE.with_name("migrations"))
    parts = urlsplit(url)
    settings = {
        "TALLY_STORE": url,
        "PGHOST": parts.hostname,
        "PGPORT": str(parts.port),
        "PGUSER": parts.username,
        "PGPASSWORD": parts.password,
        "PGOPTIONS": "-c " + parts.query.replace("schema", "search_path"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    manual = (EXAMPLE.parents[1] / "docs/sql.md").read_text()
    for example in re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE):
        exec(example, {})
    result = store.sql.transact(lambda tx: tx.execute("SELECT number FROM notes ORDER BY 1"))
    assert result.rows == [(1,), (2,)]


AWKWARD = ["", "NULL", None, 'a"b\\', "{x,y}", " é\n😀"]
UNCHANGED = {
    "boolean": [True, False, None],
    "bigint": [2**63 - 1],
    "float8": [0.1, float("-inf"), 5e-324],
    "numeric": [Decimal("12345678901234567890.10")],
    "text": ["'; DROP TABLE t; --", *AWKWARD],
    "bytea": [b"\0\\n\xff", b""],
    "uuid": [uuid4()],
    "jsonb": [{"big": 2**64, "exact": Decimal("0.12345678901234567890"), "list": []}],
    "date": [date(2026, 2, 28), "infinity", "0044-03-15 BC"],
    "time": [time(1, 2, 3, 400), "24:00:00"],
    "timestamp": [datetime(2026, 2, 28, 23, 59, 59, 100000)],
    "timestamptz": [datetime(year, 1, 1, 0, 0, 0, 1, timezone.utc) for year in (1800, 2026)],
    "interval": ["1 mon 2 days"],
    "text[]": [AWKWARD, [], "[0:1]={a,b}"],
    "bigint[]": [[[1, None], [3, 2**62]]],
    "bytea[]": [[b'"\\']],
    "jsonb[]": [[{"a": '"'}]],
}


@pytest.mark.parametrize("setting", ["timezone = 'America/St_Johns'", "bytea_output = escape"])
def test_values_come_back_as_they_went(store, setting):
    def work(tx):
        tx.execute(f"SET LOCAL {setting}")
        for kind, values in UNCHANGED.items():
            for value in values:
                result = echo(tx, kind, value)
                assert (result, type(result)) == (value, type(value))
        noon = datetime(2026, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
        assert echo(tx, "timestamp", noon) == datetime(2026, 1, 1, 10)
        assert echo(tx, "interval", timedelta(microseconds=-1)) == "-1 days +23:59:59.999999"
        assert echo(tx, "jsonb", tally.Json("[1]")) == [1]

    store.sql.transact(work)


@pytest.mark.parametrize(
    ("fail", "error"),
    [
        (lambda tx: tx.execute("SELECT 1 / 0"), tally.InvalidError),
        (lambda tx: tx.execute("COMMIT"), tally.InvalidError),
        (lambda tx: tx.execute("SELECT $1", "a"), TypeError),
        (lambda tx: echo(tx, "text", {1, 2}), TypeError),
        (lambda tx: echo(tx, "text", "a\0b"), tally.InvalidError),
        (lambda tx: echo(tx, "jsonb", []), tally.InvalidError),
        (lambda tx: tx.counter("n").next(max=1), tally.ConflictError),
        (lambda tx: in_thread(take, tx).result(PATIENCE), tally.InvalidError),
    ],
)
def test_a_failed_step_commits_nothing_even_if_it_is_caught(store, fail, error):
    def work(tx):
        take(tx)
        with suppress(Exception):
            fail(tx)

    with pytest.raises(error):
        store.sql.transact(work, retry_on_conflict=True)
    assert store.counter("n").current() == 0


def test_a_result_has_its_columns_and_a_failure_its_sqlstate(store):
    def run(statement):
        return store.sql.transact(lambda tx: tx.execute(statement))

    run("CREATE TABLE t (a INT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    assert run("INSERT INTO t VALUES (1), (2)").row_count == 2
    assert run("SELECT max(a), 'b' AS b FROM t") == tally.SqlResult([(2, "b")], ("max", "b"), 1)
    for statement, state in ("INSERT INTO t VALUES (1)", "23505"), ("SELECT 1 / 0", "22012"):
        with pytest.raises(tally.InvalidError) as caught:
            run(statement)
        assert caught.value.sqlstate == state


def test_a_conflict_is_retried_only_on_request(store):
    numbers = []
    for _ in range(4):
        store.sql.simulate_conflict()
    for options in {}, {"retry_on_conflict": True, "max_attempts": 2}:
        with pytest.raises(tally.ConflictError):
            store.sql.transact(lambda tx: numbers.append(take(tx)), **options)
    store.sql.transact(lambda tx: numbers.append(take(tx)), retry_on_conflict=True)
    assert numbers == [1] * 5
    assert store.counter("n").current() == 1


def test_keys_deletions_and_listings_belong_to_the_transaction(store):
    def work(tx):
        assert tx.counter("a/1").next(2, key="k", min=0) == 2
        tx.counter("a0").next()
        assert tx.counters("a/") == {"a/1": 2}
        tx.counter("a/1").delete()
        assert tx.counter("a/1").current() == 0

    assert store.counter("a/1").next(2, key="k") == 2
    store.sql.transact(work)
    assert store.counter("a/1").next(key="k") == 1
    assert store.counters() == {"a/1": 1, "a0": 1}


def test_a_transaction_is_of_no_use_after_its_end_or_in_an_async_function(store):
    async def later(tx):
        take(tx)

    with pytest.raises(tally.ClosedError):
        take(store.sql.transact(lambda tx: tx))
    with pytest.raises(TypeError, match="async"):
        store.sql.transact(later)


def test_a_signal_interrupts_a_statement_and_nothing_commits(store):
    def work(tx):
        take(tx)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        tx.execute("SELECT pg_sleep(100)")

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            store.sql.transact(work, retry_on_conflict=True)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert store.counter("n").current() == 0


def test_the_child_of_a_fork_cannot_use_the_transaction(store):
    def work(tx):
        if (child := os.fork()) == 0:
            try:
                take(tx)
            finally:
                os._exit(0 if sys.exc_info()[0] is tally.ForkedError else 1)
        assert os.waitpid(child, 0)[1] == 0
        return take(tx)

    assert store.sql.transact(work) == 1


def test_migrate_has_a_dry_run_and_a_baseline(url, tmp_path):
    (tmp_path / "1.sql").write_text("SELECT 1 / 0;")
    (tmp_path / "2.sql").write_text(TABLE)
    for dry_run in True, False:
        report = tally.migrate(url, directory=tmp_path, baseline="1.sql", dry_run=dry_run)
        assert report == tally.MigrateReport(("2.sql",), 1, statements=0 if dry_run else 1)
    assert tally.migrate(url, directory=tmp_path) == tally.MigrateReport((), 2, 0)


def test_migrate_gives_every_cause_of_a_refusal(url, tmp_path):
    (tmp_path / "1.sql").write_text("TRUNCATE t;")
    (tmp_path / "2.sql").write_text("VACUUM;")
    with pytest.raises(tally.InvalidError, match=r"(?s)1\.sql.*2\.sql") as caught:
        tally.migrate(url + "&dialect=dsql", directory=tmp_path)
    assert len(caught.value.problems) == 2


@pytest.mark.parametrize("repeat", range(2))
def test_the_fixture_gives_an_empty_database_under_the_rules_of_dsql(local_dsql, repeat):
    with tally.open(local_dsql.url) as store:
        assert store.sql.transact(take) == 1
        with pytest.raises(tally.InvalidError, match="DSQL"):
            store.sql.transact(lambda tx: tx.execute("CREATE TABLE t (a SERIAL)"))
