"""Builds queries that cannot match everything by accident.

    match.types(Deposited, "Closed").tags(account=account)
    match.any_of(match.tags(account=each) for each in accounts)

To the library an empty list restricts nothing, so here one is an InvalidError.
"""

from __future__ import annotations

from collections.abc import Iterable

from ._errors import InvalidError
from ._query import EVERYTHING, Query, Tags, TagValue, flatten, raw_query, type_name

__all__ = ["any_of", "everything", "tags", "types"]


def types(*given: str | type | Iterable[str | type]) -> Query:
    """Events of any of these types, given by name or by class."""
    return Query(types=map(type_name, flatten(given, "types")))


def tags(*given: Tags, **named: TagValue) -> Query:
    """Events with all of these tags, given as for tally.tags."""
    return EVERYTHING.tags(*given, **named)


def any_of(*given: Query | Iterable[Query]) -> Query:
    """Events that any of these queries matches."""
    queries = flatten(given, "queries")
    for query in queries:
        if query is not EVERYTHING and ((), ()) in raw_query(query):
            raise InvalidError("one of the queries restricts nothing; say match.everything()")
    return Query.any_of(queries)


def everything() -> Query:
    return EVERYTHING
