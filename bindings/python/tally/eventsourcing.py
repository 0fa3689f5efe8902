"""Tally as a DCB recorder for versions 9.5 and 10 of the `eventsourcing` library.

Give an application PERSISTENCE_MODULE=tally.eventsourcing and TALLY_STORE=URL, or wrap a store that
you have opened in TallyRecorder.

Applications with different names share the log, and see nothing of each other:

1. An event's metadata names its application: {"eventsourcing": {"application": "school"}}.
2. An event that names none, such as another program's, belongs to all.
3. A query cannot ask for that, so reads skip the others' events, and a condition that failed only
   on those is tried again above them.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from uuid import NAMESPACE_URL, UUID, uuid5

from eventsourcing import persistence
from eventsourcing.dcb import api
from eventsourcing.utils import Environment, EnvType, strtobool

import tally

__all__ = ["Factory", "TallyRecorder"]

# Version 10 spells its classes Dcb..., moves most errors, and gives events a UUID and metadata.
_IS_VERSION_9 = hasattr(api, "DCBEvent")
if TYPE_CHECKING or _IS_VERSION_9:
    from eventsourcing import persistence as errors
    from eventsourcing.dcb.api import (
        DCBAppendCondition,
        DCBEvent,
        DCBQuery,
        DCBReadResponse,
        DCBRecorder,
        DCBSequencedEvent,
        DCBSubscription,
    )
    from eventsourcing.dcb.persistence import DCBInfrastructureFactory
else:
    from eventsourcing import errors
    from eventsourcing.dcb import persistence as dcb_persistence

    DCBEvent, DCBSequencedEvent = api.DcbEvent, api.DcbSequencedEvent
    DCBReadResponse, DCBSubscription = api.DcbReadResponse, api.DcbSubscription
    DCBRecorder = api.DcbRecorder
    DCBInfrastructureFactory = dcb_persistence.DcbInfrastructureFactory

_ERRORS: dict[str, type[errors.PersistenceError]] = {
    tally.ConflictError.status: persistence.IntegrityError,
    tally.InvalidError.status: errors.ProgrammingError,
    tally.ClosedError.status: errors.InterfaceError,
    tally.DamagedError.status: persistence.InternalError,
    tally.UnsupportedError.status: errors.NotSupportedError,
}


@contextmanager
def _their_errors() -> Iterator[None]:
    try:
        yield
    except tally.Error as error:
        raise _ERRORS.get(error.status, errors.OperationalError)(str(error)) from error


def _query(query: DCBQuery | None) -> tally.Query:
    items = query.items if query else []
    return tally.Query.any_of(tally.Query(types=item.types, tags=item.tags) for item in items)


def _envelope(event: tally.RecordedEvent) -> dict[str, Any]:
    found = event.metadata.get("eventsourcing") if isinstance(event.metadata, dict) else None
    return found if isinstance(found, dict) else {}


def _ours(event: Any, application: str | None) -> tally.Event:
    envelope: dict[str, Any] = {} if application is None else {"application": application}
    if not _IS_VERSION_9:
        envelope |= {"uuid": event.uuid, "metadata": event.metadata}
    metadata = {"eventsourcing": envelope} if envelope else None
    return tally.Event(event.type, event.tags, event.data, metadata)


def _theirs(event: tally.RecordedEvent) -> DCBSequencedEvent:
    """Their data is always bytes, so another writer's JSON arrives as its text."""
    raw = event.raw_data or b""
    more: dict[str, Any] = {}
    if not _IS_VERSION_9:
        envelope = _envelope(event)
        more["metadata"] = envelope.get("metadata", {})
        if "uuid" in envelope:
            more["uuid"] = UUID(envelope["uuid"])
        else:  # the same in every read, and in a restored store
            more["uuid"] = uuid5(NAMESPACE_URL, f"tally:{event.position}:{event.time.isoformat()}")
    data = raw.encode() if isinstance(raw, str) else raw
    theirs = DCBEvent(type=event.type, data=data, tags=list(event.tags), **more)
    return DCBSequencedEvent(theirs, event.position)


