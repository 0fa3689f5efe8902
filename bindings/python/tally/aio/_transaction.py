"""Streamed transactions."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from .. import _transaction as sync
from .._errors import CancelledError
from .._model import Receipt
from ._job import clean_up, mirror, run
from ._lazy import Lazy


class Transaction(Lazy[sync.Transaction]):
    """As tally.Transaction, for `async with`. Cancelling a step aborts the whole."""

    _cancelled = False

    append = mirror(sync.Transaction.append)
    extend = mirror(sync.Transaction.extend)
    flush = mirror(sync.Transaction.flush)
    commit = mirror(sync.Transaction.commit)

    async def _run(self, function: Callable[[], Any], queue: str) -> Any:
        def step() -> Any:
            self._open()
            return function()

        if self._cancelled:
            raise CancelledError("the transaction was aborted, since a step of it was cancelled")
        with self._alone():
            try:
                return await run(step, queue)
            except asyncio.CancelledError:
                self._cancelled = True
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
