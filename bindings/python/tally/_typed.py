"""Classes as JSON: dataclasses and Pydantic models, and the UUIDs, times and enums in them.

JSON does not say what class it was, so a type hint brings it back. An object is written only if
its own class brings it back, so that no event is stored that could not be read.
"""

from __future__ import annotations

import dataclasses
import re
import typing
from collections import abc
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, TypeAlias
from uuid import UUID

from ._errors import InvalidError
from ._json import Decoder, Json, Writer

_Build: TypeAlias = Callable[[Any], Any]

_EXACT = Decoder(None)
_MODEL_OPTIONS = {"by_alias": True, "round_trip": True, "warnings": False}


def is_model(kind: object) -> bool:
    """Whether it is a class of Pydantic's, which need not be installed."""
    return isinstance(kind, type) and hasattr(kind, "__pydantic_validator__")


def is_record(kind: object) -> bool:
    return is_model(kind) or (isinstance(kind, type) and dataclasses.is_dataclass(kind))


def field_names(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return [name for name, field in kind.model_fields.items() if not field.exclude]


# ---- Writing ----


class _Writer(Writer):
    def other(self, value: Any, depth: int) -> str:
        if isinstance(value, Enum):
            return self.write(value.value, depth)
        if isinstance(value, UUID):
            return f'"{value}"'
        if isinstance(value, (date, time)):
            return f'"{value.isoformat()}"'
        if is_record(type(value)) and not isinstance(value, Json):
            return self.record(value, depth)
        if hasattr(type(value), "_json_text"):
            return str(value._json_text())
        return super().other(value, depth)

    def record(self, value: Any, depth: int) -> str:
        text = HINTED.record(value, depth)
        if (place := _first_change(value, loads(type(value), text))) is not None:
            raise InvalidError(f"{type(value).__name__}{place} would not be read back as it is")
        return text


class _HintedWriter(_Writer):
    """For a value whose hint will restore its sets, and its keys that are not strings."""

    def key(self, key: object) -> str:
        if isinstance(key, (str, bool)) or not isinstance(key, (int, Enum, UUID, date)):
            return super().key(key)
        text = self.write(key, 0)
        return text if text.startswith('"') else f'"{text}"'

    def other(self, value: Any, depth: int) -> str:
        if isinstance(value, (set, frozenset)):
            # Sorted, or a repeat with a key would seem another append.
            return "[" + ",".join(sorted(self.write(item, depth + 1) for item in value)) + "]"
        return super().other(value, depth)

    def record(self, value: Any, depth: int) -> str:
        if is_model(type(value)):
            serializer = type(value).__pydantic_serializer__
            try:
                return str(serializer.to_json(value, **_MODEL_OPTIONS).decode())
            except ValueError as error:
                raise InvalidError(f"{type(value).__name__} has no JSON form: {error}") from error
        return self.write({name: getattr(value, name) for name in field_names(value)}, depth)


_WRITER = _Writer()
HINTED = _HintedWriter()


def dumps(value: object) -> str:
    """The compact JSON text that Tally stores for a value, with every digit of its numbers."""
    return _WRITER.dumps(value)


def _first_change(value: Any, copy: Any) -> str | None:
    """The path to a part that the copy has changed. Another spelling, such as a list for a tuple,
    is no change."""
    parts: abc.Iterable[tuple[str, Any, Any]]
    if is_record(type(value)):
        if type(copy) is not type(value):
            return ""
        names = field_names(type(value))
        parts = ((f".{name}", getattr(value, name), getattr(copy, name)) for name in names)
    elif isinstance(value, abc.Mapping) and isinstance(copy, abc.Mapping):
        if len(value) != len(copy):
            return ""
        pairs = zip([*value, *value.values()], [*copy, *copy.values()], strict=True)
        parts = (("[...]", *pair) for pair in pairs)
    elif isinstance(value, (list, tuple)) and isinstance(copy, (list, tuple)):
        if len(value) != len(copy):
            return ""
        parts = (("[...]", *pair) for pair in zip(value, copy, strict=True))
    else:
        try:
            return None if value == copy or HINTED.dumps(value) == HINTED.dumps(copy) else ""
        except (TypeError, InvalidError):
            return ""
    for step, part, copied in parts:
        if (place := _first_change(part, copied)) is not None:
            return step + place
    return None


# ---- Reading ----


class _Misfit(Exception):
    """Its text never quotes the value."""

    place = ""


def loads(hint: Any, text: str) -> Any:
    """The value of type `hint` that the JSON text stands for."""
    try:
        if is_model(hint):
            return _validate(hint, text)
        return _builder(hint)(_EXACT.decode(text))
    except _Misfit as misfit:
        name = hint.__name__ if isinstance(hint, type) else str(hint)
        raise InvalidError(f"{name}{misfit.place} {misfit}") from misfit.__cause__


def _validate(model: Any, text: str) -> Any:
    try:
        return model.__pydantic_validator__.validate_json(text)
    except ValueError as error:
        first = typing.cast(Any, error).errors()[0]
        misfit = _Misfit(f"does not fit: {first['msg']}")
        misfit.place = "".join(f".{step}" for step in first["loc"])
        raise misfit from error


def _at(step: str, build: _Build, value: object) -> Any:
    try:
        return build(value)
    except _Misfit as misfit:
        misfit.place = step + misfit.place
        raise


def _expect(value: Any, name: str, *kinds: type) -> Any:
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        raise _Misfit(f"must be {name}, not {type(value).__name__}")
    return value


def _parsed(name: str, parse: _Build, *kinds: type) -> _Build:
    def build(value: object) -> Any:
        try:
            return parse(_expect(value, name, *kinds))
        except (ValueError, ArithmeticError):
            raise _Misfit(f"is not {name}") from None

    return build


def _parse_time(kind: type[datetime] | type[time], text: str) -> datetime | time:
    # Python 3.10 takes no Z, and only three or six decimals.
    text = re.sub(r"(?<=\d\.)\d+", lambda digits: digits[0].ljust(6, "0")[:6], text)
    return kind.fromisoformat(re.sub("Z$", "+00:00", text))


_NUMBERS = int, float, Decimal
_SCALARS: dict[Any, _Build] = {
    NoneType: lambda value: _expect(value, "None", NoneType),
    bool: lambda value: _expect(value, "a bool", bool),
    int: lambda value: _expect(value, "an int", int),
    str: lambda value: _expect(value, "a str", str),
    float: _parsed("a float", lambda n: float(n) if isinstance(n, Decimal) else n, *_NUMBERS),
    Decimal: _parsed("a Decimal", lambda number: Decimal(str(number)), str, *_NUMBERS),
    UUID: _parsed("a UUID", UUID, str),
    datetime: _parsed("a datetime", partial(_parse_time, datetime), str),
    date: _parsed("a date", date.fromisoformat, str),
    time: _parsed("a time", partial(_parse_time, time), str),
}
_COLLECTIONS: dict[Any, type] = {
    list: list,
    abc.Sequence: list,
    abc.Collection: list,
    set: set,
    abc.Set: set,
    frozenset: frozenset,
    tuple: tuple,
}


def _builder(hint: Any) -> _Build:
    try:
        hash(hint)
    except TypeError:  # Annotated may hold anything
        return _make_builder(hint)
    # Unions that differ in order are equal, but are tried in order.
    return _cached_builder(hint, "" if isinstance(hint, type) else repr(hint))


@cache
def _cached_builder(hint: Any, spelling: str) -> _Build:
    return _make_builder(hint)


def _make_builder(hint: Any) -> _Build:
    kind, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any or hint is object or isinstance(hint, typing.TypeVar):
        return lambda value: value
    if hint is None or kind in _SCALARS:
        return _SCALARS[NoneType if hint is None else kind]
    if kind is typing.Annotated or kind is typing.Final:
        return _builder(arguments[0])
    if isinstance(hint, typing.NewType):
        return _builder(hint.__supertype__)
    if type(kind).__name__ == "TypeAliasType":  # it may name itself
        return lambda value: _builder(kind.__value__)(value)
    if kind is typing.Union or kind is UnionType:
        return _union_builder(arguments)
    if kind is typing.Literal:
        return _choice_builder(str(hint), arguments)
    if kind is tuple and arguments and arguments[-1] is not ...:
        return partial(_build_tuple, [_builder(argument) for argument in arguments])
    if kind in _COLLECTIONS:
        collect, item = _COLLECTIONS[kind], _builder(arguments[0] if arguments else Any)
        return lambda value: collect(
            [_at("[...]", item, each) for each in _expect(value, "a list", list)]
        )
    if kind in (dict, abc.Mapping, abc.MutableMapping):
        return _mapping_builder(*(arguments or (Any, Any)))
    if is_model(kind):
        return lambda value: _validate(kind, dumps(value))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return _parsed(f"a {kind.__name__}", kind, object, bool)
    if is_record(kind):
        return partial(_build_dataclass, kind)
    if hasattr(kind, "__required_keys__"):
        return partial(_build_typed_dict, kind)
    if hasattr(kind, "_fields"):
        return lambda value: kind(*_build_tuple(list(_members(kind).values()), value))
    raise TypeError(f"JSON cannot be read as {hint!r}")


@cache
def _members(kind: Any) -> dict[str, _Build]:
    """Made on first use, so that a class may name itself."""
    try:
        hints = typing.get_type_hints(kind)
    except NameError as error:
        raise TypeError(f"the type hints of {kind.__name__} cannot be resolved: {error}") from None
    names = field_names(kind) if is_record(kind) else getattr(kind, "_fields", hints)
    return {name: _builder(hints.get(name, Any)) for name in names}


def _build_members(kind: Any, value: object, required: abc.Iterable[str]) -> dict[str, Any]:
    """Members that the class lacks are left out, so that old code reads newer events."""
    given = _expect(value, "an object", dict)
    for name in required:
        if name not in given:
            raise _Misfit(f"lacks {name}: give it a default if older events may lack it")
    members = _members(kind).items()
    return {name: _at(f".{name}", build, given[name]) for name, build in members if name in given}


@cache
def _required_and_late(kind: Any) -> tuple[list[str], list[str]]:
    fields, missing = dataclasses.fields(kind), dataclasses.MISSING
    required = [f.name for f in fields if f.init and f.default is f.default_factory is missing]
    return required, [field.name for field in fields if not field.init]


def _build_dataclass(kind: Any, value: object) -> Any:
    required, late = _required_and_late(kind)
    members = _build_members(kind, value, required)
    others = [(name, members.pop(name)) for name in late if name in members]
    record = kind(**members)
    for name, member in others:
        object.__setattr__(record, name, member)
    return record


def _build_typed_dict(kind: Any, value: Any) -> Any:
    members = _build_members(kind, value, kind.__required_keys__)
    return value | members


def _build_tuple(builders: list[_Build], value: Any) -> tuple[Any, ...]:
    if len(_expect(value, "a list", list)) != len(builders):
        raise _Misfit(f"must have {len(builders)} items, not {len(value)}")
    return tuple(_at("[...]", build, item) for build, item in zip(builders, value, strict=True))


def _mapping_builder(key_hint: Any, value_hint: Any) -> _Build:
    as_text, item = _builder(key_hint), _builder(value_hint)

    def key(text: str) -> Any:
        try:
            return as_text(text)
        except _Misfit:
            if not re.fullmatch(r"0|-?[1-9][0-9]{0,999}", text):
                raise
            return as_text(int(text))

    return lambda value: {
        _at("'s key", key, name): _at("[...]", item, member)
        for name, member in _expect(value, "an object", dict).items()
    }


def _choice_builder(name: str, choices: tuple[Any, ...]) -> _Build:
    by_text = {dumps(choice): choice for choice in choices}

    def build(value: object) -> Any:
        if (text := dumps(value)) not in by_text:
            raise _Misfit(f"must be {name}")
        return by_text[text]

    return build


def _union_builder(hints: tuple[Any, ...]) -> _Build:
    """Takes the first that fits, but passes over a class that would drop a member for one that
    would not."""
    options = [(_builder(h), set(field_names(h)) if is_record(h) else None) for h in hints]

    def build(value: object) -> Any:
        ordered = options
        if isinstance(value, dict):
            ordered = sorted(options, key=lambda o: o[1] is not None and not o[1] >= value.keys())
        misfits = []
        for option, _ in ordered:
            try:
                return option(value)
            except _Misfit as misfit:
                misfits.append(misfit)
        raise max(misfits, key=lambda misfit: len(misfit.place))

    return build
