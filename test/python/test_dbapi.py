"""tally.dbapi, on the libraries that it serves."""

import re
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import psycopg2.extras
import pytest
import sqlalchemy
from helpers import PATIENCE, in_thread
from psycopg.rows import dict_row
from sqlalchemy.orm import sessionmaker

import tally
from tally.dbapi import counter, counters, with_retry

LIBRARIES = ["psycopg", "psycopg2", "engine", "session"]
CONFLICT = "DO $$ BEGIN RAISE serialization_failure; END $$"


@pytest.fixture
def url(make_tally):
    return make_tally("postgres").url


@pytest.fixture
def connect(url):
    """Gives what with_retry takes. The rows of each psycopg are dicts, as many users have them."""
    server, options = (
        url.split("?")[0],
        f"-c search_path={parse_qs(urlsplit(url).query)['schema'][0]}",
    )

    def connect(library="psycopg"):
        if library == "psycopg":
            return stack.enter_context(
                closing(psycopg.connect(server, options=options, row_factory=dict_row))
            )
        if library == "psycopg2":
            factory = psycopg2.extras.RealDictCursor
            return stack.enter_context(
                closing(psycopg2.connect(server, options=options, cursor_factory=factory))
            )
        address = server.replace("postgres:", "postgresql+psycopg:", 1)
        engine = sqlalchemy.create_engine(address, connect_args={"options": options})
        stack.callback(engine.dispose)
        return engine if library == "engine" else sessionmaker(engine)

    with ExitStack() as stack:
        yield connect


def run(connection, statement):
    if hasattr(connection, "cursor"):
        connection.cursor().execute(statement)
    else:
        connection.execute(sqlalchemy.text(statement))


def administer(store, statement):
    return store.sql.transact(lambda tx: tx.execute(statement)).rows


def take(connection):
    return counter(connection, "n").next()


@pytest.mark.parametrize("library", LIBRARIES)
def test_25_writers_with_rollbacks_leave_no_gap(library, connect, store):
    def write(source, index):
        def insert(connection):
            run(connection, f"INSERT INTO notes VALUES ({take(connection)})")
            if index % 5 == 0:
                raise LookupError

        with suppress(LookupError):
            with_retry(source, insert)

    administer(store, "CREATE TABLE notes (number INT PRIMARY KEY)")
    shared = None if library.startswith("psycopg") else connect(library)
    for writer in [in_thread(write, shared or connect(library), index) for index in range(25)]:
        writer.result(PATIENCE)
    assert administer(store, "SELECT * FROM notes ORDER BY 1") == [(n,) for n in range(1, 21)]
    assert store.counter("n").next() == 21


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_caught_failure_is_no_commit_and_retries_end(library, connect):
    def swallow(connection):
        take(connection)
        with suppress(Exception):
            run(connection, "SELECT 1 / 0")

    def lose(connection):
        numbers.append(take(connection))
        run(connection, CONFLICT)

    source, numbers = connect(library), []
    with pytest.raises(tally.InvalidError, match="nothing was committed"):
        with_retry(source, swallow)
    with pytest.raises(tally.ConflictError):
        with_retry(source, lose, max_attempts=3)
    assert numbers == [1, 1, 1]
    with pytest.raises(tally.BusyError):
        with_retry(source, lose, timeout=0.02)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_commit_of_unknown_outcome_is_not_retried(library, connect, store):
    administer(store, "CREATE TABLE t (a INT)")
    administer(
        store,
        "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(100); END'",
    )
    administer(
        store,
        "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON t INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION hang_up()",
    )
    runs = []
    with pytest.raises(tally.OutcomeUnknownError):
        with_retry(connect(library), lambda tx: runs.append(run(tx, "INSERT INTO t VALUES (1)")))
    assert len(runs) == 1


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_function_that_rolls_back_by_itself_commits_nothing(library, connect, store):
    def work(connection):
        number = take(connection)
        connection.rollback()
        run(connection, "SELECT 1")
        return number

    with pytest.raises(tally.InvalidError, match="its function may not"):
        with_retry(connect(library), work)
    assert store.counter("n").current() == 0


@pytest.mark.parametrize("autocommit", [False, True])
def test_psycopg2_gets_snapshot_isolation_and_its_settings_back(autocommit, connect):
    def isolation(connection):
        cursor = connection.cursor()
        cursor.execute("SHOW transaction_isolation")
        return cursor.fetchone()["transaction_isolation"]

    connection = connect("psycopg2")
    connection.autocommit = autocommit
    assert with_retry(connection, isolation) == "repeatable read"
    assert (connection.autocommit, isolation(connection)) == (autocommit, "read committed")


