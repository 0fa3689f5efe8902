"""The store. A method of tally.Store comes here in one line, through `mirror`."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Generator
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from .. import _migrate
from .. import _store as sync
from .._query import EVERYTHING, Query
from .._reports import Cost
from ._job import Mirror, clean_up, mirror, run
from ._reading import Read, Subscription
from ._registers import Checkpoint, Counter
from ._sql import Sql
from ._transaction import Transaction
from ._waker import waker

_Arguments = ParamSpec("_Arguments")
_Sync = TypeVar("_Sync")
_Result = TypeVar("_Result")


def _lazily(
    method: Callable[Concatenate[Any, _Arguments], _Sync],
    kind: Callable[[Callable[[], _Sync], float | None], _Result],
) -> Callable[Concatenate[Any, _Arguments], _Result]:
    @wraps(method)
    def make(self: Store, /, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        timeout: Any = options.get("timeout")
        begin = partial(method, self._sync, *arguments, **options)
        return kind(begin, self._timeout if timeout is None else timeout)

    return make


class Store(Mirror[sync.Store]):
    """As tally.Store. Any number of tasks and event loops may share it."""

    append = mirror(sync.Store.append)
    append_commands = mirror(sync.Store.append_commands)
    transaction = _lazily(sync.Store.transaction, Transaction)
    read = _lazily(sync.Store.read, Read)
    count = mirror(sync.Store.count)
    stats = mirror(sync.Store.stats)
    head = mirror(sync.Store.head)
    last_position = mirror(sync.Store.last_position)
    decide = mirror(sync.Store.decide)
    fold = mirror(sync.Store.fold)
    run = mirror(sync.Store.run)
    counters = mirror(sync.Store.counters)
    checkpoints = mirror(sync.Store.checkpoints)
    checkpoint_details = mirror(sync.Store.checkpoint_details)
    export_to = mirror(sync.Store.export_to)
    import_from = mirror(sync.Store.import_from)
    check = mirror(sync.Store.check)
    erase = mirror(sync.Store.erase)
    clear_snapshots = mirror(sync.Store.clear_snapshots)
    recover = mirror(sync.Store.recover)

    def __init__(self, store: sync.Store) -> None:
        super().__init__(store, store._timeout)

    def subscribe(
        self, query: Query = EVERYTHING, *, after: int = 0, timeout: float | None = None
    ) -> Subscription:
        """As tally.Store.subscribe."""
        begin = partial(self._sync._subscribe, query, after, timeout, waker.pipe())
        return Subscription(begin, after, self._sync._timeout if timeout is None else timeout)

    def counter(self, name: str) -> Counter:
        return Counter(self._sync.counter(name), self._timeout)

    def checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self._sync.checkpoint(name), self._timeout)

    @property
    def sql(self) -> Sql:
        """Your own tables, on PostgreSQL and DSQL."""
        return Sql(self._sync.sql, self._timeout)

    @property
    def cost(self) -> Cost:
        """As tally.Store.cost."""
        return self._sync.cost

    @property
    def closed(self) -> bool:
        return self._sync.closed

    async def close(self) -> None:
        """As tally.Store.close."""
        await clean_up(self._sync.close)

    async def __aenter__(self) -> Store:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Opening(Coroutine[Any, Any, Store]):
    """A coroutine that gives a store, and that `async with` takes too."""

    def __init__(self, opening: Coroutine[Any, Any, Store]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, Store]:
        return self._opening.__await__()

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._opening.throw(*exception)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> Store:
        self._store = await self._opening
        return self._store

    async def __aexit__(self, *exception: object) -> None:
        await self._store.close()


async def _open(function: Callable[[], sync.Store]) -> Store:
    opened: list[sync.Store] = []
    try:
        await run(lambda: opened.append(function()))
    except BaseException:
        if opened:  # just as the task was cancelled
            await clean_up(opened[0].close)
        raise
    return Store(opened[0])


def _mirror_open(function: Callable[_Arguments, sync.Store]) -> Callable[_Arguments, Opening]:
    @wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Opening:
        return Opening(_open(partial(function, *arguments, **options)))

    return call


def _mirror_function(
    function: Callable[_Arguments, _Result],
) -> Callable[_Arguments, Coroutine[Any, Any, _Result]]:
    @wraps(function)
    async def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        return await run(partial(function, *arguments, **options))

    return call


open = _mirror_open(sync.open)
migrate = _mirror_function(_migrate.migrate)
