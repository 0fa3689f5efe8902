"""Notes numbered 1, 2, 3... with no gap, from 25 writers of whom every fifth rolls back.

python notes.py [URL]      without a URL it starts the machine's own PostgreSQL
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import tally
import tally.testing

WRITERS = 25


class ChangedMind(Exception):
    pass


def write_note(store: tally.Store, writer: int) -> None:
    def insert(tx: tally.SqlTransaction) -> None:
        number = tx.counter("notes/ada").next()
        tx.execute("INSERT INTO notes VALUES ($1, $2, $3)", ["ada", number, f"from {writer}"])
        if writer % 5 == 0:
            raise ChangedMind  # its number goes to the next writer

    with suppress(ChangedMind):
        store.sql.transact(insert, retry_on_conflict=True)


def main(url: str) -> None:
    tally.migrate(url, directory=Path(__file__).with_name("migrations"))
    with tally.open(url) as store, ThreadPoolExecutor(WRITERS) as threads:
        list(threads.map(partial(write_note, store), range(1, WRITERS + 1)))
        statement = "SELECT number FROM notes WHERE owner = $1 ORDER BY number"
        result = store.sql.transact(lambda tx: tx.execute(statement, ["ada"]))
    print(*(number for (number,) in result.rows))


if len(sys.argv) > 1:
    main(sys.argv[1])
else:
    with tally.testing.local_dsql() as database:
        main(database.url)
