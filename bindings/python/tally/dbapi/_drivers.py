"""What differs between psycopg and SQLAlchemy. Each is known by its attributes, so neither need be
installed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .._callbacks import call
from .._errors import InvalidError

SNAPSHOT = "REPEATABLE READ"

# libpq's states of a connection.
IDLE = 0
IN_TRANSACTION = 2
_IN_FAILED_TRANSACTION = 3

# By the id of a connection. Two transactions that began on one at once would become one.
_borrowers: dict[int, object] = {}


@dataclass(frozen=True)
class Relay:
    """Stands for an async connection, on a worker of tally.aio."""

    query: Callable[..., Any]


def refuse(wanted: str, given: object) -> TypeError:
    return TypeError(f"expected {wanted}, not {type(given).__name__}")


def _is_psycopg(connection: Any) -> bool:
    return hasattr(connection, "cursor") and not inspect.iscoroutinefunction(connection.commit)


def _is_sqlalchemy(connection: Any) -> bool:
    return hasattr(connection, "in_transaction") and not hasattr(connection, "run_sync")


def check_connection(connection: Any) -> None:
    if not isinstance(connection, Relay) and not (
        _is_psycopg(connection) or _is_sqlalchemy(connection) or hasattr(connection, "registry")
    ):
        raise refuse(
            "a synchronous psycopg connection, or SQLAlchemy Connection or Session", connection
        )


def query(
    connection: Any, template: str, tables: Mapping[str, str], values: Mapping[str, object]
) -> list[tuple[Any, ...]]:
    """Runs `template`, in which {NAME} stands for one of `tables` or `values`."""
    if isinstance(connection, Relay):
        return list(call(connection.query, template, tables, values))
    if not _is_psycopg(connection):
        fields = {name: table.replace(":", "\\:") for name, table in tables.items()}
        fields |= {name: f":{name}" for name in values}
        statement = import_module("sqlalchemy").text(template.format_map(fields))
        result = connection.execute(statement, values)
        return [tuple(row) for row in result] if result.returns_rows else []
    with _plain_cursor(connection) as cursor:
        cursor.execute(for_psycopg(template, tables, values), values)
        return list(cursor.fetchall()) if cursor.description else []


def for_psycopg(template: str, tables: Mapping[str, str], values: Mapping[str, object]) -> str:
    fields = {name: table.replace("%", "%%") for name, table in tables.items()}
    return template.format_map(fields | {name: f"%({name})s" for name in values})


def _plain_cursor(connection: Any) -> Any:
    """One that gives tuples, whatever factories the connection has."""
    if hasattr(connection, "row_factory"):
        tuple_row = import_module("psycopg.rows").tuple_row
        return import_module("psycopg").Cursor(connection, row_factory=tuple_row)
    return connection.cursor(cursor_factory=import_module("psycopg2.extensions").cursor)


def sqlstate_of(error: BaseException) -> str:
    """Of a driver's error, or else "". SQLAlchemy wraps one as `orig`."""
    native = getattr(error, "orig", error)
    return str(getattr(native, "sqlstate", None) or getattr(native, "pgcode", None) or "")


@dataclass
class Transaction:
    """One that is open. It is rolled back unless `commit` is called."""

    connection: Any
    """What the user's function gets."""

    prepare: Callable[[], Any]
    """Does all that comes before COMMIT."""

    commit: Callable[[], Any]


def require_healthy(native: Any) -> None:
    """The server answers the COMMIT of a failed transaction with a rollback, and no error."""
    if native.info.transaction_status == _IN_FAILED_TRANSACTION:
        raise InvalidError("nothing was committed: a statement failed, and its error was caught")


def require_open(is_open: bool) -> None:
    if not is_open:
        raise InvalidError("with_retry ends the transaction; its function may not")


def _require_idle(is_idle: bool) -> None:
    if not is_idle:
        raise InvalidError(
            "with_retry begins the transaction, but this connection is in one already"
        )


@contextmanager
def borrowed(connection: Any) -> Iterator[None]:
    borrower = object()
    _require_idle(_borrowers.setdefault(id(connection), borrower) is borrower)
    try:
        _require_idle(connection.closed or connection.info.transaction_status == IDLE)
        yield
    finally:
        del _borrowers[id(connection)]


@contextmanager
def _on_psycopg(connection: Any) -> Iterator[Transaction]:
    on_version = _on_psycopg3 if hasattr(connection, "row_factory") else _on_psycopg2
    with borrowed(connection), on_version(connection) as transaction:
        yield transaction


@contextmanager
def _on_psycopg2(connection: Any) -> Iterator[Transaction]:
    """It ignores rollback() in a transaction that it did not begin, so it must begin this one."""

    def time_begun() -> object:
        return query(connection, "SELECT CAST(extract(epoch FROM now()) AS text)", {}, {})

    def prepare() -> None:
        require_healthy(connection)
        require_open(time_begun() == began)

    autocommit, isolation_level = connection.autocommit, connection.isolation_level
    try:
        connection.autocommit = False
        connection.isolation_level = SNAPSHOT
        began = time_begun()
        yield Transaction(connection, prepare, connection.commit)
    finally:
        with suppress(connection.Error):  # these fail only with the connection
            connection.rollback()
            connection.isolation_level = isolation_level
            connection.autocommit = autocommit


@contextmanager
def _on_psycopg3(connection: Any) -> Iterator[Transaction]:
    def run(statement: str) -> None:
        query(connection, statement, {}, {})

    def prepare() -> None:
        require_healthy(connection)
        require_open(connection.info.transaction_status == IN_TRANSACTION)

    autocommit = connection.autocommit
    connection.autocommit = True  # so that the driver sends no BEGIN of its own
    try:
        run(f"BEGIN ISOLATION LEVEL {SNAPSHOT}")
        yield Transaction(connection, prepare, lambda: run("COMMIT"))
    finally:
        with suppress(connection.Error):  # these fail only with the connection
            if connection.info.transaction_status != IDLE:
                run("ROLLBACK")
            connection.autocommit = autocommit


@contextmanager
def _on_engine(engine: Any) -> Iterator[Transaction]:
    with engine.connect().execution_options(isolation_level=SNAPSHOT) as connection:
        transaction = connection.begin()

        def prepare() -> None:
            require_open(transaction.is_active)
            require_healthy(connection.connection.driver_connection)

        yield Transaction(connection, prepare, transaction.commit)


@contextmanager
def _on_sessionmaker(make_session: Any) -> Iterator[Transaction]:
    with make_session() as session:
        transaction = session.begin()
        connection = session.connection(execution_options={"isolation_level": SNAPSHOT})

        def prepare() -> None:
            require_open(transaction.is_active)
            require_healthy(connection.connection.driver_connection)
            session.flush()

        yield Transaction(session, prepare, transaction.commit)


def begin(source: Any) -> AbstractContextManager[Transaction]:
    if _is_psycopg(source):
        return _on_psycopg(source)
    if hasattr(source, "raw_connection") and not hasattr(source, "sync_engine"):
        return _on_engine(source)
    if hasattr(source, "class_") and _is_sqlalchemy(source.class_):
        return _on_sessionmaker(source)
    raise refuse("a synchronous psycopg connection, or SQLAlchemy Engine or sessionmaker", source)
