"""What calls report."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Totals:
    """What an export or import moved."""

    events: int
    counters: int
    checkpoints: int
    head: int


@dataclass(frozen=True)
class ErasureReport:
    """How many events matched an erasure, and how many of them have lost something."""

    matched: int
    erased: int


@dataclass(frozen=True)
class CheckReport:
    """What a check found sound."""

    events: int
    head: int


@dataclass(frozen=True)
class Recovery:
    """What was cleaned up after dead writers."""

    appends_settled: int
    transactions_cleaned: int
    items_removed: int
    locks_released: int


@dataclass(frozen=True)
class MigrateReport:
    """What a migration did. A dry run names the files that it would apply, and runs none."""

    applied: tuple[str, ...]
    skipped: int
    statements: int


@dataclass(frozen=True)
class Cost:
    """What calls cost on a remote engine. Only DynamoDB has capacity units."""

    requests: int
    read_units: float
    write_units: float

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.requests + other.requests,
            self.read_units + other.read_units,
            self.write_units + other.write_units,
        )


FREE = Cost(0, 0.0, 0.0)


class Measured:
    """A result that says what its call cost, and how many attempts that made."""

    cost: Cost = FREE
    attempts: int = 1


@dataclass(frozen=True)
class CallReport:
    """One call that has ended. Its cost leaves out the calls that its callbacks made."""

    operation: str
    cost: Cost
    attempts: int
    seconds: float
    error: BaseException | None
