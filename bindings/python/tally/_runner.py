"""Runners: what their callbacks see, and how the library's questions reach those."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from . import _native
from ._callbacks import call, perform
from ._errors import CancelledError, ClosedError, Error, InvalidError
from ._json import Decoder
from ._model import RecordedEvent, raw_events
from ._query import Query, raw_query

if TYPE_CHECKING:
    from ._native import RawEvent, RawRecord

_CALLBACKS = ("handle", "handle_batch", "react", "resume", "flush", "caught_up")
_LONGEST_ERROR = 1000  # more than the library keeps
_MOST = 2**53 - 1


@dataclass(frozen=True)
class Run:
    """A run, as its callbacks see it.

    token:   the fencing token, higher for each later holder of the lease; 0 in format 1
    after:   the last event handled; before that, what `resume` gave, or the checkpoint. A read
             model that keeps its position stores a delivery only if it still stands here.
    attempt: counted from 1
    """

    checkpoint: str
    token: int
    after: int
    attempt: int


@dataclass(frozen=True)
class RunResult:
    """Where the checkpoint stood when a run ended, and how many events that had handled."""

    position: int
    handled: int
    caught_up: bool


@dataclass(frozen=True)
class CheckpointDetails:
    """`owner` is set while a runner holds the lease, and `error` after a callback failed. A failure
    of a whole batch, `flush` or `resume` has no `error_position`."""

    position: int
    lag: int
    owner: str | None
    error: str | None
    error_position: int | None


_current: ContextVar[Run] = ContextVar("tally.run")


def current_run() -> Run:
    """The run whose callback is being called."""
    run = _current.get(None)
    if run is None:
        raise InvalidError("current_run() was called outside the callbacks of a runner")
    return run


class Flag(Protocol):
    """A threading.Event or an asyncio.Event."""

    def is_set(self) -> bool: ...


def at_least_1(value: int | None, name: str) -> int:
    """Gives 0 for the library's default."""
    if value is not None and value < 1:
        raise InvalidError(f"{name} must be at least 1")
    return value or 0


def survey(store: _native.Handle, ms: int) -> dict[str, CheckpointDetails]:
    rows: list[tuple[str, int, str | None, str | None, int]] = []
    _native.checkpoint_survey(store, ms, rows.append)
    last = _native.last_position(store, ms)
    return {
        name: CheckpointDetails(position, max(last - position, 0), owner, error, failed or None)
        for name, position, owner, error, failed in rows
    }


def _describe(error: Exception) -> str:
    try:
        text = f"{type(error).__name__}: {error}"
    except Exception:  # its __str__ is the user's too
        text = type(error).__name__
    return text[:_LONGEST_ERROR].replace("\0", "?").encode(errors="replace").decode()


def _position(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= _MOST:
        raise InvalidError("resume must return None, or an int from 0 to 2**53 - 1")
    return value


def _is_stop(error: Error, stop: Flag | None) -> bool:
    cancelled = isinstance(error, CancelledError) and not isinstance(error, ClosedError)
    return cancelled and stop is not None and stop.is_set()


class Running:
    """One run. `callbacks` are in the order of _CALLBACKS."""

    _failure: Exception | None = None  # what the latest attempt raised

    def __init__(
        self, checkpoint: str, callbacks: tuple[Callable[..., Any] | None, ...], decoder: Decoder
    ) -> None:
        named = zip(_CALLBACKS, callbacks, strict=True)
        self._checkpoint = checkpoint
        self._callbacks = {name: each for name, each in named if each is not None}
        self._decoder = decoder

    def run(
        self,
        store: _native.Handle,
        ms: int,
        query: Query,
        settings: tuple[bool, int, int, int, int, str | None],
        stop: Flag | None,
    ) -> RunResult:
        given = tuple(name in self._callbacks for name in _CALLBACKS)
        is_set = None if stop is None else stop.is_set
        results: list[tuple[int, int, bool, bool]] = []
        arguments = self._checkpoint, raw_query(query), given, settings, self._answer, is_set
        try:
            _native.run(store, ms, *arguments, results)
        except Error as error:
            gave_up = any(result[3] for result in results)
            if gave_up and self._failure is not None:
                failure = self._failure
            elif results and _is_stop(error, stop):
                return RunResult(*results[0][:3])
            else:
                raise
        else:
            return RunResult(*results[0][:3])
        raise failure  # out here, so that it keeps its own context

    def _answer(
        self, name: str, token: int, after: int, attempt: int, records: list[RawRecord]
    ) -> tuple[str | None, int, tuple[RawEvent, ...]]:
        if name not in ("flush", "caught_up"):
            self._failure = None
        before = _current.set(Run(self._checkpoint, token, after, attempt))
        try:
            events = [RecordedEvent(record, self._decoder) for record in records]
            function = self._callbacks[name]
            if name == "react":
                proposed = call(function, *events)
                return (
                    None,
                    0,
                    () if proposed is None else tuple(raw_events(proposed, self._decoder)),
                )
            result = (
                perform(function, events) if name == "handle_batch" else perform(function, *events)
            )
            return None, _position(result) if name == "resume" and result is not None else 0, ()
        except Exception as error:
            if name == "caught_up":
                raise
            self._failure = error
            return _describe(error), 0, ()
        finally:
            _current.reset(before)
