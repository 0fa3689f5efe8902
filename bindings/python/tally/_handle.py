"""What stores, reads and subscriptions have in common, and how timeouts reach the library."""

from __future__ import annotations

import math
from typing import TypeVar

from . import _native
from ._errors import InvalidError

FOREVER_MS = 2**64 - 1

_Self = TypeVar("_Self", bound="Resource")


def milliseconds(seconds: float) -> int:
    if not seconds >= 0:
        raise InvalidError(f"a timeout must be 0 or more seconds, not {seconds}")
    return math.ceil(min(seconds * 1000, FOREVER_MS))


def timeout_ms(seconds: float | None) -> int:
    """To the library 0 means the default, so the shortest timeout is a millisecond."""
    return 0 if seconds is None else max(1, milliseconds(seconds))


class Resource:
    """Closed by close(), by the end of a `with` block, or when nothing refers to it."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle

    def close(self) -> None:
        """Harmless to repeat, and safe from any thread. It does not wait: calls in progress end
        with ClosedError, or with the outcome of a write that is under way."""
        self._handle.close()

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
