"""Exactly once: the read models of tally.dbapi and tally.dynamodb, on the real libraries."""

import asyncio
import json
import os
import random
import re
import signal
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import counting
import psycopg
import psycopg2
import pytest
import sqlalchemy
from counting import KEY, RUNNER, add_item, add_row
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import sessionmaker

import tally
import tally.aio
import tally.dbapi.aio
import tally.dynamodb
from tally import Event

KILLS = int(os.environ.get("TALLY_KILLS", "2"))
PAGE = (Path(__file__).resolve().parents[2] / "docs" / "read-models.md").read_text("utf-8")
ONCE = {"until_caught_up": True, "max_attempts": 1}


@pytest.fixture
def url(make_tally):
    return make_tally("postgres").url


@pytest.fixture
def settings(url):
    schema = parse_qs(urlsplit(url).query)["schema"][0]
    return {"conninfo": url.split("?")[0], "options": f"-c search_path={schema}"}


@pytest.fixture
def connection(settings):
    with psycopg.connect(**settings, autocommit=True) as opened:
        opened.execute(re.search("```sql\n(.*?)```", PAGE, re.DOTALL)[1])
        opened.execute("CREATE TABLE counts (id bigint PRIMARY KEY, n int NOT NULL)")
        yield opened


@pytest.fixture(scope="module")
def resource():
    return counting.resource()


@pytest.fixture
def table(resource):
    return resource.create_table(
        TableName=f"t{uuid.uuid4().hex}",
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
    )


def rows_of(connection):
    return {str(name): n for name, n in connection.execute("TABLE counts")}


def items_of(table):
    return {item["id"]: item["n"] for item in table.scan()["Items"] if "n" in item}