class _ReadResponse(DCBReadResponse):
    def __init__(
        self, recorder: TallyRecorder, query: tally.Query, after: int, limit: int | None
    ) -> None:
        self._recorder = recorder
        self._query = query
        self._left = limit
        self._read = recorder.store.read(query, after=after, limit=limit)
        self._unread = limit  # of that read's limit
        self._last_position: int | None = None

    @property
    def head(self) -> int | None:
        """With a limit, their head is the last event returned, whether or not it was reached."""
        return (self._read.head or None) if self._left is None else self._last_position

    def __next__(self) -> DCBSequencedEvent:
        if self._left == 0:
            self._read.close()
            raise StopIteration
        with _their_errors():
            while not self._recorder._delivers(event := self._take()):
                pass
            self._left = None if self._left is None else self._left - 1
            self._last_position = event.position
            return _theirs(event)

    def _take(self) -> tally.RecordedEvent:
        if self._unread == 0:  # others' events have used up the limit
            self._read = self._recorder.store.read(self._query, after=self._read.head)
            self._unread = None
        event = next(self._read)
        self._unread = None if self._unread is None else self._unread - 1
        return event


class _Subscription(DCBSubscription["TallyRecorder"]):
    def __init__(self, recorder: TallyRecorder, query: DCBQuery | None, after: int | None) -> None:
        super().__init__(recorder, query, after)
        self._subscription = recorder.store.subscribe(_query(query), after=after or 0)

    def stop(self) -> None:
        super().stop()
        self._subscription.close()

    def __next__(self) -> DCBSequencedEvent:
        with _their_errors():
            return _theirs(next(filter(self._recorder._delivers, self._subscription)))


class TallyRecorder(DCBRecorder):
    """Records in `store`, which stays yours to close. Without an `application` it sees the events
    of all, and all see its own."""

    def __init__(self, store: tally.Store, application: str | None = None) -> None:
        self.store = store
        self._application = application

    def _owns(self, event: tally.RecordedEvent) -> bool:
        """An erasure's own record is no application's."""
        if event.type == "tally.Erased":
            return False
        name = self._application
        return name is None or _envelope(event).get("application", name) == name

    def _delivers(self, event: tally.RecordedEvent) -> bool:
        """No mapper could read what an erasure has emptied. It still counts for conditions."""
        return self._owns(event) and not (event.erased and event.raw_data is None)

    def head(self) -> int | None:
        """The position of the application's last event."""
        with _their_errors(), self.store.read(backwards=True) as read:
            return next((event.position for event in read if self._delivers(event)), None)

    def append(
        self, events: Sequence[DCBEvent], condition: DCBAppendCondition | None = None
    ) -> int:
        ours = [_ours(event, self._application) for event in events]
        with _their_errors():
            if condition is None:
                return self.store.append(ours).last
            return self._append_if(ours, _query(condition.fail_if_events_match), condition.after)

    def _append_if(self, events: list[tally.Event], query: tally.Query, after: int | None) -> int:
        after = after or 0
        deadline = time.monotonic() + self.store._timeout
        while True:
            try:
                return self.store.append(events, tally.Condition(query, after)).last
            except tally.ConflictError:
                with self.store.read(query, after=after) as read:
                    if any(map(self._owns, read)):
                        raise
                after = max(after, read.head)
            if time.monotonic() >= deadline:
                raise tally.BusyError("other applications kept appending events that match")

    def read(
        self, query: DCBQuery | None = None, *, after: int | None = None, limit: int | None = None
    ) -> DCBReadResponse:
        with _their_errors():
            return _ReadResponse(self, _query(query), after or 0, limit)

    def subscribe(
        self, query: DCBQuery | None = None, *, after: int | None = None
    ) -> DCBSubscription[TallyRecorder]:
        with _their_errors():
            return _Subscription(self, query, after)


def _open(url: str, create: bool) -> tally.Store:
    """It initializes only what is missing, since that would also upgrade an older format."""
    try:
        return tally.open(url, must_exist=not create)
    except tally.NotReadyError:
        if not create:
            raise
    return tally.open(url, initialize=True)


class Factory(DCBInfrastructureFactory[persistence.TrackingRecorder]):
    """Opens the store that TALLY_STORE names, and closes it with the application. It creates a
    missing one, unless CREATE_TABLE says no."""

    def __init__(self, env: Environment | EnvType | None) -> None:
        super().__init__(env)
        url = self.env.get("TALLY_STORE")
        if not url:
            raise errors.InfrastructureFactoryError("set TALLY_STORE to the store's URL")
        with _their_errors():
            self.store = _open(url, strtobool(self.env.get("CREATE_TABLE") or "yes"))

    def dcb_recorder(self) -> TallyRecorder:
        return TallyRecorder(self.store, self.env.name.lower() or "dcb")

    def close(self) -> None:
        self.store.close()
