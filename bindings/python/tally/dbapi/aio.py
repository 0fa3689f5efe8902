"""tally.dbapi for asyncio: on psycopg 3's AsyncConnection, or SQLAlchemy's async classes.

async def add_invoice(connection):
    number = await tally.dbapi.aio.counter(connection, "invoice").next()
    await connection.execute("INSERT INTO invoices VALUES (%s)", [number])

await tally.dbapi.aio.with_retry(connection, add_invoice)
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from .._model import RecordedEvent
from .._read_model import AsyncReadModel, take_handler
from .._runner import current_run
from ..aio._job import Mirror, mirror, run
from ..aio._sql import Sql, SqlTransaction
from . import _counter, _drivers
from ._drivers import IDLE, IN_TRANSACTION, SNAPSHOT, Relay, Transaction
from ._read_model import Positions
from ._retry import Attempts, committing

__all__ = ["Counter", "counter", "counters", "read_model", "with_retry"]

_Result = TypeVar("_Result")


def _is_psycopg(connection: Any) -> bool:
    return isinstance(connection, getattr(sys.modules.get("psycopg"), "AsyncConnection", ()))


async def _query(
    connection: Any, template: str, tables: Mapping[str, str], values: Mapping[str, object]
) -> list[tuple[Any, ...]]:
    if not _is_psycopg(connection):
        rows: list[tuple[Any, ...]] = await connection.run_sync(
            _drivers.query, template, tables, values
        )
        return rows
    tuple_row = import_module("psycopg.rows").tuple_row
    async with import_module("psycopg").AsyncCursor(connection, row_factory=tuple_row) as cursor:
        await cursor.execute(_drivers.for_psycopg(template, tables, values), values)
        return list(await cursor.fetchall()) if cursor.description else []


def _relay(connection: Any) -> Relay:
    if not _is_psycopg(connection) and not hasattr(connection, "run_sync"):
        raise _drivers.refuse("an AsyncConnection or an AsyncSession", connection)
    return Relay(partial(_query, connection))


class Counter(Mirror[_counter.Counter]):
    """As tally.dbapi.Counter."""

    next = mirror(_counter.Counter.next)
    current = mirror(_counter.Counter.current)
    delete = mirror(_counter.Counter.delete)

    @property
    def name(self) -> str:
        return self._sync.name


def counter(connection: Any, name: str, *, schema: str | None = None) -> Counter:
    """As tally.dbapi.counter."""
    return Counter(_counter.counter(_relay(connection), name, schema=schema))


async def counters(
    connection: Any, prefix: str = "", *, schema: str | None = None
) -> dict[str, int]:
    """As tally.dbapi.counters."""
    return await run(partial(_counter.counters, _relay(connection), prefix, schema=schema))


@asynccontextmanager
async def _on_psycopg(connection: Any) -> AsyncIterator[Transaction]:
    async def execute(statement: str) -> None:
        await _query(connection, statement, {}, {})

    async def prepare() -> None:
        _drivers.require_healthy(connection)
        _drivers.require_open(connection.info.transaction_status == IN_TRANSACTION)

    with _drivers.borrowed(connection):
        autocommit = connection.autocommit
        await connection.set_autocommit(True)  # so that the driver sends no BEGIN of its own
        try:
            await execute(f"BEGIN ISOLATION LEVEL {SNAPSHOT}")
            yield Transaction(connection, prepare, partial(execute, "COMMIT"))
        finally:
            try:
                with suppress(connection.Error):  # these fail only with the connection
                    if connection.info.transaction_status != IDLE:
                        await execute("ROLLBACK")
                    await connection.set_autocommit(autocommit)
            except asyncio.CancelledError:
                await connection.close()  # or its next user would be in this transaction
                raise


async def _prepare(transaction: Any, connection: Any) -> None:
    _drivers.require_open(transaction.is_active)
    driver = (await connection.get_raw_connection()).driver_connection
    if _is_psycopg(driver):
        _drivers.require_healthy(driver)
    else:
        await connection.exec_driver_sql("SELECT 1")  # fails in a failed transaction


@asynccontextmanager
async def _on_engine(engine: Any) -> AsyncIterator[Transaction]:
    async with engine.connect() as connection:
        await connection.execution_options(isolation_level=SNAPSHOT)
        transaction = await connection.begin()
        prepare = partial(_prepare, transaction, connection)
        yield Transaction(connection, prepare, transaction.commit)


@asynccontextmanager
async def _on_sessionmaker(make_session: Any) -> AsyncIterator[Transaction]:
    async with make_session() as session:
        transaction = await session.begin()
        connection = await session.connection(execution_options={"isolation_level": SNAPSHOT})

        async def prepare() -> None:
            await _prepare(transaction, connection)
            await session.flush()

        yield Transaction(session, prepare, transaction.commit)


def _begin(source: Any) -> AbstractAsyncContextManager[Transaction]:
    if _is_psycopg(source):
        return _on_psycopg(source)
    if hasattr(source, "raw_connection") and hasattr(source, "sync_engine"):
        return _on_engine(source)
    if hasattr(getattr(source, "class_", None), "run_sync"):
        return _on_sessionmaker(source)
    raise _drivers.refuse("psycopg's AsyncConnection, an AsyncEngine or async_sessionmaker", source)


async def with_retry(
    source: Any,
    function: Callable[[Any], Awaitable[_Result]],
    *,
    max_attempts: int | None = None,
    timeout: float = 60,
) -> _Result:
    """As tally.dbapi.with_retry, with an async function."""
    attempts = Attempts(max_attempts, timeout)
    while True:
        try:
            async with _begin(source) as transaction:
                result = await function(transaction.connection)
                await transaction.prepare()
                with committing():
                    await transaction.commit()
                return result
        except Exception as error:
            if (pause := attempts.pause_after(error)) is None:
                raise
        await asyncio.sleep(pause)


def read_model(
    source: Any,
    handle: Callable[[Any, RecordedEvent], Awaitable[object]] | None = None,
    *,
    handle_batch: Callable[[Any, Sequence[RecordedEvent]], Awaitable[object]] | None = None,
    schema: str | None = None,
) -> AsyncReadModel:
    """As tally.dbapi.read_model, with an async handler, for tally.aio."""
    handler = take_handler(handle, handle_batch)
    positions = Positions(schema)

    async def transact(function: Callable[[Any], Awaitable[_Result]]) -> _Result:
        if isinstance(source, Sql):
            return await source.transact(function, retry_on_conflict=True)
        return await with_retry(source, function)

    async def take_step(step: Callable[..., Any], tx: Any, *arguments: object) -> Any:
        if isinstance(tx, SqlTransaction):
            return await tx._callback.step(partial(step, tx._sync, *arguments))
        return await run(partial(step, _relay(tx), *arguments))

    async def resume() -> int:
        state = current_run()
        return int(await transact(lambda tx: take_step(positions.read, tx, state)))

    async def apply(events: Sequence[RecordedEvent]) -> None:
        state = current_run()

        async def work(tx: Any) -> None:
            await take_step(positions.move, tx, state, events[-1].position)
            for given in [events] if handle_batch else events:
                await handler(tx, given)

        await transact(work)

    return {"resume": resume, "handle_batch": apply}
