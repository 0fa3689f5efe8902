"""The store."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._callbacks import call
from ._decision import Folded, Foldings, Projections
from ._errors import DamagedError, InvalidError
from ._handle import Resource, timeout_ms
from ._json import Decoder
from ._model import (
    Command,
    Condition,
    Events,
    Receipt,
    RecordedEvent,
    classes_by_type,
    raw_command,
    raw_condition,
)
from ._observe import Observation, OnReport, observe, observed
from ._query import EVERYTHING, Query, expect, listed, raw_query
from ._reading import Read, Subscription
from ._registers import Checkpoint, Counter
from ._reports import CheckReport, Cost, ErasureReport, Recovery, Totals
from ._runner import CheckpointDetails, Flag, Running, RunResult, at_least_1, survey
from ._sql import Sql
from ._stats import Stats, Time, raw_range, stats_of
from ._transaction import Transaction

if TYPE_CHECKING:
    from _typeshed import SupportsRead, SupportsWrite

_Hook: TypeAlias = Callable[[], object] | None


def open(
    url: str | os.PathLike[str],
    *,
    timeout: float | None = None,
    initialize: bool = False,
    must_exist: bool = False,
    accept_loss: bool = False,
    parse_float: Callable[[str], Any] | None = None,
    types: Iterable[type] = (),
    on_report: OnReport = None,
) -> Store:
    """Opens a path, "memory:", "dynamodb://TABLE", "postgres://..." or "dsql://HOST".
    "dynamodb://TABLE?namespace=NAME" is a separate store in that table.

    timeout:     the seconds that any one wait or retry loop may last, for calls that set none
    initialize:  create the DynamoDB table or SQL schema if it is missing
    must_exist:  do not create a missing file
    accept_loss: open an embedded store whose -wal file is missing, damaged or another's, and give
                 up for good the commits that are not sound
    parse_float: how to read numbers with a fraction or an exponent, such as decimal.Decimal
    types:       dataclasses or Pydantic models, as which events of their types are checked and read
    on_report:   gets a CallReport at the end of each call
    """
    encoded = os.fsencode(url)
    if b"\0" in encoded:
        raise InvalidError("the store's URL has a NUL character")
    decoder = Decoder(parse_float, classes_by_type(types))
    handle = _native.new_store()
    ms = timeout_ms(timeout)
    options = initialize, must_exist, accept_loss
    observe("open", on_report, partial(_native.open, handle, ms, encoded, *options))
    return Store(handle, decoder, on_report, (ms or _native.DEFAULT_TIMEOUT_MS) / 1000)


def _some_or_none(what: str, given: Iterable[str] | None) -> tuple[str, ...]:
    """Leaving an erasure's list out erases more than any list does."""
    names = () if given is None else listed(what, given)
    if given is not None and not names:
        raise InvalidError(f"{what} is empty; name some, or leave it out")
    return names


