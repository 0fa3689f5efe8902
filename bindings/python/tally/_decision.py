"""Decisions, and folds without one. The library drives the attempts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._callbacks import call
from ._json import Decoder
from ._model import raw_events
from ._projection import Folding, Projection
from ._reports import Measured

if TYPE_CHECKING:
    from ._native import RawEvent, RawProjection

Projections: TypeAlias = Projection[Any] | Sequence[Projection[Any]] | Mapping[str, Projection[Any]]


@dataclass(frozen=True)
class Folded(Measured):
    """What Store.fold gives. It unpacks as `states, head`."""

    states: Any
    """One state, a list or a dict, as the projections were given."""

    head: int
    """The `after` for a condition on the projections' queries."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.states, self.head))


class Foldings:
    """The projections of one call."""

    def __init__(self, projections: Projections, decoder: Decoder) -> None:
        self._decoder = decoder
        self._is_one = isinstance(projections, Projection)
        self._names = list(projections) if isinstance(projections, Mapping) else None
        if isinstance(projections, Mapping):
            projections = list(projections.values())
        listed = [projections] if isinstance(projections, Projection) else projections
        self._foldings = [Folding(projection, decoder) for projection in listed]

    def raw(self) -> tuple[RawProjection, ...]:
        return tuple(folding.raw() for folding in self._foldings)

    def states(self) -> Any:
        states = [folding.state for folding in self._foldings]
        if self._names is not None:
            return dict(zip(self._names, states, strict=True))
        return states[0] if self._is_one else states

    def propose(self, decide: Callable[..., Any]) -> tuple[RawEvent, ...]:
        for folding in self._foldings:
            folding.keep()
        if self._names is None:
            events = call(decide, *(folding.state for folding in self._foldings))
        else:
            events = call(lambda: decide(**self.states()))
        return () if events is None else tuple(raw_events(events, self._decoder))
