"""What the read models of tally.dbapi and tally.dynamodb share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypedDict

from ._errors import ConflictError, InvalidError
from ._model import RecordedEvent


class ReadModel(TypedDict):
    """Keyword arguments for Store.run."""

    resume: Callable[[], int]
    handle_batch: Callable[[Sequence[RecordedEvent]], None]


class AsyncReadModel(TypedDict):
    """Keyword arguments for tally.aio.Store.run."""

    resume: Callable[[], Awaitable[int]]
    handle_batch: Callable[[Sequence[RecordedEvent]], Awaitable[None]]


def take_handler(
    handle: Callable[..., Any] | None, handle_batch: Callable[..., Any] | None
) -> Callable[..., Any]:
    handler = handle or handle_batch
    if handler is None or (handle and handle_batch):
        raise InvalidError("a read model takes either handle or handle_batch")
    return handler


def moved_error(checkpoint: str, after: int) -> ConflictError:
    return ConflictError(f'read model "{checkpoint}" is no longer at position {after}')
