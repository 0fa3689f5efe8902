"""The worker threads, and how many calls may have one."""

from __future__ import annotations

import asyncio
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from .._errors import BusyError, NoMemoryError
from .._handle import timeout_ms

# A call that lasts longer than this no longer counts among the most. So runners, waits and
# callbacks that use the store can never take all the threads.
_MOST_CALLS = 64
_LONG_SECONDS = 0.25

_IDLE_SECONDS = 10

# The work, and what announces its end. Neither raises.
Work: TypeAlias = tuple[Callable[[], None], Callable[[], None]]

_idle: list[SimpleQueue[Work]] = []
os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue[Work]) -> None:
    while True:
        try:
            work, announce = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # or else work is on its way
                _idle.remove(inbox)
                return
            continue
        work()
        _idle.append(inbox)  # first, so that the task's next call finds this thread
        announce()
        del work, announce


def start(work: Work) -> None:
    """Its threads are daemons, unlike an executor's, so that an endless call holds up no exit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        try:
            threading.Thread(target=_serve, args=[inbox], name="tally-worker", daemon=True).start()
        except RuntimeError as error:
            raise NoMemoryError(f"cannot start a thread: {error}") from error
    inbox.put(work)


def _settle(waiter: asyncio.Future[bool], is_admitted: bool) -> bool:
    if waiter.done():
        return False
    waiter.set_result(is_admitted)
    return True


class _Queue:
    """A semaphore with a timeout. Before Python 3.12, asyncio.wait_for can lose a cancellation."""

    def __init__(self) -> None:
        self._free = _MOST_CALLS
        self._waiters: deque[asyncio.Future[bool]] = deque()

    async def enter(self, timeout: float | None) -> None:
        if self._free > 0:
            self._free -= 1
            return
        loop = asyncio.get_running_loop()
        seconds = None if timeout is None else timeout_ms(timeout) / 1000
        self._waiters.append(waiter := loop.create_future())
        timer = None if seconds is None else loop.call_later(seconds, _settle, waiter, False)
        try:
            is_admitted = await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled() and waiter.result():
                self.leave()
            raise
        finally:
            if timer is not None:
                timer.cancel()
        if not is_admitted:
            raise BusyError("timed out behind other calls of this event loop, before it began")

    def leave(self) -> None:
        while self._waiters:
            if _settle(self._waiters.popleft(), True):
                return
        self._free += 1


class _Places(threading.local):
    loop: asyncio.AbstractEventLoop | None = None
    queues: defaultdict[str, _Queue]


_places = _Places()


async def admit(kind: str, timeout: float | None) -> Callable[[], None]:
    """Waits for a place among the loop's calls of one kind, so that a crowd of decisions holds up
    no append. Returns what gives the place up."""
    loop = asyncio.get_running_loop()
    if _places.loop is not loop:
        _places.loop, _places.queues = loop, defaultdict(_Queue)
    queue = _places.queues[kind]
    await queue.enter(timeout)

    def leave() -> None:
        if not timer.cancelled():
            timer.cancel()
            queue.leave()

    timer = loop.call_later(_LONG_SECONDS, leave)
    return leave
