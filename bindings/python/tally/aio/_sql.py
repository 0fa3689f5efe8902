"""Transactions over the user's own tables."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .. import _sql as sync
from ._job import Callback, Mirror, current_callback, mirror

_Result = TypeVar("_Result")


class _InTransaction(Mirror[_Result]):
    """Its steps run on the thread that holds the transaction, one after another."""

    def __init__(self, inner: _Result, callback: Callback) -> None:
        super().__init__(inner)
        self._callback = callback

    async def _run(self, function: Callable[[], Any], queue: str, timeout: float | None) -> Any:
        return await self._callback.step(function)


class SqlCounter(_InTransaction[sync.SqlCounter]):
    """As tally.SqlCounter."""

    next = mirror(sync.SqlCounter.next)
    current = mirror(sync.SqlCounter.current)
    delete = mirror(sync.SqlCounter.delete)

    @property
    def name(self) -> str:
        return self._sync.name


class SqlTransaction(_InTransaction[sync.SqlTransaction]):
    """As tally.SqlTransaction. After a step is cancelled, nothing commits."""

    execute = mirror(sync.SqlTransaction.execute)
    counters = mirror(sync.SqlTransaction.counters)

    def counter(self, name: str) -> SqlCounter:
        return SqlCounter(self._sync.counter(name), self._callback)


class Sql(Mirror[sync.Sql]):
    """As tally.Sql."""

    simulate_conflict = mirror(sync.Sql.simulate_conflict)
    _transact = mirror(sync.Sql.transact)

    async def transact(
        self,
        function: Callable[[SqlTransaction], Awaitable[_Result]],
        *,
        retry_on_conflict: bool = False,
        max_attempts: int | None = None,
        timeout: float | None = None,
    ) -> _Result:
        """As tally.Sql.transact, with an async function."""

        def work(transaction: sync.SqlTransaction) -> Any:
            return function(SqlTransaction(transaction, current_callback.get()))

        result: _Result = await self._transact(
            work, retry_on_conflict=retry_on_conflict, max_attempts=max_attempts, timeout=timeout
        )
        return result
