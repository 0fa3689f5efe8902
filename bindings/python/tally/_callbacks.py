"""The user's functions, as the library calls them. Under tally.aio the library runs on a worker
thread, and they run in the task that awaits it."""

from __future__ import annotations

import io
import threading
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Protocol, TypeVar

_Result = TypeVar("_Result")
_END = object()


class Awaiter(Protocol):
    """The task that awaits a worker thread."""

    def ask(self, function: Callable[[], object]) -> Any:
        """Has the task call `function` and await its result."""

    def defer(self, function: Callable[[], object]) -> None:
        """Has the task call `function` when the work has ended, however it ends."""


class _Thread(threading.local):
    awaiter: Awaiter | None = None


thread = _Thread()


def compute(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Calls a function that may run on any thread. Outside tally.aio it refuses an async one:
    calling that does none of its work, which would pass for done."""
    result = function(*arguments)
    if not isinstance(result, CoroutineType):
        return result
    try:
        if thread.awaiter is None:
            raise TypeError(f"{result.__qualname__} is async, which needs a store of tally.aio")
        awaited: _Result = thread.awaiter.ask(lambda: result)
        return awaited
    finally:
        result.close()


def call(function: Callable[..., _Result], *arguments: object) -> _Result:
    """As `compute`, for a function that may use the event loop's objects. A file's methods use
    none, and block."""
    if thread.awaiter is None or isinstance(getattr(function, "__self__", None), io.IOBase):
        return compute(function, *arguments)
    result: _Result = thread.awaiter.ask(partial(function, *arguments))
    return result


def perform(function: Callable[..., _Result], *arguments: object) -> _Result:
    """As `call`, for a function that is called for its effect. A generator would have none."""
    result = call(function, *arguments)
    if isinstance(result, (GeneratorType, AsyncGeneratorType)):
        raise TypeError(f"{result.__qualname__} is a generator, so calling it does nothing")
    return result


def afterwards(function: Callable[[], object]) -> None:
    if thread.awaiter is None:
        function()
    else:
        thread.awaiter.defer(function)


def iterate(items: Iterable[_Result] | AsyncIterable[_Result]) -> Iterator[_Result]:
    if isinstance(items, Iterable) or not isinstance(items, AsyncIterable):
        return iter(items)
    if thread.awaiter is None:
        raise TypeError(f"{type(items).__name__} is async, which needs a store of tally.aio")
    source = thread.awaiter.ask(lambda: [aiter(items)])[0]  # in a list, so as not to be awaited
    return iter(partial(thread.awaiter.ask, lambda: anext(source, _END)), _END)
