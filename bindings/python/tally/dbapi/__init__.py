"""Counters and the retry loop in a transaction of your own, on psycopg 2 or 3, or SQLAlchemy.

def add_invoice(connection):
    number = tally.dbapi.counter(connection, "invoice").next()
    connection.execute("INSERT INTO invoices VALUES (%s)", [number])

tally.dbapi.with_retry(connection, add_invoice)
"""

from ._counter import Counter, counter, counters
from ._read_model import read_model
from ._retry import with_retry

__all__ = ["Counter", "counter", "counters", "read_model", "with_retry"]
