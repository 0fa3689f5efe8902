"""Reads and subscriptions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from . import _native
from ._errors import ClosedError, InvalidError
from ._handle import FOREVER_MS, Resource, milliseconds
from ._json import Decoder
from ._model import RecordedEvent
from ._observe import Observation
from ._reports import Cost

NO_HEAD_YET = "a read with a limit has no head until its last event is taken"


class _Stream(Resource):
    _read_again: Callable[..., Read]  # Store.read, with the same query and direction

    def __init__(
        self, handle: _native.Handle, timeout_ms: int, decoder: Decoder, observation: Observation
    ) -> None:
        super().__init__(handle)
        self._observation = observation
        self._timeout_ms = timeout_ms
        self._decoder = decoder

    @property
    def cost(self) -> Cost:
        """What it has cost so far."""
        return self._observation.cost + Cost(*self._handle.cost)


class Read(_Stream):
    """An iterator over the events that matched when the read began, for one thread at a time.

    It takes bounded memory and holds up no writer. After a failure of the store it can go on, and
    skips nothing.
    """

    _exhausted = False
    _taken = 0

    def __init__(
        self,
        handle: _native.Handle,
        timeout_ms: int,
        decoder: Decoder,
        observation: Observation,
        forward_limit: int | None,
    ) -> None:
        super().__init__(handle, timeout_ms, decoder, observation)
        self._forward_limit = forward_limit or 0

    def __iter__(self) -> Read:
        return self

    def __next__(self) -> RecordedEvent:
        if self._exhausted:
            raise StopIteration
        try:
            record = _native.cursor_next(self._handle, self._timeout_ms)
        except Exception as error:
            self._report(error)
            raise
        if record is None:
            self._exhausted = True
            self.close()
            raise StopIteration
        self._taken += 1
        return RecordedEvent(record, self._decoder)

    def _report(self, error: Exception | None = None) -> None:
        self._observation.end(error, Cost(*self._handle.cost))

    def close(self) -> None:
        super().close()
        self._report()

    def __del__(self) -> None:
        self._report()

    @property
    def head(self) -> int:
        """The position to use as a condition's `after`: no matching event will ever appear at or
        below it. A forward read that reaches its limit has its last event's position as its head,
        so with a limit this raises InvalidError until the last event has been taken."""
        if self._taken < self._forward_limit and not self._exhausted:
            raise InvalidError(NO_HEAD_YET)
        return self._handle.position


class Subscription(_Stream):
    """An endless iterator over matching events: in order, each once, none skipped.

    It is for one thread at a time, but any thread may close it, which ends the iteration.
    """

    _stopped = False

    def __iter__(self) -> Subscription:
        return self

    def __next__(self) -> RecordedEvent:
        try:
            while (event := self._take(FOREVER_MS)) is None:
                pass  # the first None only says that the subscription has caught up
        except ClosedError:
            if self._stopped:
                raise StopIteration from None
            raise
        return event

    def __aiter__(self) -> Subscription:
        return self

    async def __anext__(self) -> RecordedEvent:
        """This takes a thread while it waits, which a subscription of tally.aio does not."""
        from .aio._job import run  # slow to load

        prefetch = partial(_native.subscription_prefetch, self._handle, self._timeout_ms)
        try:
            while not await run(prefetch):
                pass  # it has only caught up
        except ClosedError:
            if self._stopped:
                raise StopAsyncIteration from None
            raise
        try:
            return next(self)
        except StopIteration:
            raise StopAsyncIteration from None

    def poll(self, timeout: float = 0) -> RecordedEvent | None:
        """The next event, or None if none came in `timeout` seconds. On first catching up it gives
        None at once, and none before that: it raises BusyError if an unfinished append stays in the
        way."""
        return self._take(milliseconds(timeout))

    def _take(self, wait_ms: int) -> RecordedEvent | None:
        record = _native.subscription_next(self._handle, self._timeout_ms, wait_ms)
        return None if record is None else RecordedEvent(record, self._decoder)

    @property
    def position(self) -> int:
        """Every matching event at or below this has been delivered. It also moves past events that
        do not match."""
        return self._handle.position

    @property
    def caught_up(self) -> bool:
        """Whether it has delivered every matching event that was acknowledged before it began."""
        return self._handle.caught_up

    def close(self) -> None:
        self._stopped = True
        super().close()
