"""The retry loop of tally_sql_transact, for a transaction on the user's own driver."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._callbacks import perform
from .._errors import BusyError, ConflictError, InvalidError, OutcomeUnknownError
from ._drivers import begin, sqlstate_of

_Result = TypeVar("_Result")

_LONGEST_PAUSE_S = 0.2
_CONFLICTS = ("40001", "40P01", "OC000", "OC001")

# Any other failure of a commit, DSQL's "server unavailable" among them, may have committed.
_ROLLED_BACK = (*_CONFLICTS, "0A", "22", "23", "42", "54", "55P03", "P0", "25P03")


@contextmanager
def committing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if sqlstate_of(error).startswith(_ROLLED_BACK):
            raise
        raise OutcomeUnknownError(f"the transaction may have committed: {error}") from error


class Attempts:
    def __init__(self, most: int | None, timeout: float) -> None:
        if most is not None and most < 1:
            raise InvalidError("max_attempts must be at least 1")
        if not timeout >= 0:
            raise InvalidError(f"a timeout must be 0 or more seconds, not {timeout}")
        self._most = most
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._made = 0

    def pause_after(self, error: Exception) -> float | None:
        """The seconds until the next attempt, or None if `error` is final."""
        self._made += 1
        is_last = self._made == self._most
        is_lost = getattr(error, "connection_invalidated", False)  # its pool has another
        if sqlstate_of(error) not in _CONFLICTS and (not is_lost or is_last):
            return None
        if is_last:
            conflict = ConflictError(f"a rival won in each of {self._made} attempts")
            conflict.sqlstate = sqlstate_of(error)
            raise conflict from error
        pause = random.uniform(0, min(0.001 * 2 ** min(self._made, 10), _LONGEST_PAUSE_S))
        if time.monotonic() + pause >= self._deadline:
            message = f"timed out after {self._timeout} s and {self._made} attempts"
            raise BusyError(message) from error
        return pause


def with_retry(
    source: Any,
    function: Callable[[Any], _Result],
    *,
    max_attempts: int | None = None,
    timeout: float = 60,
) -> _Result:
    """Runs `function` under snapshot isolation, and again after a conflict, so it should have no
    effect outside the transaction. A commit of unknown outcome raises OutcomeUnknownError, and is
    never retried.

    source:       a psycopg connection, which the function gets; or an SQLAlchemy Engine or
                  sessionmaker, and it gets a Connection or Session
    max_attempts: then it raises ConflictError
    timeout:      the seconds after which no attempt begins, and it raises BusyError
    """
    attempts = Attempts(max_attempts, timeout)
    while True:
        try:
            with begin(source) as transaction:
                result = perform(function, transaction.connection)
                transaction.prepare()
                with committing():
                    transaction.commit()
                return result
        except Exception as error:
            if (pause := attempts.pause_after(error)) is None:
                raise
        time.sleep(pause)
