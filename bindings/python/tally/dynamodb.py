"""A read model in DynamoDB items, written with boto3, which keeps its position in the transaction
that changes them. bindings/node/lib/dynamodb.js does the same."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._callbacks import call
from ._errors import InvalidError
from ._model import RecordedEvent
from ._read_model import AsyncReadModel, ReadModel, moved_error, take_handler
from ._runner import current_run

__all__ = ["async_read_model", "read_model"]

_Actions = Sequence[Mapping[str, Any]]

# A transaction has 100 actions, and the position takes one.
_MOST_ACTIONS = 99


def _attribute() -> str:
    """Each checkpoint has its own, so read models may share an item."""
    return f"position:{current_run().checkpoint}"


class _Items:
    def __init__(self, table: Any, key: Mapping[str, Any], handler: Callable[..., Any]) -> None:
        if not hasattr(table, "batch_writer"):
            raise TypeError(f"expected a boto3 Table, not {type(table).__name__}")
        self._client = table.meta.client  # which takes plain values, as the Table does
        self._item = {"TableName": table.name, "Key": dict(key)}
        self._handler = handler

    def position(self) -> int:
        reply = self._client.get_item(**self._item, ConsistentRead=True)
        return int(reply.get("Item", {}).get(_attribute(), 0))

    def _actions_for(self, given: object) -> _Actions:
        actions = call(self._handler, given)
        if not isinstance(actions, (list, tuple)):
            raise TypeError(f"a handler returns a list of actions, not {type(actions).__name__}")
        return actions

    def _commit(self, actions: _Actions, after: int, position: int) -> None:
        if len(actions) > _MOST_ACTIONS:
            raise InvalidError(
                f"event {position} has {len(actions)} actions, and a DynamoDB transaction holds"
                f" {_MOST_ACTIONS} beside the position"
            )
        or_absent = "" if after else " OR attribute_not_exists(#position)"
        update = self._item | {
            "UpdateExpression": "SET #position = :position",
            "ConditionExpression": "#position = :after" + or_absent,
            "ExpressionAttributeNames": {"#position": _attribute()},
            "ExpressionAttributeValues": {":position": position, ":after": after},
        }
        try:
            self._client.transact_write_items(TransactItems=[{"Update": update}, *actions])
        except self._client.exceptions.TransactionCanceledException as error:
            reasons = error.response.get("CancellationReasons") or [{}]
            if reasons[0].get("Code") == "ConditionalCheckFailed":
                raise moved_error(current_run().checkpoint, after) from error
            raise

    def apply_each(self, events: Sequence[RecordedEvent], after: int) -> None:
        """Each event commits before the next is handled, so a handler may read what it wrote."""
        for event in events:
            actions = self._actions_for(event)
            if actions or event is events[-1]:
                self._commit(actions, after, event.position)
                after = event.position

    def apply_batch(self, events: Sequence[RecordedEvent], after: int) -> None:
        """Halves a batch that has too many actions or bytes, or two actions on one item."""
        actions = self._actions_for(events)
        if len(actions) <= _MOST_ACTIONS or len(events) == 1:
            try:
                return self._commit(actions, after, events[-1].position)
            except self._client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] != "ValidationException" or len(events) == 1:
                    raise
        half = len(events) // 2
        self.apply_batch(events[:half], after)
        self.apply_batch(events[half:], events[half - 1].position)


def read_model(
    table: Any,
    handle: Callable[[RecordedEvent], _Actions] | None = None,
    *,
    key: Mapping[str, Any],
    handle_batch: Callable[[Sequence[RecordedEvent]], _Actions] | None = None,
) -> ReadModel:
    """Applies each event exactly once: store.run("balances", **read_model(table, handle, key=…)).

    table:        a boto3 Table, which is not the store's
    key:          of the item in it that keeps the position
    handle:       returns up to 99 of transact_write_items' actions, with plain values, and writes
                  nothing itself
    handle_batch: the same for several events. If their actions do not fit one transaction, it is
                  called again with each half.
    """
    items = _Items(table, key, take_handler(handle, handle_batch))
    apply = items.apply_batch if handle_batch else items.apply_each
    return {
        "resume": items.position,
        "handle_batch": lambda events: apply(events, current_run().after),
    }


def async_read_model(
    table: Any,
    handle: Callable[[RecordedEvent], _Actions] | None = None,
    *,
    key: Mapping[str, Any],
    handle_batch: Callable[[Sequence[RecordedEvent]], _Actions] | None = None,
) -> AsyncReadModel:
    """As read_model, for tally.aio. boto3 blocks, so it runs on a thread, as does the handler."""
    from asyncio import to_thread  # which would slow the start of a program that does without

    model = read_model(table, handle, key=key, handle_batch=handle_batch)
    return {
        "resume": lambda: to_thread(model["resume"]),
        "handle_batch": lambda events: to_thread(model["handle_batch"], events),
    }
