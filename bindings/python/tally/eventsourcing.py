"""Tally as a DCB recorder for the `eventsourcing` library.

Give a DCBApplication PERSISTENCE_MODULE=tally.eventsourcing and TALLY_STORE=URL, or wrap a store
that you have opened in TallyRecorder.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from eventsourcing import persistence
from eventsourcing.dcb import api
from eventsourcing.dcb.persistence import DCBInfrastructureFactory
from eventsourcing.utils import Environment, EnvType

import tally

__all__ = ["Factory", "TallyRecorder"]

_ERRORS: dict[str, type[persistence.PersistenceError]] = {
    tally.ConflictError.status: persistence.IntegrityError,
    tally.InvalidError.status: persistence.ProgrammingError,
    tally.ClosedError.status: persistence.InterfaceError,
    tally.DamagedError.status: persistence.InternalError,
    tally.UnsupportedError.status: persistence.NotSupportedError,
}


@contextmanager
def _their_errors() -> Iterator[None]:
    try:
        yield
    except tally.Error as error:
        raise _ERRORS.get(error.status, persistence.OperationalError)(str(error)) from error


def _query(query: api.DCBQuery | None) -> tally.Query:
    items = query.items if query else []
    return tally.Query.any_of(tally.Query(types=item.types, tags=item.tags) for item in items)


def _take(events: Iterator[tally.RecordedEvent]) -> api.DCBSequencedEvent:
    """Their data is always bytes, so another writer's JSON arrives as its text."""
    with _their_errors():
        event = next(events)
    raw = event.raw_data or b""
    data = raw.encode() if isinstance(raw, str) else raw
    return api.DCBSequencedEvent(api.DCBEvent(event.type, data, list(event.tags)), event.position)


class _ReadResponse(api.DCBReadResponse):
    def __init__(self, read: tally.Read, limited: bool) -> None:
        self._read = read
        self._limited = limited
        self._last_position: int | None = None

    @property
    def head(self) -> int | None:
        """With a limit, their head is the last event returned, whether or not it was reached."""
        return self._last_position if self._limited else self._read.head or None

    def __next__(self) -> api.DCBSequencedEvent:
        event = _take(self._read)
        self._last_position = event.position
        return event


class _Subscription(api.DCBSubscription["TallyRecorder"]):
    def __init__(
        self, recorder: TallyRecorder, query: api.DCBQuery | None, after: int | None
    ) -> None:
        super().__init__(recorder, query, after)
        self._subscription = recorder.store.subscribe(_query(query), after=after or 0)

    def stop(self) -> None:
        super().stop()
        self._subscription.close()

    def __next__(self) -> api.DCBSequencedEvent:
        return _take(self._subscription)


class TallyRecorder(api.DCBRecorder):
    """Records in `store`, which stays yours to close."""

    def __init__(self, store: tally.Store) -> None:
        self.store = store

    def append(
        self, events: Sequence[api.DCBEvent], condition: api.DCBAppendCondition | None = None
    ) -> int:
        ours = [tally.Event(event.type, event.tags, event.data) for event in events]
        our_condition = None
        if condition is not None:
            our_condition = tally.Condition(
                _query(condition.fail_if_events_match), condition.after or 0
            )
        with _their_errors():
            return self.store.append(ours, our_condition).last

    def read(
        self,
        query: api.DCBQuery | None = None,
        *,
        after: int | None = None,
        limit: int | None = None,
    ) -> api.DCBReadResponse:
        with _their_errors():
            read = self.store.read(_query(query), after=after or 0, limit=limit)
        return _ReadResponse(read, limited=limit is not None)

    def subscribe(
        self, query: api.DCBQuery | None = None, *, after: int | None = None
    ) -> api.DCBSubscription[TallyRecorder]:
        with _their_errors():
            return _Subscription(self, query, after)


class Factory(DCBInfrastructureFactory[persistence.TrackingRecorder]):
    """Opens the store that TALLY_STORE names, and closes it with the application."""

    def __init__(self, env: Environment | EnvType | None) -> None:
        super().__init__(env)
        url = self.env.get("TALLY_STORE")
        if not url:
            raise persistence.InfrastructureFactoryError("set TALLY_STORE to the store's URL")
        with _their_errors():
            self.store = tally.open(url)

    def dcb_recorder(self) -> TallyRecorder:
        return TallyRecorder(self.store)

    def close(self) -> None:
        self.store.close()
