"""Registers, which are numbers with names: counters and checkpoints."""

from __future__ import annotations

from . import _native
from ._handle import timeout_ms
from ._observe import OnReport, observed


class _Register:
    def __init__(self, store: _native.Handle, name: str, on_report: OnReport) -> None:
        self._store = store
        self._on_report = on_report
        self.name = name

    def __repr__(self) -> str:
        return f"<tally.{type(self).__name__} {self.name!r}>"


class Counter(_Register):
    """A named, durable, signed 64-bit integer. It starts at 0."""

    @observed("counter.next")
    def next(
        self,
        by: int = 1,
        *,
        key: str | None = None,
        min: int | None = None,
        max: int | None = None,
        timeout: float | None = None,
    ) -> int:
        """Adds `by` atomically and returns the sum.

        key:      it counts once for each key, and a repeat gets the first sum. Without one, a
                  repeat after OutcomeUnknownError may skip a number.
        min, max: a sum beyond one raises ConflictError, and changes nothing
        """
        return _native.counter_next(
            self._store, timeout_ms(timeout), self.name, by, (key, min, max)
        )

    @observed("counter.current")
    def current(self, *, timeout: float | None = None) -> int:
        return _native.counter_current(self._store, timeout_ms(timeout), self.name)

    @observed("counter.reset")
    def reset(self, value: int = 0, *, timeout: float | None = None) -> None:
        """Sets the value. Numbers above it will be handed out again."""
        _native.counter_reset(self._store, timeout_ms(timeout), self.name, value)

    @observed("counter.delete")
    def delete(self, *, timeout: float | None = None) -> None:
        """Removes it, with its keys."""
        _native.counter_delete(self._store, timeout_ms(timeout), self.name)


class Checkpoint(_Register):
    """How far a named consumer has come in the log. It starts at 0."""

    @observed("checkpoint.current")
    def current(self, *, timeout: float | None = None) -> int:
        return _native.checkpoint_get(self._store, timeout_ms(timeout), self.name)

    @observed("checkpoint.lag")
    def lag(self, *, timeout: float | None = None) -> int:
        """How many positions lie between it and Store.last_position: at most that many events
        wait."""
        position = _native.checkpoint_get(self._store, timeout_ms(timeout), self.name)
        return max(_native.last_position(self._store, timeout_ms(timeout)) - position, 0)

    @observed("checkpoint.advance")
    def advance(self, position: int, *, timeout: float | None = None) -> int:
        """Raises it to `position`, never lowers it, and returns where it then stands."""
        return _native.checkpoint_advance(self._store, timeout_ms(timeout), self.name, position)

    @observed("checkpoint.reset")
    def reset(self, position: int = 0, *, timeout: float | None = None) -> None:
        """Sets it, also backwards. This, `skip` and `delete` end the run that holds its lease."""
        _native.checkpoint_reset(self._store, timeout_ms(timeout), self.name, position)

    @observed("checkpoint.delete")
    def delete(self, *, timeout: float | None = None) -> None:
        """Removes it."""
        _native.checkpoint_delete(self._store, timeout_ms(timeout), self.name)

    @observed("checkpoint.skip")
    def skip(self, *, timeout: float | None = None) -> int:
        """Moves past the event that its handler failed on, and returns that event's position."""
        return _native.checkpoint_skip(self._store, timeout_ms(timeout), self.name)

    @observed("checkpoint.wait")
    def wait(self, position: int, *, timeout: float | None = None) -> None:
        """Waits until it has reached `position`, such as a receipt's `last`, or raises
        BusyError."""
        _native.checkpoint_wait(self._store, timeout_ms(timeout), self.name, position)
