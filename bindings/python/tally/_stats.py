"""What a log holds, and the bounds of a read."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from typing import TYPE_CHECKING, TypeAlias

from ._errors import InvalidError
from ._model import time_of

if TYPE_CHECKING:
    from ._native import RawRange, RawSummary

Time: TypeAlias = datetime | date | str


@dataclass(frozen=True)
class Stats:
    """Of the events at or below `head`."""

    events: int
    head: int
    types: dict[str, int]
    bytes: int
    earliest: datetime | None
    latest: datetime | None
    period: timedelta
    activity: dict[datetime, int]
    """By its start, the count of each period that has events. There are 400 at most."""


def stats_of(raw: RawSummary) -> Stats:
    events, head, size, earliest_us, latest_us, types, period_us, periods = raw
    return Stats(
        events,
        head,
        types,
        size,
        time_of(earliest_us) if events else None,
        time_of(latest_us) if events else None,
        timedelta(microseconds=period_us),
        {time_of(start_us): count for start_us, count in periods.items()},
    )


def _raw_time(time: Time | None, what: str) -> str | None:
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise InvalidError(f"{what} is a datetime without a time zone")
        if time.utcoffset() != timedelta(0) and 1 < time.year < 9999:
            time = time.astimezone(timezone.utc)  # RFC 3339 has no seconds in an offset
    if time is None or isinstance(time, str):
        return time
    if isinstance(time, date):
        return time.isoformat()
    raise TypeError(f"{what} must be a datetime, a date or a str, not {type(time).__name__}")


def raw_range(
    after: int,
    before: int | None,
    since: Time | None,
    until: Time | None,
    limit: int | None,
    backwards: bool,
    no_wait: bool,
) -> RawRange:
    bound = 0 if before is None else before or 1  # to the library 0 is no bound
    times = _raw_time(since, "since"), _raw_time(until, "until")
    return after, bound, limit or 0, limit == 0, backwards, no_wait, *times
