"""The worker threads, and how many calls may have one."""

from __future__ import annotations

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from .._errors import NoMemoryError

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


class _Places(threading.local):
    loop: asyncio.AbstractEventLoop | None = None
    free: defaultdict[str, asyncio.Semaphore]


_places = _Places()


async def admit(queue: str) -> Callable[[], None]:
    """Waits for a place among the loop's calls of one kind, so that a crowd of decisions holds up
    no append. Returns what gives the place up."""
    loop = asyncio.get_running_loop()
    if _places.loop is not loop:
        _places.loop, _places.free = loop, defaultdict(lambda: asyncio.Semaphore(_MOST_CALLS))
    free = _places.free[queue]
    await free.acquire()

    def leave() -> None:
        if not timer.cancelled():
            timer.cancel()
            free.release()

    timer = loop.call_later(_LONG_SECONDS, leave)
    return leave
