"""The state that a decision looks at."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from ._callbacks import compute
from ._json import Decoder
from ._model import Query, RecordedEvent, raw_query

if TYPE_CHECKING:
    from ._native import RawProjection, RawRecord

State = TypeVar("State")


@dataclass(frozen=True)
class Projection(Generic[State]):
    """A state, folded from the events that match a query. `fold` returns the next state. Each
    attempt of a decision starts from its own deep copy of `initial`."""

    query: Query
    initial: State
    fold: Callable[[State, RecordedEvent], State]


class Folding(Generic[State]):
    """A projection at work in one decision."""

    state: State

    def __init__(self, projection: Projection[State], decoder: Decoder) -> None:
        self._projection = projection
        self._decoder = decoder

    def raw(self) -> RawProjection:
        return raw_query(self._projection.query), self._reset, self._fold

    def _reset(self) -> None:
        self.state = deepcopy(self._projection.initial)

    def _fold(self, record: RawRecord) -> None:
        self.state = compute(
            self._projection.fold, self.state, RecordedEvent(record, self._decoder)
        )
