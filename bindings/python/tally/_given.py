"""Given, when, then: tests of decisions, on a real store in memory."""

from __future__ import annotations

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from . import _store
from ._callbacks import perform
from ._model import Event, RecordedEvent, raw_events
from .aio import Store as AsyncStore

_Events = Event | RecordedEvent | Iterable[Event | RecordedEvent]


def _listed(given: Iterable[_Events]) -> list[Event | RecordedEvent]:
    return [
        event
        for each in given
        for event in ([each] if isinstance(each, (Event, RecordedEvent)) else each)
    ]


def _number(digits: str) -> tuple[Decimal]:
    return (Decimal(digits),)  # in a tuple, so that 1 differs from true


def _value(raw: str | bytes | None) -> object:
    return json.loads(raw, parse_int=_number, parse_float=_number) if isinstance(raw, str) else raw


def _fits(found: Any, wanted: Any) -> bool:
    return (
        found[0] == wanted[0]
        and set(found[1]) == set(wanted[1])
        and _value(found[2]) == _value(wanted[2])
        and (wanted[3] is None or _value(found[3]) == _value(wanted[3]))
    )


def _show(events: list[Any]) -> str:
    lines = [
        f"\n  {kind} {list(tags)} {data}" + (f" {metadata}" if metadata else "")
        for kind, tags, data, metadata in events
    ]
    return "".join(lines) or " nothing"


@dataclass(frozen=True)
class Outcome:
    """What a function did. Its checks raise AssertionError."""

    appended: list[RecordedEvent]
    error: Exception | None

    def then(self, *events: _Events) -> None:
        """It appended just these events, in order. Metadata counts only where they have some."""
        __tracebackhide__ = True
        if self.error is not None:
            raise self.error
        found, wanted = list(raw_events(self.appended)), list(raw_events(_listed(events)))
        if len(found) != len(wanted) or not all(map(_fits, found, wanted)):
            raise AssertionError(f"expected:{_show(wanted)}\nbut it appended:{_show(found)}")

    def then_raises(self, kind: type[Exception], match: str = "") -> None:
        """It appended nothing and raised `kind`, with a message in which the pattern is found."""
        __tracebackhide__ = True
        appended = _show(list(raw_events(self.appended)))
        if self.error is None:
            raise AssertionError(f"expected {kind.__name__}, but it appended:{appended}")
        if not isinstance(self.error, kind) or not re.search(match, str(self.error)):
            wanted = kind.__name__ + (f" matching {match!r}" if match else "")
            raise AssertionError(f"expected {wanted}, not {self.error!r}") from self.error
        if self.appended:
            raise AssertionError(f"it raised {self.error!r}, but first appended:{appended}")


@dataclass(frozen=True)
class History:
    """The events that a test starts from. Each `when` gets a new store that holds them."""

    events: list[Event | RecordedEvent]
    options: dict[str, Any]

    def when(self, function: Callable[[Any], object], *, aio: bool = False) -> Outcome:
        """Calls `function` with the store: one of tally.aio if the function is async, or `aio`."""
        with _store.open("memory:", **self.options) as store:
            head = store.append(self.events).last if self.events else 0
            error = None
            try:
                if aio or inspect.iscoroutinefunction(function):
                    with ThreadPoolExecutor(1) as thread:  # the test may be in a loop of its own
                        thread.submit(asyncio.run, _await(function, AsyncStore(store))).result()
                else:
                    perform(function, store)
            except Exception as raised:
                error = raised
            return Outcome(list(store.read(after=head)), error)


async def _await(function: Callable[[Any], Any], store: AsyncStore) -> None:
    await function(store)


def given(*events: _Events, **options: Any) -> History:
    """Begins a test: given(events).when(function).then(events). `options` go to tally.open."""
    return History(_listed(events), options)
