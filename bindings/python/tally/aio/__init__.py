"""Tally for asyncio. Events, queries, projections and exceptions are those of `tally`.

async with tally.aio.open("tally.db") as store:
    await store.append(tally.Event("NameClaimed", ["user=ada"]))
    async for event in store.subscribe():
        print(event)
"""

from ._reading import Read, Subscription
from ._registers import Checkpoint, Counter
from ._sql import Sql, SqlCounter, SqlTransaction
from ._store import Store, migrate, open
from ._transaction import Transaction

__all__ = [
    "Checkpoint",
    "Counter",
    "Read",
    "Sql",
    "SqlCounter",
    "SqlTransaction",
    "Store",
    "Subscription",
    "Transaction",
    "migrate",
    "open",
]
