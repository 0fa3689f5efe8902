"""What the calls on a whole store return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Totals:
    """What an export or import moved."""

    events: int
    counters: int
    checkpoints: int
    head: int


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
