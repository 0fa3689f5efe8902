"""Reads and subscriptions."""

from __future__ import annotations

import threading
from concurrent.futures import Future

from . import _native
from ._errors import ClosedError, InvalidError
from ._handle import FOREVER_MS, Resource, milliseconds
from ._json import Decoder
from ._model import RecordedEvent


class _Stream(Resource):
    def __init__(self, handle: _native.Handle, timeout_ms: int, decoder: Decoder) -> None:
        super().__init__(handle)
        self._timeout_ms = timeout_ms
        self._decoder = decoder


class Read(_Stream):
    """An iterator over the events that matched when the read began, for one thread at a time.

    It takes bounded memory and holds up no writer. After a failure of the store it can go on, and
    skips nothing.
    """

    _exhausted = False
    _taken = 0

    def __init__(
        self, handle: _native.Handle, timeout_ms: int, decoder: Decoder, forward_limit: int | None
    ) -> None:
        super().__init__(handle, timeout_ms, decoder)
        self._forward_limit = forward_limit or 0

    def __iter__(self) -> Read:
        return self

    def __next__(self) -> RecordedEvent:
        record = None if self._exhausted else _native.cursor_next(self._handle, self._timeout_ms)
        if record is None:
            self._exhausted = True
            self.close()
            raise StopIteration
        self._taken += 1
        return RecordedEvent(record, self._decoder)

    @property
    def head(self) -> int:
        """The position to use as a condition's `after`: no matching event will ever appear at or
        below it. A forward read that reaches its limit has its last event's position as its head,
        so with a limit this raises InvalidError until the last event has been taken."""
        if self._taken < self._forward_limit and not self._exhausted:
            raise InvalidError("a read with a limit has no head until its last event is taken")
        return self._handle.position


class _Prefetch(threading.Thread):
    """Waits until a subscription has an event, and leaves that in its handle.

    It is a thread of its own, since endless waits would fill asyncio's executor and hold up its
    shutdown.
    """

    def __init__(self, handle: _native.Handle, timeout_ms: int, previous: _Prefetch | None) -> None:
        super().__init__(name="tally-prefetch", daemon=True)
        self._subscription = handle
        self._timeout_ms = timeout_ms
        self._previous = previous
        self.abandoned = threading.Event()
        self.done: Future[None] = Future()
        self.start()

    def run(self) -> None:
        if self._previous is not None:
            self._previous.join()
            self._previous = None
        if not self.done.set_running_or_notify_cancel():
            return
        try:
            stop = self.abandoned.is_set
            while not _native.subscription_prefetch(self._subscription, self._timeout_ms, stop):
                pass  # it has only caught up
        except Exception as error:
            self.done.set_exception(error)
        else:
            self.done.set_result(None)


class Subscription(_Stream):
    """An endless iterator over matching events: in order, each once, none skipped.

    It is for one thread at a time, but any thread may close it, which ends the iteration.
    In asyncio, `async for` follows it, and loses no event when its task is cancelled.
    """

    _stopped = False
    _prefetch: _Prefetch | None = None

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
        import asyncio  # slow to load, and loaded already if this runs

        previous = self._prefetch
        if previous is not None and not previous.abandoned.is_set():
            raise InvalidError("the subscription is in use by another call")
        prefetch = self._prefetch = _Prefetch(self._handle, self._timeout_ms, previous)
        try:
            await asyncio.wrap_future(prefetch.done)
            self._prefetch = None
            event = self._take(0)
        except ClosedError:
            if self._stopped:
                raise StopAsyncIteration from None
            raise
        finally:
            prefetch.abandoned.set()
        assert event is not None
        return event

    def poll(self, timeout: float = 0) -> RecordedEvent | None:
        """The next event, or None if none came in `timeout` seconds. On first catching up it gives
        None at once, and none before that: it raises BusyError if an unfinished append stays in the
        way."""
        return self._take(milliseconds(timeout))

    def _take(self, wait_ms: int) -> RecordedEvent | None:
        if self._prefetch is not None and self._prefetch.abandoned.is_set():
            self._prefetch.join()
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
