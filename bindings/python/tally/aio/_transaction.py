"""Streamed transactions."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from .. import _transaction as sync
from .._errors import CancelledError, OutcomeUnknownError
from .._model import Receipt
from ._job import clean_up, mirror, run
from ._lazy import Lazy


def _after_cancelling(step: str) -> Exception:
    if step == "commit":
        return OutcomeUnknownError("the transaction's commit was cancelled, and may be stored")
    return CancelledError("the transaction was aborted, since a step of it was cancelled")


class Transaction(Lazy[sync.Transaction]):
    """As tally.Transaction, for `async with`. A step that raises or is cancelled aborts the whole,
    even if it never reached the library."""

    _failure: Exception | None = None

    append = mirror(sync.Transaction.append)
    extend = mirror(sync.Transaction.extend)
    flush = mirror(sync.Transaction.flush)
    commit = mirror(sync.Transaction.commit)

    async def _run(self, function: Callable[[], Any], queue: str, timeout: float | None) -> Any:
        def step() -> Any:
            self._open()
            return function()

        if self._failure is not None:
            raise self._failure
        try:
            with self._alone():
                # Not behind the store's appends, which may be waiting for this one's locks.
                return await run(step, f"transaction.{queue}", timeout)
        except (Exception, asyncio.CancelledError) as error:
            self._failure = error if isinstance(error, Exception) else _after_cancelling(queue)
            await clean_up(self._release)
            raise

    def _release(self) -> None:
        if self._begun is not None:
            self._begun.abort()

    async def abort(self) -> None:
        """Drops what was staged. It does nothing after a commit."""
        self._closed = True
        await clean_up(self._release)

    @property
    def receipt(self) -> Receipt:
        """The result of the commit."""
        return self._sync.receipt

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._closed = True
            await clean_up(lambda: self._sync.__exit__(kind, error, trace))
        elif self._sync._receipt is None and not self._closed:
            await self.commit()
