import asyncio
import io
from datetime import date, datetime, timedelta, timezone

import pytest

import tally
import tally.aio

NOON = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
HISTORY = (
    b'{"position":1,"time":"2026-03-01T12:00:00Z","type":"A"}\n'
    b'{"position":2,"time":"2026-02-01T00:00:00Z","type":"B"}\n'
)


def test_times_are_datetimes_dates_or_text(memory):
    assert memory.stats().earliest is None
    memory.import_from(io.BytesIO(HISTORY), events=True)
    odd_zone = timezone(timedelta(minutes=19, seconds=32))
    for since in NOON, NOON.astimezone(odd_zone), date(2026, 3, 1), "2026-03-01":
        assert [event.type for event in memory.read(since=since)] == ["A"]
    assert memory.count(until=NOON) == 1
    stats = memory.stats()
    assert (stats.latest, stats.activity[NOON], stats.period) == (NOON, 1, timedelta(seconds=1))

    with pytest.raises(tally.InvalidError, match="since is a datetime without a time zone"):
        memory.read(since=NOON.replace(tzinfo=None))
    with pytest.raises(TypeError, match="until must be a datetime"):
        memory.count(until=1772366400)


def test_asyncio_has_them_too():
    async def look():
        async with tally.aio.open("memory:") as store:
            await store.import_from(io.BytesIO(HISTORY), events=True)
            assert [event.type async for event in store.read(until=NOON)] == ["B"]
            assert await store.count(since=NOON) == 1
            assert (await store.stats()).types == {"A": 1, "B": 1}

    asyncio.run(look())
