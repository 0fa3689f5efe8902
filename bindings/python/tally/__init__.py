"""Tally: race-free event logs and sequence numbers.

with tally.open("tally.db") as store:
    number = store.counter("invoice").next()
    claims = tally.match.tags(user="ada")
    store.append(tally.Event("NameClaimed", tally.tags(user="ada")), tally.Condition(claims))
"""

from typing import TYPE_CHECKING

try:
    from ._native import VERSION as __version__
except ImportError as error:
    raise ImportError(
        f"Tally's compiled part did not load: {error}. It needs the system libraries that it was "
        "built with. Install the package that has the missing one, or a release's wheel or layer "
        "for this platform, which needs none; see docs/install.md."
    ) from error

from . import (
    _exit,  # noqa: F401 - it registers itself
    match,
)
from ._decision import Folded
from ._errors import (
    BusyError,
    CancelledError,
    ClosedError,
    ConflictError,
    CounterOverflowError,
    DamagedError,
    DeclinedError,
    Error,
    ForkedError,
    InvalidError,
    NoMemoryError,
    NotReadyError,
    OutcomeUnknownError,
    StorageError,
    UnsupportedError,
)
from ._json import Json, Number
from ._migrate import migrate
from ._model import Command, Condition, Event, Receipt, RecordedEvent
from ._observe import reports
from ._projection import Codec, Projection
from ._query import Query, tags
from ._reading import Read, Subscription
from ._registers import Checkpoint, Counter
from ._reports import CallReport, CheckReport, Cost, ErasureReport, MigrateReport, Recovery, Totals
from ._runner import CheckpointDetails, Run, RunResult, current_run
from ._sql import Sql, SqlCounter, SqlResult, SqlTransaction
from ._stats import Stats
from ._store import Store, open
from ._transaction import Transaction
from ._typed import dumps

__all__ = [
    "BusyError",
    "CallReport",
    "CancelledError",
    "CheckReport",
    "Checkpoint",
    "CheckpointDetails",
    "ClosedError",
    "Codec",
    "Command",
    "Condition",
    "ConflictError",
    "Cost",
    "Counter",
    "CounterOverflowError",
    "DamagedError",
    "DeclinedError",
    "ErasureReport",
    "Error",
    "Event",
    "Folded",
    "ForkedError",
    "InvalidError",
    "Json",
    "MigrateReport",
    "NoMemoryError",
    "NotReadyError",
    "Number",
    "OutcomeUnknownError",
    "Projection",
    "Query",
    "Read",
    "Receipt",
    "RecordedEvent",
    "Recovery",
    "Run",
    "RunResult",
    "Sql",
    "SqlCounter",
    "SqlResult",
    "SqlTransaction",
    "Stats",
    "StorageError",
    "Store",
    "Subscription",
    "Totals",
    "Transaction",
    "UnsupportedError",
    "__version__",
    "current_run",
    "dumps",
    "match",
    "migrate",
    "open",
    "reports",
    "tags",
]

if TYPE_CHECKING:
    from . import aio as aio
else:

    def __getattr__(name: str) -> object:
        """tally.aio is loaded when it is first named, since asyncio is slow to load."""
        if name != "aio":
            raise AttributeError(f"module 'tally' has no attribute {name!r}")
        from importlib import import_module

        return import_module("tally.aio")
