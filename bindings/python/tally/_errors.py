"""An exception for each status of the library. A write that raises one has changed nothing,
unless it is OutcomeUnknownError."""

from __future__ import annotations

from typing import ClassVar

from ._reports import FREE, Cost


class Error(Exception):
    """The base of Tally's exceptions."""

    status: ClassVar[str]
    """The library's name for the status, such as "conflict"."""

    cost: Cost = FREE
    attempts: int = 1
    """Of the call that failed."""

    sqlstate: str | None = None
    """The server's code for a failure in a transaction, such as "23505" for a duplicate key."""

    problems: tuple[str, ...] = ()
    """Every finding of Store.check, or every cause for which migrate refused its files."""

    applied: tuple[str, ...] = ()
    """The files that migrate applied before it failed."""


class ConflictError(Error):
    """A condition failed, a counter would pass a bound, or an SQL transaction lost to a rival."""

    status = "conflict"

    command: int = 0
    """The command whose condition failed, counted from 0."""

    position: int = 0
    """The position of an event that matched."""


class InvalidError(Error, ValueError):
    """Bad input: the same call will fail again."""

    status = "invalid"


class BusyError(Error):
    """The store was locked or throttled until the timeout ran out: try again."""

    status = "busy"


class OutcomeUnknownError(Error):
    """The write may have been applied. An append is safe to repeat only with a key."""

    status = "outcome_unknown"


class DamagedError(Error):
    """Stored data failed a check."""

    status = "damaged"


class StorageError(Error):
    """The disk, network or service failed, or denied access."""

    status = "io"


class NoMemoryError(Error, MemoryError):
    """The library ran out of memory."""

    status = "no_memory"


class CounterOverflowError(Error, OverflowError):
    """A counter would leave the range of a signed 64-bit integer."""

    status = "overflow"


class NotReadyError(Error):
    """The store is missing, is not Tally's, or has an unfinished import."""

    status = "not_ready"


class UnsupportedError(Error):
    """The store has a newer format, or its engine was left out of this build."""

    status = "unsupported"


class CancelledError(Error):
    """The call was given up before it had an effect."""

    status = "cancelled"


class DeclinedError(Error):
    """For your decisions to raise. Tally only passes it on."""

    status = "declined"


class ClosedError(CancelledError):
    """The store, read, transaction or subscription was closed, before the call or during it."""


class ForkedError(ClosedError):
    """It was opened before this process forked, and belongs to the parent."""


_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}


def from_status(status: str, message: str, command: int, position: int) -> Error:
    """Called by tally._native."""
    error = _BY_STATUS[status](message)
    if isinstance(error, ConflictError):
        error.command = command
        error.position = position
    return error
