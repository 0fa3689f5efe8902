"""Reads and subscriptions."""

from __future__ import annotations

from . import _native
from ._errors import ClosedError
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

    def __iter__(self) -> Read:
        return self

    def __next__(self) -> RecordedEvent:
        record = None if self._exhausted else _native.cursor_next(self._handle, self._timeout_ms)
        if record is None:
            self._exhausted = True
            self.close()
            raise StopIteration
        return RecordedEvent(record, self._decoder)

    @property
    def head(self) -> int:
        """The position to use as a condition's `after`: no matching event will ever appear at or
        below it. Ask after the last event, since a forward read that reaches its limit lowers the
        head to that event's position."""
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

    def poll(self, timeout: float = 0) -> RecordedEvent | None:
        """The next event, or None if none came in `timeout` seconds. On first catching up it gives
        None at once."""
        return self._take(milliseconds(timeout))

    def _take(self, wait_ms: int) -> RecordedEvent | None:
        record = _native.subscription_next(self._handle, self._timeout_ms, wait_ms)
        return None if record is None else RecordedEvent(record, self._decoder)

    @property
    def position(self) -> int:
        """Every matching event at or below this has been delivered. It also moves past events that
        do not match."""
        return self._handle.position

    def close(self) -> None:
        self._stopped = True
        super().close()
