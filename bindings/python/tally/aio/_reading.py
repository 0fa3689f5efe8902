"""Reads and subscriptions. A worker takes events in batches, and leaves them in the stream, where
a task that is cancelled meanwhile does not lose them.

An erasure cannot reach a batch. So a batch is only as large as its consumer takes quickly, and what
is left of one that has grown old is read again.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _reading as sync
from .._errors import BusyError, CancelledError, ClosedError, Error, InvalidError
from .._handle import milliseconds
from .._model import RecordedEvent
from .._reports import FREE, Cost
from ._job import clean_up, run
from ._lazy import Lazy
from ._waker import waker

_BATCH_EVENTS = 500
_BATCH_BYTES = 1 << 20
_BATCH_SECONDS = 0.02
_QUICK_SECONDS = 0.04
_OLD_SECONDS = 0.1  # an erasure waits this much longer than the library's own cursors need

_Sync = TypeVar("_Sync", bound=sync.Read | sync.Subscription)
_Self = TypeVar("_Self", bound="_Stream[Any]")


class _Stream(Lazy[_Sync]):
    def __init__(self, begin: Callable[[], _Sync], timeout: float | None) -> None:
        super().__init__(begin, timeout)
        self._batch: deque[RecordedEvent] = deque()
        self._failure: Error | None = None  # it comes after the batch
        self._drained = False  # the library had no more after the batch
        self._batch_events = 2
        self._fetched_at = -math.inf  # the time of day, which also moves on in a frozen machine

        # A read of what was left of an old batch, and the position of its last event.
        self._again: sync.Read | None = None
        self._again_last = 0
        self._again_cost = FREE  # of such reads that have ended

    @property
    def _holds_events(self) -> bool:
        return bool(self._batch) or self._again is not None

    def _take(self, source: _Sync) -> RecordedEvent | None:
        raise NotImplementedError

    def _fetch(self) -> None:
        source = self._open()
        if self._batch:
            self._drop_batch(source)
        self._drained = False
        now = time.monotonic()
        is_quick = time.time() - self._fetched_at < _QUICK_SECONDS
        self._batch_events = (
            min(self._batch_events * 2, _BATCH_EVENTS)
            if is_quick
            else max(self._batch_events // 4, 1)
        )
        size = 0
        try:
            while (event := self._take_again() or self._take(source)) is not None:
                if not self._batch:
                    self._fetched_at = time.time()
                self._batch.append(event)
                size += len(event.raw_data or "") + len(event.raw_metadata or "")
                is_full = len(self._batch) == self._batch_events or size >= _BATCH_BYTES
                if is_full or time.monotonic() >= now + _BATCH_SECONDS:
                    return
            self._drained = True
        except Error as error:
            if not self._batch or isinstance(error, CancelledError):
                raise
            self._failure = error

    def _drop_batch(self, source: _Sync) -> None:
        last = self._batch[-1].position if self._again is None else self._again_last
        ends = self._batch[0].position, last
        self._replace_again(source._read_again(after=min(ends) - 1, before=max(ends) + 1))
        self._again_last = last
        self._batch.clear()

    def _take_again(self) -> RecordedEvent | None:
        event = None if self._again is None else next(self._again, None)
        if event is None or event.position == self._again_last:
            self._replace_again(None)
        return event

    def _replace_again(self, read: sync.Read | None) -> None:
        ended, self._again = self._again, read
        if ended is not None:
            ended.close()
            self._again_cost += ended.cost

    async def _next(self) -> RecordedEvent | None:
        if self._closed:
            raise ClosedError(f"the {self._kind} is closed")
        if not self._batch or not 0 <= time.time() - self._fetched_at <= _OLD_SECONDS:
            failure, self._failure = self._failure, None
            if failure is not None and not self._batch:
                raise failure
            await run(self._fetch, self._kind, self._timeout)
        return self._batch.popleft() if self._batch else None

    def _release(self) -> None:
        for source in self._begun, self._again:
            if source is not None:
                source.close()

    async def close(self) -> None:
        """Harmless to repeat, and safe from any task."""
        self._closed = True
        if self._again is not None or (self._begun is not None and not self._begun.closed):
            await clean_up(self._release)

    @property
    def closed(self) -> bool:
        return self._closed or (
            self._begun is not None and self._begun.closed and not self._holds_events
        )

    @property
    def cost(self) -> Cost:
        """What it has cost so far."""
        again = self._again
        return self._sync.cost + self._again_cost + (FREE if again is None else again.cost)

    def __aiter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Read(_Stream[sync.Read]):
    """As tally.Read, for `async for`."""

    def _take(self, source: sync.Read) -> RecordedEvent | None:
        return next(source, None)

    async def __anext__(self) -> RecordedEvent:
        with self._alone():
            event = None if self._drained and not self._batch else await self._next()
        if event is None:
            raise StopAsyncIteration
        return event

    @property
    def head(self) -> int:
        """As tally.Read.head."""
        if self._holds_events and self._sync._forward_limit:
            raise InvalidError(sync.NO_HEAD_YET)
        return self._sync.head


class Subscription(_Stream[sync.Subscription]):
    """As tally.Subscription, for `async for`. While it waits it has no thread."""

    def __init__(
        self, begin: Callable[[], sync.Subscription], after: int, timeout_seconds: float
    ) -> None:
        super().__init__(begin, None)  # its timeout never bounds the wait for an event
        self._timeout_seconds = timeout_seconds
        self._position = after
        self._caught_up = False
        self._said_caught_up = False

    def _take(self, source: sync.Subscription) -> RecordedEvent | None:
        return source.poll()

    async def _next(self) -> RecordedEvent | None:
        event = await super()._next()
        if event is not None and self._holds_events:
            self._position = event.position
        else:
            self._position, self._caught_up = self._sync.position, self._sync.caught_up
        return event

    async def __anext__(self) -> RecordedEvent:
        with self._alone():
            try:
                while True:
                    if self._drained and not self._batch:
                        await waker.wait(self._sync._handle, None)
                    if (event := await self._next()) is not None:
                        return event
            except ClosedError:
                if self._closed:
                    raise StopAsyncIteration from None
                raise

    async def poll(self, timeout: float = 0) -> RecordedEvent | None:
        """As tally.Subscription.poll."""
        milliseconds(timeout)  # checks it
        began = time.monotonic()
        with self._alone():
            while (event := await self._next()) is None:
                if self._caught_up and not self._said_caught_up:
                    self._said_caught_up = True
                    break
                seconds = timeout if self._caught_up else max(timeout, self._timeout_seconds)
                left = began + seconds - time.monotonic()
                if left <= 0 and self._caught_up:
                    break
                if left <= 0:
                    raise BusyError(
                        "not caught up: an append that is unfinished just above position "
                        f"{self._position} is in the way"
                    )
                await waker.wait(self._sync._handle, left if math.isfinite(left) else None)
        return event

    @property
    def position(self) -> int:
        """As tally.Subscription.position."""
        return self._position

    @property
    def caught_up(self) -> bool:
        """As tally.Subscription.caught_up."""
        return self._caught_up
