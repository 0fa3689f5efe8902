"""The state that a decision looks at, and its snapshots."""

from __future__ import annotations

import json
import zlib
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ._callbacks import compute
from ._errors import InvalidError
from ._exact import is_exact, models_in
from ._json import Decoder
from ._model import RecordedEvent
from ._query import Query, raw_query
from ._typed import HINTED, field_names, is_record, loads

if TYPE_CHECKING:
    from ._native import RawProjection, RawRecord

State = TypeVar("State")

_NOT_KEPT: Any = object()


@dataclass(frozen=True)
class Codec(Generic[State]):
    """A snapshot's form. `decode` must bring back exactly what `encode` was given."""

    encode: Callable[[State], bytes]
    decode: Callable[[bytes], State]

    @staticmethod
    def of(hint: Any) -> Codec[Any]:
        """JSON, read back by a type hint such as dict[str, Decimal]. It refuses any state that
        would come back changed."""
        return Codec(partial(_encode_checked, hint), partial(_decode, hint))


def _encode_checked(hint: Any, state: object) -> bytes:
    """A model can tell which of its fields were set, so a second line lists those."""
    text = HINTED.dumps(state)
    fields_set = [sorted(model.model_fields_set) for model in models_in(state)]
    data = (f"{text}\n{json.dumps(fields_set)}" if fields_set else text).encode()
    if not is_exact(state, _decode(hint, data)):
        raise InvalidError("JSON would not bring the state back exactly")
    return data


def _decode(hint: Any, data: bytes) -> Any:
    text, _, fields_set = data.decode().partition("\n")
    state = loads(hint, text)
    if fields_set:
        for model, names in zip(models_in(state), json.loads(fields_set), strict=True):
            model.model_fields_set.intersection_update(names)
    return state


@dataclass(frozen=True)
class Projection(Generic[State]):
    """A state, folded from the events that match a query, starting from a deep copy of `initial`.
    `fold` returns the next state.

    snapshot:    names the fold and its version, such as "balance-v1", and has the state cached
    latest_only: fold only the newest event that matches
    codec:       for the snapshot; by default Codec.of the class of `initial`
    """

    query: Query
    initial: State
    fold: Callable[[State, RecordedEvent], State | Awaitable[State]]
    snapshot: str | None = None
    latest_only: bool = False
    codec: Codec[State] | None = None


@cache
def _warn_once(snapshot: str, cause: str) -> None:
    import logging  # slow to load

    logging.getLogger("tally").warning(
        "snapshot %r is not kept, since its state could not be encoded (%s). Give the projection "
        "a codec, such as tally.Codec.of(dict[str, Decimal]).",
        snapshot,
        cause,
    )


class Folding(Generic[State]):
    """A projection at work in one call. A snapshot that fails in any way only costs time."""

    state: State

    def __init__(self, projection: Projection[State], decoder: Decoder) -> None:
        if not isinstance(projection, Projection):
            raise TypeError(f"expected a tally.Projection, not {type(projection).__name__}")
        self._projection = projection
        self._decoder = decoder
        self._kept: State = _NOT_KEPT
        self._is_cached = False

    def raw(self) -> RawProjection:
        projection = self._projection
        # A fold in another language has other numbers, so its snapshots are kept apart.
        name = projection.snapshot and projection.snapshot + "/python"
        callbacks = self._reset, self._fold, self._encode, self._decode, self._resume
        return raw_query(projection.query), projection.latest_only, name, *callbacks

    def _reset(self) -> None:
        self.state = deepcopy(self._projection.initial)
        self._is_cached = False

    def _fold(self, record: RawRecord) -> None:
        event = RecordedEvent(record, self._decoder)
        self.state = cast(State, compute(self._projection.fold, self.state, event))
        self._is_cached = False

    @cached_property
    def _codec(self) -> Codec[State]:
        initial = self._projection.initial
        is_json = initial is None or isinstance(initial, (bool, int, float, str))
        return self._projection.codec or Codec.of(Any if is_json else type(initial))

    @cached_property
    def _header(self) -> bytes:
        """Stands for what shapes the state besides the fold: where it starts, and how events are
        read. Forgetting to rename the snapshot after a change to those then does no harm."""
        initial = self._projection.initial
        kinds = [type(initial), self._decoder.parse_float, *self._decoder.types.values()]
        shapes = sorted(
            str([getattr(kind, "__name__", ""), is_record(kind) and field_names(kind)])
            for kind in kinds
        )
        try:
            start = HINTED.dumps(initial)
        except (TypeError, InvalidError):
            start = ""
        return b"%08x" % zlib.crc32(ascii([start, shapes]).encode())

    def _encode(self) -> bytes | None:
        try:
            encoded = self._header + compute(self._codec.encode, self.state)
        except Exception as error:
            _warn_once(self._projection.snapshot, type(error).__name__)
            return None
        self._is_cached = True
        return encoded

    def _decode(self, encoded: bytes) -> bool:
        if not encoded.startswith(self._header):
            return False
        try:
            self.state = compute(self._codec.decode, encoded[len(self._header) :])
        except Exception:
            return False
        self._is_cached = True
        return True

    def keep(self) -> None:
        """Before `decide`, which may change the state: keeps a copy for a retry to go on from."""
        self._kept = _NOT_KEPT
        if not self._is_cached and is_exact(self.state, self.state):
            try:
                self._kept = deepcopy(self.state)
            except RecursionError:
                return

    def _resume(self) -> bool:
        kept, self._kept = self._kept, _NOT_KEPT
        if kept is not _NOT_KEPT:
            self.state = kept
        return kept is not _NOT_KEPT
