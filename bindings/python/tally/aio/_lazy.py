"""What reads, subscriptions and transactions have in common."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from .._errors import ClosedError, InvalidError
from ._job import run

_Sync = TypeVar("_Sync")
_Self = TypeVar("_Self", bound="Lazy[Any]")


class Lazy(Generic[_Sync]):
    """It begins when it is first awaited, entered or used, and serves one task at a time."""

    def __init__(self, begin: Callable[[], _Sync], timeout: float | None) -> None:
        self._timeout = timeout
        self._begin = begin
        self._begun: _Sync | None = None
        self._closed = False
        self._in_use = False

    @property
    def _kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def _sync(self) -> _Sync:
        if self._begun is None:
            raise InvalidError(f"the {self._kind} has not begun: await it first")
        return self._begun

    def _open(self) -> _Sync:
        """On the worker."""
        if self._begun is None and not self._closed:
            self._begun = self._begin()
        if self._begun is None or self._closed:
            self._release()
            raise ClosedError(f"the {self._kind} is closed")
        return self._begun

    def _release(self) -> None:
        """Closes what has begun. On the worker."""
        raise NotImplementedError

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if self._in_use:
            raise InvalidError(f"the {self._kind} is in use by another call")
        self._in_use = True
        try:
            yield
        finally:
            self._in_use = False

    async def __aenter__(self: _Self) -> _Self:
        if self._begun is None:
            with self._alone():
                await run(self._open, self._kind, self._timeout)
        return self

    def __await__(self: _Self) -> Generator[Any, None, _Self]:
        return self.__aenter__().__await__()
