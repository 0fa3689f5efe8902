"""Queries and tags."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from uuid import UUID

from ._errors import InvalidError

if TYPE_CHECKING:
    from ._native import RawQuery

TagValue: TypeAlias = str | int | UUID | date | Enum
Tags: TypeAlias = str | Iterable[str] | Mapping[str, TagValue]

# What an f-string, or JavaScript's template, makes of a value that is missing or is no text.
_LOST_VALUE = re.compile(r"=(None|nan|<[^=]* at 0x\w+>|undefined|null|NaN|\[object \w+\])?\Z")


def listed(what: str, names: Iterable[str]) -> tuple[str, ...]:
    # A string is an iterable of strings too, and its letters would make a wrong boundary.
    if isinstance(names, (str, bytes, dict)):
        raise TypeError(f"{what} must be a list of str, not a {type(names).__name__}")
    # A set's order differs between processes, so a repeat with a key would seem another append.
    return tuple(sorted(names) if isinstance(names, (set, frozenset)) else names)


def expect(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"expected a tally.{kind.__name__}, not {type(value).__name__}")


class QueryItem(NamedTuple):
    types: tuple[str, ...]
    tags: tuple[str, ...]


@dataclass(frozen=True, init=False)
class Query:
    """Matches the events that have any of `types` and all of `tags`. An empty list restricts
    nothing, so Query() matches every event. `a | b` matches what either matches.
    tally.match builds queries with more checks."""

    items: tuple[QueryItem, ...]

    def __init__(self, *, types: Iterable[str] = (), tags: Iterable[str] = ()) -> None:
        object.__setattr__(
            self, "items", (QueryItem(listed("types", types), listed("tags", tags)),)
        )

    @classmethod
    def any_of(cls, queries: Iterable[Query]) -> Query:
        """Matches what any of `queries` matches. With none it matches every event."""
        union = cls()
        items = tuple(item for query in queries for item in raw_query(query))
        object.__setattr__(union, "items", items or union.items)
        return union

    def tags(self, /, *given: Tags, **named: TagValue) -> Query:
        """Matches only the events that also have all of these tags, given as for tally.tags."""
        more = tags(*given, **named)
        return Query.any_of(Query(types=item.types, tags=item.tags + more) for item in self.items)

    def __or__(self, other: Query) -> Query:
        return Query.any_of((self, other))


EVERYTHING = Query()


def type_name(kind: object) -> str:
    """A class stands for its attribute `event_type`, or else its name."""
    name = vars(kind).get("event_type", kind.__name__) if isinstance(kind, type) else kind
    if not isinstance(name, str):
        raise InvalidError(f"a type must be a str or a class, not {type(name).__name__}")
    if not name:
        raise InvalidError("a type is empty")
    return name


def _some(values: Iterable[Any], what: str) -> list[Any]:
    if some := list(values):
        return some
    raise InvalidError(f"the list of {what} is empty; to match all, say match.everything()")


def flatten(given: Iterable[Any], what: str) -> list[Any]:
    """Arguments that are values, or lists of values."""
    flat = []
    for each in _some(given, what):
        if isinstance(each, (str, bytes, Mapping, type)) or not isinstance(each, Iterable):
            flat.append(each)
        else:
            is_set = isinstance(each, (set, frozenset))
            flat += _some(sorted(each, key=str) if is_set else each, what)
    return flat


def _named_tag(name: object, value: object) -> str:
    # With one, {"a=b": "c"} and {"a": "b=c"} would be the same tag.
    if not isinstance(name, str) or not name or "=" in name:
        raise InvalidError(f'the name of a tag must be a str without "=", not {name!r}')
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bool):
        return f"{name}={'true' if value else 'false'}"
    if value == "":
        raise InvalidError(f"the value of tag {name!r} is empty")
    if isinstance(value, (str, int, UUID)) or type(value) is date:
        return f"{name}={value}"
    kinds = "a str, int, bool, UUID, date or enum"
    raise InvalidError(f"the value of tag {name!r} must be {kinds}, not {type(value).__name__}")


def tags(*given: Tags, **named: TagValue) -> tuple[str, ...]:
    """Tags for an event or a query: tags("urgent", account="a1") is ("urgent", "account=a1"). A
    missing value is refused, since "account=None" would be shared by all who make that slip."""
    made = []
    for each in flatten([*given, named] if named else given, "tags"):
        if isinstance(each, Mapping):
            made += [_named_tag(*entry) for entry in _some(each.items(), "tags")]
        elif not isinstance(each, str):
            raise InvalidError(f"a tag must be a str, not {type(each).__name__}")
        elif not each or _LOST_VALUE.search(each):
            raise InvalidError(f"tag {each!r} lacks its value")
        else:
            made.append(each)
    return tuple(made)


def raw_query(query: Query) -> RawQuery:
    expect(query, Query)
    return query.items