def test_two_threads_do_not_begin_on_one_connection(connect, monkeypatch):
    def let_a_rival_in(_):
        monkeypatch.undo()
        rivals.append(in_thread(with_retry, connection, take).exception(PATIENCE))

    connection, rivals = connect(), []
    monkeypatch.setattr(connection, "set_autocommit", let_a_rival_in)
    assert with_retry(connection, take) == 1
    assert isinstance(rivals[0], tally.InvalidError)


def test_a_listing_is_in_byte_order_and_names_no_collation_on_dsql(connect, store):
    for name in "a", "B":
        store.counter(name).next()
    connection = connect()
    run(connection, 'ALTER TABLE _blocks_counters ALTER name TYPE TEXT COLLATE "en-x-icu"')
    assert list(counters(connection)) == ["B", "a"]
    run(connection, "CREATE SCHEMA sys; CREATE TABLE sys.jobs ()")
    assert list(counters(connection)) == ["a", "B"]


def test_an_engine_replaces_a_connection_lost_before_the_commit(connect):
    def work(connection):
        numbers.append(take(connection))
        if len(numbers) == 1:
            run(connection, "SELECT pg_terminate_backend(pg_backend_pid())")

    numbers = []
    with_retry(connect("engine"), work)
    assert numbers == [1, 1]


def test_with_autocommit_a_counter_is_read_but_not_changed(connect, store):
    store.counter("n").next()
    native, engine = connect(), connect("engine")
    native.autocommit = True
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as wrapped:
        for number in counter(native, "n"), counter(wrapped, "n"):
            for change in number.next, number.delete, lambda n=number: n.next(key="k"):
                with pytest.raises(tally.InvalidError, match="inside a transaction"):
                    change()
            assert number.current() == 1
    with native.transaction():
        assert take(native) == 2
        with pytest.raises(tally.InvalidError, match="in one already"):
            with_retry(native, take)
    with pytest.raises(TypeError, match="Engine"):
        take(engine)


@pytest.mark.parametrize("library", LIBRARIES)
def test_keys_bounds_deletion_and_listing_agree_with_the_library(library, connect, store):
    def work(connection):
        one = counter(connection, "a/1")
        assert one.next(5, key="k", max=0) == 5
        assert one.next(key="ours", min=0) == 6
        with pytest.raises(tally.InvalidError):
            one.next(key="k")
        with pytest.raises(tally.ConflictError):
            counter(connection, "a/2").next(-1, min=0)
        with pytest.raises(tally.CounterOverflowError):
            counter(connection, "a0").next(min=0)
        assert counters(connection, "a/") == {"a/1": 6}

    source = connect(library)
    store.counter("a/1").next(5, key="k")
    store.counter("a0").reset(2**63 - 1)
    with_retry(source, work)
    assert store.counter("a/1").next(key="ours") == 6
    with_retry(source, lambda connection: counter(connection, "a/1").delete())
    assert store.counter("a/1").next(key="k") == 1
    with pytest.raises(tally.CounterOverflowError):
        with_retry(source, lambda connection: counter(connection, "a0").next())


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_schema_of_any_name_is_a_store_of_its_own(library, connect, store):
    [(old,)] = administer(store, "SELECT current_schema()")
    schema, source = f'{old} "%s :a {{b}}', connect(library)
    quoted = schema.replace('"', '""')
    administer(store, f'ALTER SCHEMA {old} RENAME TO "{quoted}"')
    with pytest.raises(tally.NotReadyError):
        with_retry(source, take)
    assert with_retry(source, lambda tx: counter(tx, "n", schema=schema).next(7, key="k")) == 7


def test_an_import_newer_than_the_snapshot_and_a_newer_format_are_refused(connect, store):
    def late(connection):
        run(connection, "SELECT 1")
        administer(store, "UPDATE _tally_log SET import_id = 7")
        take(connection)

    with pytest.raises(tally.NotReadyError, match="unfinished import"):
        with_retry(connect(), late)
    administer(store, "UPDATE _tally_log SET import_id = 0, format = 3")
    with pytest.raises(tally.UnsupportedError):
        with_retry(connect(), take)


def test_dsql_lint_passes_the_statements_of_a_counter(connect, tmp_path):
    def work(connection):
        take(connection)
        number = counter(connection, "n")
        number.next(key="k")
        number.current()
        counters(connection)
        number.delete()

    engine, statements = connect("engine"), []
    sqlalchemy.event.listen(
        engine, "after_cursor_execute", lambda *sent: statements.append(sent[2])
    )
    with_retry(engine, work)
    assert len(statements) > 10
    script = tmp_path / "sent.sql"
    script.write_text(re.sub(r"%\(\w+\)s(::\w+)?", "$1", ";\n".join(statements)))
    subprocess.run([Path(sys.executable).with_name("dsql-lint"), script], check=True)


def test_the_fixture_serves_a_driver(local_dsql):
    with psycopg.connect(local_dsql.driver_url) as connection:
        assert take(connection) == 1
    with tally.open(local_dsql.url) as store:
        assert store.counter("n").current() == 1