class Store(Resource):
    """One log of events, with counters and checkpoints. Get one from tally.open, and share it among
    threads: writes that wait together share a commit. Closing it closes all that it opened."""

    def __init__(
        self, handle: _native.Handle, decoder: Decoder, on_report: OnReport, timeout: float
    ) -> None:
        super().__init__(handle)
        self._decoder = decoder
        self._on_report = on_report
        self._timeout = timeout

    def append(
        self,
        events: Events,
        condition: Condition | None = None,
        *,
        key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Stores all of the events durably or none, and raises ConflictError if the condition
        fails. With a `key` they are stored at most once, and a repeat gets the first answer."""
        return self.append_commands([Command(events, condition)], key=key, timeout=timeout)

    @observed("append")
    def append_commands(
        self,
        commands: Iterable[Command],
        *,
        key: str | None = None,
        ignore_own_events: bool = False,
        timeout: float | None = None,
    ) -> Receipt:
        """Stores all of the commands or none. Each condition also sees the commands before it,
        unless `ignore_own_events`."""
        raw = tuple(raw_command(command, self._decoder) for command in commands)
        options = key, None, ignore_own_events
        return Receipt(*_native.append(self._handle, timeout_ms(timeout), raw, options))

    def transaction(
        self,
        condition: Condition | None = None,
        *,
        key: str | None = None,
        ignore_own_events: bool = False,
        timeout: float | None = None,
    ) -> Transaction:
        """Begins an append of any size in bounded memory. `condition` covers the whole of it."""
        ms = timeout_ms(timeout)
        options = key, raw_condition(condition), ignore_own_events
        observation = Observation("transaction", self._on_report)
        handle = observation.run(partial(_native.txn_begin, self._handle, ms, options))
        return Transaction(handle, ms, self._decoder, observation)

    def read(
        self,
        query: Query = EVERYTHING,
        *,
        after: int = 0,
        before: int | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int | None = None,
        backwards: bool = False,
        no_wait: bool = False,
        timeout: float | None = None,
    ) -> Read:
        """Reads the matching events between two positions, both excluded, that are timed from
        `since` on and before `until`. A date starts at midnight UTC. With `no_wait` it stops short
        of an unfinished append on DynamoDB, rather than wait for it."""
        ms = timeout_ms(timeout)
        options = raw_range(after, before, since, until, limit, backwards, no_wait)
        observation = Observation("read", self._on_report)
        handle = observation.run(lambda: _native.read(self._handle, ms, raw_query(query), options))
        read = Read(handle, ms, self._decoder, observation, None if backwards else limit)
        read._read_again = partial(
            self.read, query, since=since, until=until, backwards=backwards, timeout=timeout
        )
        return read

    @observed("count")
    def count(
        self,
        query: Query = EVERYTHING,
        *,
        after: int = 0,
        before: int | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int | None = None,
        no_wait: bool = False,
        timeout: float | None = None,
    ) -> int:
        """How many events the same read would give."""
        options = raw_range(after, before, since, until, limit, False, no_wait)
        return _native.count(self._handle, timeout_ms(timeout), raw_query(query), options)

    @observed("stats")
    def stats(
        self, *, limit: int | None = None, no_wait: bool = False, timeout: float | None = None
    ) -> Stats:
        """What the log holds. The first call reads all of it, and later ones only what is new.
        With a `limit` it reads at most so many new events, and its head ends there."""
        most = at_least_1(limit, "limit")
        return stats_of(_native.stats(self._handle, timeout_ms(timeout), most, no_wait))

    @observed("head")
    def head(self, *, timeout: float | None = None) -> int:
        """The highest position up to which the whole log is settled."""
        return _native.head(self._handle, timeout_ms(timeout))

    @observed("lastPosition")
    def last_position(self, *, timeout: float | None = None) -> int:
        """The last position given out: no acknowledged event lies above it. It is not safe as an
        `after`."""
        return _native.last_position(self._handle, timeout_ms(timeout))

    def subscribe(
        self, query: Query = EVERYTHING, *, after: int = 0, timeout: float | None = None
    ) -> Subscription:
        """Follows the matching events above `after`, whoever writes them. `timeout` bounds the
        retries after a lost connection, never the wait for an event."""
        return self._subscribe(query, after, timeout, pipe=-1)

    def _subscribe(
        self, query: Query, after: int, timeout: float | None, pipe: int
    ) -> Subscription:
        ms = timeout_ms(timeout)
        begin = partial(_native.subscribe, self._handle, ms, raw_query(query), after, pipe)
        observation = Observation("subscribe", self._on_report, endless=True)
        handle = observation.run(begin)
        observation.end()
        subscription = Subscription(handle, ms, self._decoder, observation)
        subscription._read_again = partial(self.read, query, timeout=timeout)
        return subscription

    @observed("decide")
    def decide(
        self,
        projections: Projections,
        decide: Callable[..., Events | Awaitable[Events | None] | None],
        *,
        key: str | None = None,
        max_attempts: int | None = None,
        latest_only: bool = False,
        timeout: float | None = None,
    ) -> Receipt | None:
        """Folds the projections, calls `decide` with their states, by name if they are in a dict,
        and appends the events that it returns on condition that no projection has missed an event.

        After a conflict it calls `decide` again, so that should have no other effect. The result is
        None if there were no events. To refuse, raise any exception.

        key:         the first events stored under it stand, and a repeat gets their receipt
        latest_only: sets that for every projection
        """
        if max_attempts is not None and max_attempts < 1:
            raise InvalidError("max_attempts must be at least 1")
        foldings = Foldings(projections, self._decoder)
        options = partial(foldings.propose, decide), max_attempts or 0, latest_only, key
        first, last, repeated = _native.decide(
            self._handle, timeout_ms(timeout), foldings.raw(), *options
        )
        return Receipt(first, last, repeated) if first else None

    @observed("fold")
    def fold(self, projections: Projections, *, timeout: float | None = None) -> Folded:
        """The read of `decide`, with no append: the projections' states as of one head."""
        foldings = Foldings(projections, self._decoder)
        head = _native.fold(self._handle, timeout_ms(timeout), foldings.raw())
        return Folded(foldings.states(), head)

    @observed("run")
    def run(
        self,
        checkpoint: str,
        handle: Callable[[RecordedEvent], object] | None = None,
        query: Query = EVERYTHING,
        *,
        handle_batch: Callable[[list[RecordedEvent]], object] | None = None,
        batch_size: int | None = None,
        react: Callable[[RecordedEvent], Events | Awaitable[Events | None] | None] | None = None,
        resume: Callable[[], int | Awaitable[int | None] | None] | None = None,
        flush: _Hook = None,
        caught_up: _Hook = None,
        until_caught_up: bool = False,
        time_left: float | None = None,
        max_attempts: int | None = None,
        lease: float | None = None,
        owner: str | None = None,
        stop: Flag | None = None,
        timeout: float | None = None,
    ) -> RunResult:
        """Keeps a projection up to date: hands each matching event above the checkpoint to one of
        `handle`, `handle_batch` and `react`, and moves the checkpoint on. It works while it holds
        the checkpoint's lease, and stands by until then. To lose the lease is a ConflictError.

        handle_batch:    takes up to `batch_size` events, by default 100
        react:           returns events, which are appended once for each event that it is given
        resume:          returns the position that a read model stores with its work
        flush:           makes the work so far durable; the checkpoint moves only after it
        caught_up:       called once, when the backlog is handled and the checkpoint saved
        until_caught_up: return then, rather than follow the log
        time_left:       seconds until a deadline; if it was to catch up and has not, BusyError
        max_attempts:    on one event, by default 5; then the handler's exception is raised
        lease:           seconds that others wait if this process dies; by default 10
        owner:           for listings; by default the machine's name and the process id
        stop:            return when this is set
        """
        callbacks = (handle, handle_batch, react, resume, flush, caught_up)
        settings = (
            until_caught_up,
            at_least_1(batch_size, "batch_size"),
            0 if time_left is None else timeout_ms(max(time_left, 0)),
            at_least_1(max_attempts, "max_attempts"),
            timeout_ms(lease),
            owner,
        )
        running = Running(checkpoint, callbacks, self._decoder)
        return running.run(self._handle, timeout_ms(timeout), query, settings, stop)

    def counter(self, name: str) -> Counter:
        return Counter(self._handle, name, self._on_report)

    def checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self._handle, name, self._on_report)

    @observed("counters")
    def counters(self, prefix: str = "", *, timeout: float | None = None) -> dict[str, int]:
        """The counters whose names start with `prefix`, in byte order. This is no snapshot."""
        values: dict[str, int] = {}
        _native.counter_list(self._handle, timeout_ms(timeout), prefix, values.__setitem__)
        return values

    @observed("checkpoints")
    def checkpoints(self, *, timeout: float | None = None) -> dict[str, int]:
        """Every checkpoint's position, in the byte order of the names."""
        positions: dict[str, int] = {}
        _native.checkpoint_list(self._handle, timeout_ms(timeout), positions.__setitem__)
        return positions

    @observed("checkpoint_details")
    def checkpoint_details(self, *, timeout: float | None = None) -> dict[str, CheckpointDetails]:
        """As `checkpoints`, with the lag, the owner of the lease and the last error of each."""
        return survey(self._handle, timeout_ms(timeout))

    @property
    def sql(self) -> Sql:
        """Your own tables, on PostgreSQL and DSQL."""
        return Sql(self._handle, self._decoder, self._on_report)

    @observed("export")
    def export_to(
        self,
        file: SupportsWrite[bytes],
        *,
        after: int | None = None,
        before: int | None = None,
        timeout: float | None = None,
    ) -> Totals:
        """Writes the store to a binary file, as `tally export` does. It is safe beside writers.
        `after` makes a continuation of an export whose head was that. `before` gives the log as it
        was below that position, cut between appends."""

        def write(piece: bytes) -> None:
            # An unbuffered file may take only a part.
            while isinstance(taken := call(file.write, piece), int) and taken < len(piece):
                piece = piece[taken:]
            if taken is None and isinstance(file, io.RawIOBase):
                raise BlockingIOError(errno.EAGAIN, "an export needs a file that blocks")

        # To the library a `before` of 0 is no bound.
        bounds = after is not None, after or 0, 0 if before is None else before or 1
        return Totals(*_native.export_store(self._handle, timeout_ms(timeout), write, *bounds))

    @observed("import")
    def import_from(
        self, file: SupportsRead[bytes], *, events: bool = False, timeout: float | None = None
    ) -> Totals:
        """Loads an export from a binary file into this store, which must be empty, or a
        continuation into one that stands where it starts. With `events` the file is another store's
        history, as the lines of `tally read`."""
        read = partial(call, file.read)
        return Totals(*_native.import_store(self._handle, timeout_ms(timeout), read, events))

    @observed("check")
    def check(self, *, rebuild_index: bool = False, timeout: float | None = None) -> CheckReport:
        """Verifies the whole store, and raises DamagedError with its `problems` if it has any.
        `rebuild_index` first builds an embedded store's index anew from its log."""
        problems: list[str] = []
        try:
            report = _native.check(
                self._handle, timeout_ms(timeout), problems.append, rebuild_index
            )
        except DamagedError as error:
            error.problems = tuple(problems)
            raise
        return CheckReport(*report)

    @observed("erase")
    def erase(
        self,
        query: Query,
        *,
        fields: Iterable[str] | None = None,
        untag: Iterable[str] | None = None,
        yes: bool = False,
        timeout: float | None = None,
    ) -> ErasureReport:
        """Removes data and metadata from the events that match, for good; or just the `fields`,
        which are JSON Pointers such as "/data/email", and the tags in `untag`. Without `yes` it
        only counts. After OutcomeUnknownError, call it again or call `recover`."""
        expect(yes, bool)
        names = _some_or_none("fields", fields), _some_or_none("untag", untag)
        counts = _native.erase(self._handle, timeout_ms(timeout), raw_query(query), *names, yes)
        return ErasureReport(*counts)

    @observed("clear_snapshots")
    def clear_snapshots(self, *, timeout: float | None = None) -> int:
        """Removes all snapshots, those under retired names too. Gives how many the store had."""
        return _native.clear_snapshots(self._handle, timeout_ms(timeout))

    @observed("recover")
    def recover(self, *, timeout: float | None = None) -> Recovery:
        """Finishes interrupted erasures, and removes what dead writers left on DynamoDB."""
        return Recovery(*_native.recover(self._handle, timeout_ms(timeout)))

    @property
    def cost(self) -> Cost:
        """The sum over the calls that have ended since the store was opened."""
        return Cost(*self._handle.cost)
