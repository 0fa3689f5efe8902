"""Transactions over the user's own tables. The library drives the attempts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._callbacks import perform
from ._errors import CancelledError, ClosedError, DeclinedError, InvalidError, UnsupportedError
from ._handle import timeout_ms
from ._json import Decoder
from ._observe import OnReport, observed
from ._sql_values import decoder_for, encode

if TYPE_CHECKING:
    from ._native import RawRows

_Result = TypeVar("_Result")


def require_sql_engine() -> None:
    if not hasattr(_native, "sql_transact"):
        raise UnsupportedError("the sql engine was left out of this build")


@dataclass(frozen=True)
class SqlResult:
    """What a statement gave."""

    rows: list[tuple[Any, ...]]
    columns: tuple[str, ...]

    row_count: int
    """The rows that it changed, or else those that it gave."""


class SqlTransaction:
    """Lent to the function of Sql.transact, for use on its thread until it returns. After a step
    raises, so do all later ones, and nothing commits."""

    def __init__(self, txn: object, decoder: Decoder) -> None:
        self._txn = txn
        self._decoder = decoder
        self._failure: BaseException | None = None

    def _step(self, step: Callable[[object], _Result]) -> _Result:
        if self._failure is not None:
            raise self._failure
        try:
            return step(self._txn)
        except BaseException as error:
            self._failure = error
            raise

    def _result(self, raw: RawRows) -> SqlResult:
        columns, texts, changed = raw
        decoders = [decoder_for(kind, self._decoder) for _, kind in columns]
        rows = [
            tuple(
                None if text is None else decode(text)
                for decode, text in zip(decoders, row, strict=True)
            )
            for row in texts
        ]
        return SqlResult(rows, tuple(name for name, _ in columns), changed or len(rows))

    def execute(self, statement: str, values: Sequence[object] = ()) -> SqlResult:
        """Runs one statement, with `values` for $1, $2 and so on. docs/sql.md lists the types."""

        def step(txn: object) -> SqlResult:
            if not isinstance(values, (list, tuple)):
                raise TypeError(f"values must be a list or tuple, not {type(values).__name__}")
            texts = tuple(None if value is None else encode(value) for value in values)
            return self._result(_native.sql_execute(txn, statement, texts))

        return self._step(step)

    def counter(self, name: str) -> SqlCounter:
        return SqlCounter(self, name)

    def counters(self, prefix: str = "") -> dict[str, int]:
        """The counters whose names start with `prefix`, in byte order."""
        return dict(
            self._result(self._step(lambda txn: _native.sql_counter_list(txn, prefix))).rows
        )


class SqlCounter:
    """A counter whose changes commit, or roll back, with their transaction."""

    def __init__(self, transaction: SqlTransaction, name: str) -> None:
        self._step = transaction._step
        self.name = name

    def next(
        self, by: int = 1, *, key: str | None = None, min: int | None = None, max: int | None = None
    ) -> int:
        """As Counter.next. The sum holds only once the transaction has committed."""
        return self._step(lambda txn: _native.sql_counter_add(txn, self.name, by, (key, min, max)))

    def current(self) -> int:
        """Like any read, it is not checked at the commit."""
        return self._step(lambda txn: _native.sql_counter_current(txn, self.name))

    def delete(self) -> None:
        """Removes it, with its keys."""
        self._step(lambda txn: _native.sql_counter_delete(txn, self.name))


class Sql:
    """Store.sql. On an engine other than PostgreSQL and DSQL its calls raise InvalidError."""

    def __init__(self, store: _native.Handle, decoder: Decoder, on_report: OnReport) -> None:
        self._on_report = on_report
        self._store = store
        self._decoder = decoder

    @observed("sql.transaction")
    def transact(
        self,
        function: Callable[[SqlTransaction], _Result],
        *,
        retry_on_conflict: bool = False,
        max_attempts: int | None = None,
        timeout: float | None = None,
    ) -> _Result:
        """Runs `function` under snapshot isolation, and returns its result once that has committed.
        If it raises, nothing commits. An unknown commit is never retried.

        retry_on_conflict: after a conflict, or a connection lost before the commit, run it again.
                           It should then have no effect outside the transaction.
        max_attempts:      by default as many as the timeout allows
        """
        require_sql_engine()
        if max_attempts is not None and max_attempts < 1:
            raise InvalidError("max_attempts must be at least 1")
        result: _Result
        failure: BaseException | None = None

        # An Exception may follow from a conflict, so the library decides whether it is final. Any
        # other, such as KeyboardInterrupt, ends the call.
        def work(txn: object) -> bool:
            nonlocal result, failure
            transaction = SqlTransaction(txn, self._decoder)
            try:
                result = perform(function, transaction)
                failure = transaction._failure
            except Exception as error:
                failure = error
            return failure is None

        try:
            _native.sql_transact(
                self._store, timeout_ms(timeout), work, retry_on_conflict, max_attempts or 0
            )
        except (DeclinedError, CancelledError) as error:
            if failure is None or isinstance(error, ClosedError):
                raise
        if failure is not None:
            raise failure
        return result

    def simulate_conflict(self) -> None:
        """For your tests: the store's next commit is rolled back, and fails as a conflict does."""
        require_sql_engine()
        _native.sql_simulate_conflict(self._store, 0)
