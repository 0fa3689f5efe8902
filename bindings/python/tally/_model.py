"""Events and conditions, and the tuples that carry them to tally._native."""

from __future__ import annotations

from binascii import b2a_base64
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ._callbacks import iterate
from ._errors import InvalidError
from ._json import Decoder
from ._query import Query, expect, listed, raw_query, type_name
from ._reports import Measured
from ._typed import dumps, is_record, loads

if TYPE_CHECKING:
    import builtins

    from ._native import RawCommand, RawCondition, RawEvent, RawRecord

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def time_of(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)


_UNDECODED: Any = object()

_PLAIN = Decoder(None)

_Data = TypeVar("_Data")


@dataclass(frozen=True)
class Event:
    """An event to append. `data` is a JSON value, a dataclass, a Pydantic model or bytes, and
    `metadata` any of those but bytes; None is none."""

    type: str
    tags: Sequence[str] = ()
    data: Any = None
    metadata: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "tags", listed("tags", self.tags))

    @classmethod
    def of(cls, data: object, tags: Sequence[str] = (), metadata: Any = None) -> Event:
        """An event whose type is the class of `data`, a dataclass or a Pydantic model."""
        if not is_record(type(data)):
            raise TypeError(f"expected a dataclass or a Pydantic model, not {type(data).__name__}")
        return cls(type_name(type(data)), tags, data, metadata)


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
        return time_of(self._record[5])

    @property
    def erased(self) -> bool:
        """Whether an erasure has removed something from it."""
        return self._record[6]

    @property
    def data(self) -> Any:
        """An object of the class that the store's `types` have for it; or else, and if an erasure
        has left too little for that, the JSON value or the bytes; or None if it has no data."""
        if self._data is _UNDECODED:
            kind = None if self.raw_data is None else self._decoder.types.get(self.type)
            try:
                self._data = self._value_of(self.raw_data) if kind is None else self.data_as(kind)
            except InvalidError:
                if not self.erased:
                    raise
                self._data = self._value_of(self.raw_data)
        return self._data

    def data_as(self, hint: builtins.type[_Data]) -> _Data:
        """The data as a class, or as any type hint such as list[UUID]."""
        data: _Data = self._load(hint, self.raw_data)
        return data

    def metadata_as(self, hint: builtins.type[_Data]) -> _Data:
        metadata: _Data = self._load(hint, self.raw_metadata)
        return metadata

    def _load(self, hint: object, raw: str | bytes | None) -> Any:
        try:
            return _load(hint, raw)
        except InvalidError as error:
            raise InvalidError(f"event {self.position}: {error}") from error.__cause__

    @property
    def metadata(self) -> Any:
        """The JSON value, or None."""
        if self._metadata is _UNDECODED:
            self._metadata = self._value_of(self.raw_metadata)
        return self._metadata

    def _value_of(self, raw: str | bytes | None) -> Any:
        return self._decoder.decode(raw) if isinstance(raw, str) else raw

    def _members(self) -> dict[str, str]:
        """As `tally read` prints them, each as JSON text."""
        time = self.time.isoformat(timespec="microseconds").replace("+00:00", "Z")
        plain = {"position": self.position, "time": time, "type": self.type, "tags": self.tags}
        members = {name: dumps(value) for name, value in plain.items()}
        if isinstance(self.raw_data, bytes):
            members["data_base64"] = dumps(b2a_base64(self.raw_data, newline=False).decode())
        elif self.raw_data is not None:
            members["data"] = self.raw_data
        if self.raw_metadata is not None:
            members["metadata"] = self.raw_metadata
        if self.erased:
            members["erased"] = "true"
        return members

    def _json_text(self) -> str:
        """For tally.dumps."""
        return "{" + ",".join(f'"{name}":{text}' for name, text in self._members().items()) + "}"

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that `tally read` prints for it. So is dict(event)."""
        return {name: _PLAIN.decode(text) for name, text in self._members().items()}

    def keys(self) -> list[str]:
        return list(self._members())

    def __getitem__(self, name: str) -> Any:
        return _PLAIN.decode(self._members()[name])

    __iter__ = None  # or Python would take it for a sequence

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> dict[str, Any]:
        """Lets it be a field of a model, and a FastAPI route's return type."""
        serialization = {"type": "function-plain", "function": cls.to_dict}
        return {"type": "is-instance", "cls": cls, "serialization": serialization}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: object) -> dict[str, Any]:
        always = {
            "position": {"type": "integer"},
            "time": {"type": "string", "format": "date-time"},
            "type": {"type": "string"},
            "tags": {"type": "array", "items": {"type": "string"}},
        }
        others = {"data": {}, "data_base64": {"type": "string"}, "metadata": {}}
        others["erased"] = {"type": "boolean"}
        return {"type": "object", "properties": always | others, "required": list(always)}

    def __eq__(self, other: object) -> bool:
        return self._record == other._record if isinstance(other, RecordedEvent) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._record)

    def __reduce__(self) -> tuple[Any, ...]:
        own = {name: kind for name, kind in self._decoder.types.items() if name == self.type}
        return RecordedEvent, (self._record, Decoder(self._decoder.parse_float, own))

    def __repr__(self) -> str:
        return (
            f"RecordedEvent(position={self.position}, type={self.type!r}, tags={self.tags!r}, "
            f"data={self._value_of(self.raw_data)!r}, metadata={self.metadata!r})"
        )


Events: TypeAlias = (
    Event | RecordedEvent | Iterable[Event | RecordedEvent] | AsyncIterable[Event | RecordedEvent]
)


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


def raw_condition(condition: Condition | None) -> RawCondition:
    if condition is None:
        return None
    expect(condition, Condition)
    return raw_query(condition.fail_if), condition.after


def _raw_data(data: object) -> str | bytes | None:
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    return None if data is None else dumps(data)


def _load(hint: object, raw: str | bytes | None) -> Any:
    if isinstance(raw, bytes):
        raise InvalidError("its data is bytes, which fit no class")
    return loads(hint, "null" if raw is None else raw)


def classes_by_type(classes: Iterable[type]) -> dict[str, type]:
    found: dict[str, type] = {}
    for kind in classes:
        if not isinstance(kind, type):
            raise TypeError(f"types must be classes, not {type(kind).__name__}")
        if found.setdefault(type_name(kind), kind) is not kind:
            raise InvalidError(f"two classes stand for the type {type_name(kind)!r}")
    return found


def _raw_event(event: Event | RecordedEvent, decoder: Decoder) -> RawEvent:
    if isinstance(event, RecordedEvent):
        return event.type, event.tags, event.raw_data, event.raw_metadata
    expect(event, Event)
    metadata = None if event.metadata is None else dumps(event.metadata)
    data = _raw_data(event.data)
    kind = decoder.types.get(event.type) if decoder.types else None
    if kind is not None and type(event.data) is not kind:
        _load(kind, data)  # or it could never be read
    return event.type, tuple(event.tags), data, metadata


def raw_events(events: Events, decoder: Decoder = _PLAIN) -> Iterator[RawEvent]:
    if isinstance(events, (str, dict)):
        expect(events, Event)  # refused as what it is, rather than by its first letter or key
    if isinstance(events, (Event, RecordedEvent)):
        return iter((_raw_event(events, decoder),))
    return (_raw_event(event, decoder) for event in iterate(events))


def raw_command(command: Command, decoder: Decoder) -> RawCommand:
    expect(command, Command)
    return tuple(raw_events(command.events, decoder)), raw_condition(command.condition)
