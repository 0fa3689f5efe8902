"""Streamed transactions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from . import _native
from ._errors import InvalidError
from ._json import Decoder
from ._model import Condition, Events, Receipt, raw_condition, raw_events
from ._observe import Observation
from ._reports import Cost

if TYPE_CHECKING:
    from ._native import RawEvent

# How much of an iterable is held in Python at a time.
_PIECE_EVENTS = 1000
_PIECE_BYTES = 1 << 20


def _pieces(events: Events, decoder: Decoder) -> Iterator[tuple[RawEvent, ...]]:
    piece: list[RawEvent] = []
    size = 0
    for event in raw_events(events, decoder):
        piece.append(event)
        size += len(event[2] or "") + len(event[3] or "")
        if len(piece) == _PIECE_EVENTS or size >= _PIECE_BYTES:
            yield tuple(piece)
            piece, size = [], 0
    if piece:
        yield tuple(piece)


class Transaction:
    """One append of any size, handed over piece by piece, by one thread at a time.

    A `with` block commits it at the end, or aborts it on an exception. A step that raises aborts it
    too, and later steps raise the same again, so catching an error never commits a part.
    """

    def __init__(
        self, handle: _native.Handle, timeout_ms: int, decoder: Decoder, observation: Observation
    ) -> None:
        self._observation = observation
        self._handle = handle
        self._decoder = decoder
        self._timeout_ms = timeout_ms
        self._receipt: Receipt | None = None
        self._failure: Exception | None = None
        self._aborted = False

    def _end(self, outcome: Receipt | BaseException | None) -> None:
        self._handle.close()
        self._observation.end(outcome, Cost(*self._handle.cost))

    @contextmanager
    def _step(self) -> Iterator[None]:
        if self._failure is not None:
            raise self._failure
        try:
            yield
        except BaseException as error:
            self._end(error)
            self._failure = error if isinstance(error, Exception) else None
            raise

    def append(self, events: Events, condition: Condition | None = None) -> None:
        """Adds a command. Its condition may fail here or in a later step, the commit at the
        latest. `events` may be a generator of any length."""
        with self._step():
            raw = raw_condition(condition)
            pieces = _pieces(events, self._decoder)
            _native.txn_stage(self._handle, self._timeout_ms, ((next(pieces, ()), raw),))
            self._extend(pieces)

    def extend(self, events: Events) -> None:
        """Adds events to the last command, or starts one without a condition if there is none."""
        with self._step():
            self._extend(_pieces(events, self._decoder))

    def _extend(self, pieces: Iterator[tuple[RawEvent, ...]]) -> None:
        for piece in pieces:
            _native.txn_extend(self._handle, self._timeout_ms, piece)

    def flush(self) -> None:
        """Hands what is staged to the engine now. On DynamoDB that checks its conditions and locks
        its tags."""
        with self._step():
            _native.txn_flush(self._handle, self._timeout_ms)

    def commit(self) -> Receipt:
        """Stores everything or nothing, as Store.append does."""
        with self._step():
            self._receipt = Receipt(*_native.txn_commit(self._handle, self._timeout_ms))
        self._end(self._receipt)
        return self._receipt

    def abort(self) -> None:
        """Drops what was staged. It does nothing after a commit."""
        self._aborted = True
        self._end(None)

    @property
    def receipt(self) -> Receipt:
        """The result of the commit."""
        if self._receipt is None:
            raise InvalidError("the transaction has not committed")
        return self._receipt

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if kind is not None:
            self._aborted = True
            self._end(error)
        elif self._receipt is None and not self._aborted:
            self.commit()
