"""Wakes the tasks of waiting subscriptions, which have no thread of their own.

The library marks a subscription's handle as woken, and writes to a pipe. One thread reads the pipe
for all the event loops of the process. The pipe is never closed, so a late write can do no harm.
"""

from __future__ import annotations

import asyncio
import os
import threading
from contextlib import suppress

from .. import _native


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class _Waker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._pipe: int | None = None
        self._waiting: dict[_native.Handle, asyncio.Future[None]] = {}

    def pipe(self) -> int:
        """The end for the library to write to."""
        with self._lock:
            if self._pipe is None:
                source, sink = os.pipe()
                os.set_blocking(sink, False)
                threading.Thread(
                    target=self._listen, args=[source], name="tally-waker", daemon=True
                ).start()
                self._pipe = sink
            return self._pipe

    def _listen(self, source: int) -> None:
        while os.read(source, 65536):
            self._wake()

    def _wake(self) -> None:
        for handle in [handle for handle in self._waiting.copy() if handle.woken]:
            if (future := self._waiting.pop(handle, None)) is not None:
                with suppress(RuntimeError):  # its loop is closed
                    future.get_loop().call_soon_threadsafe(_resolve, future)

    async def wait(self, handle: _native.Handle, seconds: float | None) -> None:
        """Until the subscription may have more or is closed, or the time is up."""
        loop = asyncio.get_running_loop()
        future = self._waiting[handle] = loop.create_future()
        timer = None if seconds is None else loop.call_later(seconds, _resolve, future)
        try:
            if not handle.woken:
                await future
        finally:
            self._waiting.pop(handle, None)
            if timer is not None:
                timer.cancel()


waker = _Waker()
os.register_at_fork(after_in_child=waker.reset)
