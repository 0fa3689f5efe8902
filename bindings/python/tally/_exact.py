"""Whether a copy of a state can stand in for it: no fold or decision could tell the two apart,
except by the order of a set, or the class of a time zone with a fixed offset."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any
from uuid import UUID

from ._json import Number
from ._typed import field_names, is_model, is_record

_SIMPLE = {NoneType, bool, int, str, bytes, UUID, date, timedelta}

# Equal values of these may still differ: 1.0 and 1.00, -0.0 and 0.0, one instant in two zones.
_SPELLED = {float, Number, Decimal, datetime, time}

_MAPPINGS = {dict, defaultdict, OrderedDict, Counter}


def _attributes(record: Any) -> dict[str, Any]:
    """Also those that are no fields."""
    found = {name: getattr(record, name) for name in field_names(type(record))}
    found |= getattr(record, "__dict__", {})
    if is_model(type(record)):
        for name in "__pydantic_private__", "__pydantic_extra__", "__pydantic_fields_set__":
            found[name] = getattr(record, name, None)
    return found


def _spelling(value: Any) -> object:
    """Pydantic reads an offset as a time zone of its own class."""
    zone = getattr(value, "tzinfo", None)
    if zone is not None and (type(zone) is timezone or type(zone).__name__ == "TzInfo"):
        return repr(value.replace(tzinfo=None)), value.utcoffset(), value.tzname()
    return repr(value)


def _settings(value: Any) -> object:
    """What shapes a collection's later changes, besides its items."""
    if isinstance(value, defaultdict):
        return value.default_factory
    return value.maxlen if isinstance(value, deque) else None


def _is_frozen(value: Any) -> bool:
    parameters = getattr(value, "__dataclass_params__", None)
    return isinstance(value, (tuple, frozenset)) or bool(parameters and parameters.frozen)


def is_exact(state: object, copy: object) -> bool:
    """False also if the state holds an object of an unknown class, or one that is changeable and
    that it reaches in two ways. So is_exact(state, state) says whether it is plain data."""
    seen: set[int] = set()
    pairs: list[tuple[Any, Any]] = [(state, copy)]
    while pairs:
        a, b = pairs.pop()
        kind = type(a)
        if kind is not type(b):
            return False
        if kind in _SIMPLE or isinstance(a, Enum):
            if a != b:
                return False
            continue
        if kind in _SPELLED:
            if a is not b and _spelling(a) != _spelling(b):
                return False
            continue
        if id(a) in seen and not _is_frozen(a):
            return False
        seen.add(id(a))
        parts = _parts(a, b)
        if parts is None or len(parts[0]) != len(parts[1]) or _settings(a) != _settings(b):
            return False
        pairs += zip(*parts, strict=True)
    return True


def models_in(state: object) -> Iterator[Any]:
    """The Pydantic models of a state without cycles, in an order that an exact copy shares. So it
    leaves out those in sets."""
    values: list[Any] = [state]
    while values:
        value = values.pop()
        if type(value) in _SIMPLE or isinstance(value, (set, frozenset)):
            continue
        if hasattr(value, "__pydantic_fields_set__"):
            yield value
        if is_record(type(value)):
            values += [getattr(value, name) for name in field_names(type(value))]
        elif parts := _parts(value, value):
            values += parts[0]


def _parts(a: Any, b: Any) -> tuple[Any, Any] | None:
    kind: Any = type(a)
    if kind in (list, tuple, deque) or (isinstance(a, tuple) and hasattr(a, "_fields")):
        return a, b
    if kind in (set, frozenset):
        twins = {item: item for item in b}
        return (a, [twins[item] for item in a]) if a == b else None
    if kind in _MAPPINGS:
        return [*a, *a.values()], [*b, *b.values()]
    if is_record(kind) and kind.__eq__ is not object.__eq__:
        ours, theirs = _attributes(a), _attributes(b)
        return (ours.values(), [theirs[n] for n in ours]) if ours.keys() == theirs.keys() else None
    return None
