"""The C extension. Every call takes a handle and a timeout in milliseconds (0 for the store's),
and then follows its namesake in tally.h."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar, final

# Items of types and tags.
RawQuery: TypeAlias = tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]
RawCondition: TypeAlias = tuple[RawQuery, int] | None

# After, before, limit, head_only, backwards, no_wait, since and until.
RawRange: TypeAlias = tuple[int, int, int, bool, bool, bool, str | None, str | None]

# Events, head, bytes, the earliest and latest times, types, the length of a period, and periods.
RawSummary: TypeAlias = tuple[int, int, int, int, int, dict[str, int], int, dict[int, int]]

# Type, tags, data and metadata, with JSON as str. Reads add the position and the time.
RawEvent: TypeAlias = tuple[str, tuple[str, ...], str | bytes | None, str | None]
RawRecord: TypeAlias = tuple[str, tuple[str, ...], str | bytes | None, str | None, int, int, bool]
RawCommand: TypeAlias = tuple[tuple[RawEvent, ...], RawCondition]

# Key, condition and ignore_own_events.
RawOptions: TypeAlias = tuple[str | None, RawCondition, bool]
RawReceipt: TypeAlias = tuple[int, int, bool]

# Query, latest_only, snapshot, reset, fold, encode, decode and resume. None or False declines.
RawProjection: TypeAlias = tuple[
    RawQuery,
    bool,
    str | None,
    Callable[[], object],
    Callable[[RawRecord], object],
    Callable[[], bytes | None],
    Callable[[bytes], bool],
    Callable[[], bool],
]

# Key, min and max.
RawCounterOptions: TypeAlias = tuple[str | None, int | None, int | None]

# The columns' names and types, the rows as text, and the number of rows changed.
RawRows: TypeAlias = tuple[list[tuple[str, int]], list[list[str | None]], int]

_Visit: TypeAlias = Callable[[str, int], object]
_Totals: TypeAlias = tuple[int, int, int, int]

_Result = TypeVar("_Result")

VERSION: str
DEFAULT_TIMEOUT_MS: int
MAX_JSON_DEPTH: int

@final
class Handle:
    def close(self) -> None: ...
    def close_at_exit(self) -> None: ...
    @property
    def closed(self) -> bool: ...
    @property
    def in_use(self) -> bool: ...
    @property
    def woken(self) -> bool: ...
    @property
    def caught_up(self) -> bool: ...
    @property
    def position(self) -> int: ...
    @property
    def cost(self) -> tuple[int, float, float]: ...

@final
class Cancellation:
    def request(self) -> None: ...
    def run(self, function: Callable[[], _Result], /) -> _Result: ...

# Replaces the cost and attempts of this thread's calls on stores, and gives what they were.
def swap_usage(
    requests: int = 0, read_units: float = 0, write_units: float = 0, attempts: int = 0, /
) -> tuple[int, float, float, int]: ...
def stores() -> list[Handle]: ...
def new_store() -> Handle: ...
def open(
    store: Handle, ms: int, url: bytes, initialize: bool, must_exist: bool, accept_loss: bool, /
) -> None: ...
def export_store(
    store: Handle,
    ms: int,
    write: Callable[[bytes], object],
    has_after: bool,
    after: int,
    before: int,
    /,
) -> _Totals: ...
def import_store(
    store: Handle, ms: int, read: Callable[[int], bytes], events: bool, /
) -> _Totals: ...
def check(
    store: Handle, ms: int, problem: Callable[[str], object], rebuild_index: bool, /
) -> tuple[int, int]: ...
def erase(
    store: Handle,
    ms: int,
    query: RawQuery,
    fields: tuple[str, ...],
    untag: tuple[str, ...],
    yes: bool,
    /,
) -> tuple[int, int]: ...
def clear_snapshots(store: Handle, ms: int, /) -> int: ...
def recover(store: Handle, ms: int, /) -> _Totals: ...
def append(
    store: Handle, ms: int, commands: tuple[RawCommand, ...], options: RawOptions, /
) -> RawReceipt: ...
def txn_begin(store: Handle, ms: int, options: RawOptions, /) -> Handle: ...
def txn_stage(txn: Handle, ms: int, commands: tuple[RawCommand, ...], /) -> None: ...
def txn_extend(txn: Handle, ms: int, events: tuple[RawEvent, ...], /) -> None: ...
def txn_flush(txn: Handle, ms: int, /) -> None: ...
def txn_commit(txn: Handle, ms: int, /) -> RawReceipt: ...
def head(store: Handle, ms: int, /) -> int: ...
def last_position(store: Handle, ms: int, /) -> int: ...
def read(store: Handle, ms: int, query: RawQuery, range: RawRange, /) -> Handle: ...
def count(store: Handle, ms: int, query: RawQuery, range: RawRange, /) -> int: ...
def stats(store: Handle, ms: int, limit: int, no_wait: bool, /) -> RawSummary: ...
def cursor_next(cursor: Handle, ms: int, /) -> RawRecord | None: ...
def subscribe(store: Handle, ms: int, query: RawQuery, after: int, pipe: int, /) -> Handle: ...
def subscription_next(subscription: Handle, ms: int, wait_ms: int, /) -> RawRecord | None: ...
def subscription_prefetch(subscription: Handle, ms: int, /) -> bool: ...
def counter_next(
    store: Handle, ms: int, name: str, delta: int, options: RawCounterOptions, /
) -> int: ...
def counter_current(store: Handle, ms: int, name: str, /) -> int: ...
def counter_reset(store: Handle, ms: int, name: str, value: int, /) -> None: ...
def counter_delete(store: Handle, ms: int, name: str, /) -> None: ...
def counter_list(store: Handle, ms: int, prefix: str, visit: _Visit, /) -> None: ...
def checkpoint_get(store: Handle, ms: int, name: str, /) -> int: ...
def checkpoint_advance(store: Handle, ms: int, name: str, position: int, /) -> int: ...
def checkpoint_reset(store: Handle, ms: int, name: str, position: int, /) -> None: ...
def checkpoint_delete(store: Handle, ms: int, name: str, /) -> None: ...
def checkpoint_wait(store: Handle, ms: int, name: str, position: int, /) -> None: ...
def checkpoint_list(store: Handle, ms: int, visit: _Visit, /) -> None: ...
def decide(
    store: Handle,
    ms: int,
    projections: tuple[RawProjection, ...],
    propose: Callable[[], tuple[RawEvent, ...]],
    max_attempts: int,
    latest_only: bool,
    key: str | None,
    /,
) -> RawReceipt: ...
def fold(store: Handle, ms: int, projections: tuple[RawProjection, ...], /) -> int: ...

# `callbacks` says which there are of handle, handle_batch, react, resume, flush and caught_up.
# `settings` are until_caught_up, batch_size, time_left_ms, max_attempts, lease_ms and owner.
# `answer` gets a callback's name, the token, after, the attempt and the events. It gives a
# failure's text, the position for resume, and the events for react. However the run ends,
# `results` gets (position, handled, caught_up, gave_up).
def run(
    store: Handle,
    ms: int,
    checkpoint: str,
    query: RawQuery,
    callbacks: tuple[bool, ...],
    settings: tuple[bool, int, int, int, int, str | None],
    answer: Callable[
        [str, int, int, int, list[RawRecord]], tuple[str | None, int, tuple[RawEvent, ...]]
    ],
    stop: Callable[[], bool] | None,
    results: list[tuple[int, int, bool, bool]],
    /,
) -> None: ...
def checkpoint_skip(store: Handle, ms: int, name: str, /) -> int: ...

# It visits (name, position, owner, error, the error's position).
def checkpoint_survey(
    store: Handle,
    ms: int,
    visit: Callable[[tuple[str, int, str | None, str | None, int]], object],
    /,
) -> None: ...

# These follow tally/sql.h, and exist only in a build with the SQL engine. `work` gets the `txn` of
# the functions after it, and returns whether to commit.
def sql_transact(
    store: Handle, ms: int, work: Callable[[object], bool], retry: bool, max_attempts: int, /
) -> None: ...
def sql_execute(txn: object, statement: str, values: tuple[str | None, ...], /) -> RawRows: ...
def sql_counter_add(txn: object, name: str, delta: int, options: RawCounterOptions, /) -> int: ...
def sql_counter_current(txn: object, name: str, /) -> int: ...
def sql_counter_delete(txn: object, name: str, /) -> None: ...
def sql_counter_list(txn: object, prefix: str, /) -> RawRows: ...
def sql_simulate_conflict(store: Handle, ms: int, /) -> None: ...
def sql_migrate(
    unopened: Handle,
    ms: int,
    url: str,
    directory: bytes | None,
    app_role: str | None,
    iam_arn: str | None,
    baseline: str | None,
    dry_run: bool,
    applied: Callable[[str], object],
    refused: Callable[[str], object],
    /,
) -> tuple[int, int]: ...
