"""Events, queries and conditions, and the tuples that carry them to tally._native."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._callbacks import iterate
from ._json import Decoder, dumps
from ._reports import Measured

if TYPE_CHECKING:
    from ._native import RawCommand, RawCondition, RawEvent, RawQuery, RawRecord

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_UNDECODED: Any = object()


def _names(what: str, names: Iterable[str]) -> tuple[str, ...]:
    # A string is an iterable of strings too, and its letters would make a wrong boundary.
    if isinstance(names, (str, bytes, dict)):
        raise TypeError(f"{what} must be a list of str, not a {type(names).__name__}")
    # A set's order differs between processes, so a repeat with a key would seem another append.
    return tuple(sorted(names) if isinstance(names, (set, frozenset)) else names)


def _expect(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"expected a tally.{kind.__name__}, not {type(value).__name__}")


@dataclass(frozen=True)
class Event:
    """An event to append. `data` is a JSON value or bytes, `metadata` a JSON value; None is
    none."""

    type: str
    tags: Sequence[str] = ()
    data: Any = None
    metadata: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "tags", _names("tags", self.tags))


class RecordedEvent:
    """An event as it was read. Appending it again stores its payload exactly as it is."""

    __slots__ = ("_data", "_decoder", "_metadata", "_record")

    def __init__(self, record: RawRecord, decoder: Decoder) -> None:
        self._record = record
        self._decoder = decoder
        self._data = self._metadata = _UNDECODED

    @property
    def type(self) -> str:
        return self._record[0]

    @property
    def tags(self) -> tuple[str, ...]:
        return self._record[1]

    @property
    def raw_data(self) -> str | bytes | None:
        """The JSON text or the bytes, or None if the event has no data."""
        return self._record[2]

    @property
    def raw_metadata(self) -> str | None:
        """The JSON text, or None if the event has no metadata."""
        return self._record[3]

    @property
    def position(self) -> int:
        return self._record[4]

    @property
    def time(self) -> datetime:
        """When it was written, by the writer's clock. Order events by position, never by this."""
        return _EPOCH + timedelta(microseconds=self._record[5])

    @property
    def data(self) -> Any:
        """The JSON value or the bytes, or None."""
        if self._data is _UNDECODED:
            self._data = self._value_of(self.raw_data)
        return self._data

    @property
    def metadata(self) -> Any:
        """The JSON value, or None."""
        if self._metadata is _UNDECODED:
            self._metadata = self._value_of(self.raw_metadata)
        return self._metadata

    def _value_of(self, raw: str | bytes | None) -> Any:
        return self._decoder.decode(raw) if isinstance(raw, str) else raw

    def __eq__(self, other: object) -> bool:
        return self._record == other._record if isinstance(other, RecordedEvent) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._record)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordedEvent, (self._record, self._decoder)

    def __repr__(self) -> str:
        return (
            f"RecordedEvent(position={self.position}, type={self.type!r}, tags={self.tags!r}, "
            f"data={self.data!r}, metadata={self.metadata!r})"
        )


Events: TypeAlias = (
    Event | RecordedEvent | Iterable[Event | RecordedEvent] | AsyncIterable[Event | RecordedEvent]
)


class QueryItem(NamedTuple):
    types: tuple[str, ...]
    tags: tuple[str, ...]


@dataclass(frozen=True, init=False)
class Query:
    """Matches the events that have any of `types` and all of `tags`. An empty list restricts
    nothing, so Query() matches every event. `a | b` matches what either matches."""

    items: tuple[QueryItem, ...]

    def __init__(self, *, types: Iterable[str] = (), tags: Iterable[str] = ()) -> None:
        object.__setattr__(
            self, "items", (QueryItem(_names("types", types), _names("tags", tags)),)
        )

    @classmethod
    def any_of(cls, queries: Iterable[Query]) -> Query:
        """Matches what any of `queries` matches. With none it matches every event."""
        union = cls()
        items = tuple(item for query in queries for item in raw_query(query))
        object.__setattr__(union, "items", items or union.items)
        return union

    def __or__(self, other: Query) -> Query:
        return Query.any_of((self, other))


EVERYTHING = Query()


@dataclass(frozen=True)
class Condition:
    """Fails an append if an event above position `after` matches the query. An `after` that the
    log has not given out is an InvalidError."""

    fail_if: Query
    after: int = 0


@dataclass(frozen=True)
class Command:
    """One or more events of an append, with a condition of their own."""

    events: Events
    condition: Condition | None = None


@dataclass(frozen=True)
class Receipt(Measured):
    """Where an append was stored. If `repeated`, its key was known and nothing new was stored."""

    first: int
    last: int
    repeated: bool


def raw_query(query: Query) -> RawQuery:
    _expect(query, Query)
    return query.items


def raw_condition(condition: Condition | None) -> RawCondition:
    if condition is None:
        return None
    _expect(condition, Condition)
    return raw_query(condition.fail_if), condition.after


def _raw_data(data: object) -> str | bytes | None:
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    return None if data is None else dumps(data)


def _raw_event(event: Event | RecordedEvent) -> RawEvent:
    if isinstance(event, RecordedEvent):
        return event.type, event.tags, event.raw_data, event.raw_metadata
    _expect(event, Event)
    metadata = None if event.metadata is None else dumps(event.metadata)
    return event.type, tuple(event.tags), _raw_data(event.data), metadata


def raw_events(events: Events) -> Iterator[RawEvent]:
    if isinstance(events, (str, dict)):
        _expect(events, Event)  # refused as what it is, rather than by its first letter or key
    if isinstance(events, (Event, RecordedEvent)):
        return iter((_raw_event(events),))
    return map(_raw_event, iterate(events))


def raw_command(command: Command) -> RawCommand:
    _expect(command, Command)
    return tuple(raw_events(command.events)), raw_condition(command.condition)
