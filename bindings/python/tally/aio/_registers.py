"""Counters and checkpoints."""

from __future__ import annotations

from .. import _registers as sync
from ._job import Mirror, mirror


class Counter(Mirror[sync.Counter]):
    """As tally.Counter."""

    next = mirror(sync.Counter.next)
    current = mirror(sync.Counter.current)
    reset = mirror(sync.Counter.reset)
    delete = mirror(sync.Counter.delete)

    @property
    def name(self) -> str:
        return self._sync.name


class Checkpoint(Mirror[sync.Checkpoint]):
    """As tally.Checkpoint."""

    current = mirror(sync.Checkpoint.current)
    lag = mirror(sync.Checkpoint.lag)
    advance = mirror(sync.Checkpoint.advance)
    reset = mirror(sync.Checkpoint.reset)
    delete = mirror(sync.Checkpoint.delete)
    skip = mirror(sync.Checkpoint.skip)
    wait = mirror(sync.Checkpoint.wait)

    @property
    def name(self) -> str:
        return self._sync.name
