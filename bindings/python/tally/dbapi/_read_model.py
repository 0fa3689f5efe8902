"""A read model in SQL tables, which keeps its position in the transaction that changes them.
bindings/node/lib/pg/read-model.js does the same."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._callbacks import perform
from .._errors import NotReadyError
from .._model import RecordedEvent
from .._read_model import ReadModel, moved_error, take_handler
from .._runner import Run, current_run
from .._sql import Sql, SqlTransaction
from ._counter import FIND_DSQL, schema_prefix
from ._drivers import query, sqlstate_of
from ._retry import with_retry

_Result = TypeVar("_Result")

_COLUMNS = "(name text PRIMARY KEY, position bigint NOT NULL)"

_READ = "SELECT position FROM {table} WHERE name = CAST({name} AS text)"
_BEGIN = (
    "INSERT INTO {table} AS p (name, position) VALUES (CAST({name} AS text), CAST({to} AS bigint))"
    " ON CONFLICT (name) DO UPDATE SET position = excluded.position"
    " WHERE p.position = CAST({after} AS bigint) RETURNING name"
)
_MOVE = (
    "UPDATE {table} SET position = CAST({to} AS bigint)"
    " WHERE name = CAST({name} AS text) AND position = CAST({after} AS bigint) RETURNING name"
)

# On PostgreSQL, a runner that froze in its transaction would keep its successor off the rows. The
# setting's name is a parameter, so that this also runs where PostgreSQL keeps to DSQL's rules.
_LIMIT_STALL = (
    "SELECT set_config(CAST({setting} AS text), '20s', true)"
    " WHERE current_setting(CAST({setting} AS text)) = '0'"
)


class Positions:
    """The steps on the table of positions. `tx` is a driver's transaction, or store.sql's."""

    def __init__(self, schema: str | None) -> None:
        self._table = schema_prefix(schema) + "read_model_positions"
        self._is_dsql: bool | None = None

    def _query(self, tx: Any, template: str, **values: object) -> list[tuple[Any, ...]]:
        if not isinstance(tx, SqlTransaction):
            return query(tx, template, {"table": self._table}, values)
        numbers = {name: f"${number}" for number, name in enumerate(values, 1)}
        return tx.execute(template.format(table=self._table, **numbers), [*values.values()]).rows

    def _limit_stall(self, tx: Any) -> None:
        if self._is_dsql is None:
            self._is_dsql = bool(self._query(tx, FIND_DSQL))
        if not self._is_dsql:
            self._query(tx, _LIMIT_STALL, setting="idle_in_transaction_session_timeout")

    def read(self, tx: Any, run: Run) -> int:
        try:
            rows = self._query(tx, _READ, name=run.checkpoint)
        except Exception as error:
            if sqlstate_of(error) != "42P01":
                raise
            raise NotReadyError(
                "a read model needs a table for its position: add a migration with"
                f" CREATE TABLE {self._table} {_COLUMNS}"
            ) from error
        return int(rows[0][0]) if rows else 0

    def move(self, tx: Any, run: Run, position: int) -> None:
        self._limit_stall(tx)
        template = _MOVE if run.after else _BEGIN
        if not self._query(tx, template, name=run.checkpoint, to=position, after=run.after):
            raise moved_error(run.checkpoint, run.after)


def read_model(
    source: Any,
    handle: Callable[[Any, RecordedEvent], object] | None = None,
    *,
    handle_batch: Callable[[Any, Sequence[RecordedEvent]], object] | None = None,
    schema: str | None = None,
) -> ReadModel:
    """Applies each event exactly once: store.run("balances", **read_model(connection, handle)).

    source:       what with_retry takes, or store.sql
    handle:       gets the transaction, which a batch shares, and an event. It may run again, so it
                  should have no effect outside the transaction.
    handle_batch: the same, with all the events of the batch
    schema:       of the table read_model_positions; by default on the connection's search path
    """
    handler = take_handler(handle, handle_batch)
    positions = Positions(schema)

    def transact(function: Callable[[Any], _Result]) -> _Result:
        if isinstance(source, Sql):
            return source.transact(function, retry_on_conflict=True)
        return with_retry(source, function)

    def apply(tx: Any, events: Sequence[RecordedEvent]) -> None:
        positions.move(tx, current_run(), events[-1].position)
        for given in [events] if handle_batch else events:
            perform(handler, tx, given)

    return {
        "resume": lambda: transact(lambda tx: positions.read(tx, current_run())),
        "handle_batch": lambda events: transact(lambda tx: apply(tx, events)),
    }