@pytest.fixture(params=["store.sql", "psycopg", "items"])
def scene(request, store, url, settings, connection, table):
    """Gives a function that starts a doomed runner, and one that finishes its work and counts."""
    kind = request.param
    settings["options"] += " -c idle_in_transaction_session_timeout=2s"
    setting = table.name if kind == "items" else json.dumps(settings)

    def start(fate, at):
        command = [sys.executable, counting.__file__, url, kind, setting, fate, str(at)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def finish():
        own = "items" if kind == "items" else "store.sql"
        store.run("counts", **RUNNER, **counting.counting(store, own, setting))
        counts = items_of(table) if kind == "items" else rows_of(connection)
        assert counts == {str(event.position): 1 for event in store.read()}
        assert store.checkpoint("counts").lag() == 0

    return start, finish


def test_each_event_counts_once_wherever_the_runner_is_killed(store, scene):
    start, finish = scene
    for _ in range(KILLS):
        store.append([Event("Counted")] * 16)
        with start("die", random.randint(1, 6)) as child:
            assert child.wait() == -signal.SIGKILL
    finish()


@pytest.mark.parametrize("scene", ["psycopg", "items"], indirect=True)
def test_a_frozen_runner_changes_nothing_once_another_has_taken_over(store, scene):
    start, finish = scene
    store.append([Event("Counted")] * 10)
    with start("freeze", 6) as child:
        try:
            assert child.stdout.readline() == "frozen\n"
            finish()
            child.send_signal(signal.SIGCONT)
            assert child.wait() == 0  # its successor has caught up for it
        finally:
            child.kill()
    finish()


def test_each_library_rolls_a_failed_batch_back_and_limits_a_stall(store, settings, connection):
    server, options = settings["conninfo"], settings["options"]
    address = server.replace("postgres:", "postgresql+psycopg:", 1)
    engine = sqlalchemy.create_engine(address, connect_args={"options": options})
    stall = "SELECT current_setting('idle_in_transaction_session_timeout')"
    limits = []

    def on_cursor(tx, statement):
        cursor = tx.cursor()
        cursor.execute(statement)
        return cursor

    def on_sqlalchemy(tx, statement):
        return tx.execute(sqlalchemy.text(statement))

    def handle_batch(tx, events):
        for event in events:
            execute(tx, add_row(event.position))
        if len(events) > 1:
            limits.append(execute(tx, stall).fetchone()[0])
            raise RuntimeError("so they come again, one by one")

    with closing(psycopg2.connect(server, options=options)) as older:
        for source in [connection, older, engine, sessionmaker(engine)]:
            execute = on_cursor if hasattr(source, "cursor") else on_sqlalchemy
            store.append([Event("Counted")] * 2)
            model = tally.dbapi.read_model(source, handle_batch=handle_batch)
            store.run("counts", until_caught_up=True, **model)
    engine.dispose()
    assert list(rows_of(connection).values()) == [1] * 8
    assert limits == ["20s"] * 4


def test_asyncio_counts_each_event_once(url, settings, connection, table):
    async def add(tx, event):
        statement = add_row(event.position)
        await tx.execute(sqlalchemy.text(statement) if hasattr(tx, "run_sync") else statement)
        if event.position not in failed:
            failed.add(event.position)
            raise RuntimeError("once")

    async def main():
        address = settings["conninfo"].replace("postgres:", "postgresql+psycopg:", 1)
        engine = create_async_engine(address, connect_args={"options": settings["options"]})
        own = await psycopg.AsyncConnection.connect(**settings)
        async with own, await tally.aio.open(url) as store:
            for source in (own, engine, store.sql):
                await store.append(Event("Counted"))
                model = tally.dbapi.aio.read_model(source, add)
                await store.run("counts", until_caught_up=True, **model)
            items = tally.dynamodb.async_read_model(
                table, lambda _: [add_item(table, "all")], key=KEY
            )
            for _ in range(2):
                await store.checkpoint("items").reset()
                await store.run("items", **ONCE, **items)
        await engine.dispose()

    failed = set()
    asyncio.run(main())
    assert rows_of(connection) == {"1": 1, "2": 1, "3": 1}
    assert items_of(table) == {"all": 3}


def test_a_position_that_has_moved_refuses_the_batch(store, connection):
    store.append(Event("Counted"))
    model = counting.counting(store, "store.sql", None)
    store.run("counts", **ONCE, **model)
    store.append(Event("Counted"))
    for stale in (0, 2):
        store.append(Event("Counted"))
        with pytest.raises(tally.ConflictError, match=f"no longer at position {stale}"):
            store.run("counts", **ONCE, **(model | {"resume": lambda stale=stale: stale}))
    assert rows_of(connection) == {"1": 1}


def test_a_missing_table_of_positions_is_named(store, connection):
    store.append(Event("Counted"))
    connection.execute("DROP TABLE read_model_positions")
    for source in (connection, store.sql):
        with pytest.raises(tally.NotReadyError, match="CREATE TABLE read_model_positions"):
            store.run("counts", **ONCE, **tally.dbapi.read_model(source, print))


def test_a_batch_is_split_to_fit_and_where_it_names_an_item_twice(memory, table):
    memory.append([Event("Counted")] * 8)
    sizes = []

    def names(position):
        return ["shared"] if position > 6 else [f"{position}/{n}" for n in range(20)]

    def handle_batch(events):
        sizes.append(len(events))
        return [add_item(table, name) for event in events for name in names(event.position)]

    memory.run("p", **ONCE, **tally.dynamodb.read_model(table, key=KEY, handle_batch=handle_batch))
    assert sizes == [8, 4, 4, 2, 2, 1, 1]
    assert sorted(items_of(table).values()) == [1] * 120 + [2]


def test_an_event_may_have_99_actions_and_no_more(memory, table):
    def handle(event):
        return [add_item(table, n) for n in range(98 + event.position)]

    memory.append([Event("Fits"), Event("Overflows")])
    with pytest.raises(tally.InvalidError, match="event 2 has 100 actions"):
        memory.run("p", **ONCE, **tally.dynamodb.read_model(table, handle, key=KEY))
    assert list(items_of(table).values()) == [1] * 99
    with pytest.raises(TypeError, match="returns a list of actions"):
        memory.run("p", **ONCE, **tally.dynamodb.read_model(table, lambda _: None, key=KEY))


def test_the_examples_of_the_page_add_up(memory, connection, table):
    memory.append([Event("Deposited", data={"wallet": "ada", "amount": n}) for n in (2, 3)])
    for example in re.findall("```python\n(.*?)```", PAGE, re.DOTALL):
        without_set_up = re.sub("(?m)^(store|connection|table) = .*", "", example)
        exec(without_set_up, {"store": memory, "connection": connection, "table": table})
    assert connection.execute("TABLE balances").fetchall() == [("ada", 5)]
    assert table.get_item(Key={"id": "wallet/ada"})["Item"]["balance"] == 5
