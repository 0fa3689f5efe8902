"""Classes go in and come out, and recorded events serialise."""

from __future__ import annotations

import asyncio
import enum
import json
import pickle
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID, uuid4

import fastapi
import httpx
import pydantic
import pytest

import tally
from tally import Event, Json, match

NOON = datetime(2026, 1, 2, 12, 0, 0, 120, timezone(timedelta(hours=2)))
UserId = NewType("UserId", UUID)


class Kind(enum.Enum):
    CASH = 1
    CARD = "card"


class Point(NamedTuple):
    x: int
    on: date


class Note(TypedDict):
    by: UUID


@dataclass(frozen=True, slots=True)
class Short:
    name: str


@dataclass
class Long:
    name: str
    next: Long | None = None


class Paid(pydantic.BaseModel):
    order_id: UUID = pydantic.Field(alias="orderId")
    amount: Decimal
    at: datetime
    kind: Kind = Kind.CARD


@dataclass
class Deposited:
    amount: Decimal
    currency: str = "EUR"


@dataclass
class Everything:
    event_type = "wallet.Everything"

    user: UserId
    times: tuple[datetime, date, time]
    amounts: dict[UUID, list[Decimal]]
    by_number: dict[int, Kind]
    members: frozenset[str]
    either: list[Short | Long]
    mode: Literal["a", "b"]
    point: Point
    note: Note
    paid: Paid
    late: int = field(init=False, default=0)


PAID = Paid(orderId=uuid4(), amount=Decimal("0.10"), at=NOON, kind=Kind.CASH)


@pytest.fixture
def typed():
    with tally.open("memory:", types=[Deposited, Everything, Paid]) as store:
        yield store


def test_classes_come_back_as_they_went(typed):
    everything = Everything(
        uuid4(),
        (NOON, NOON.date(), NOON.timetz()),
        {uuid4(): [Decimal("19.90"), Decimal("1E+3"), Decimal("0.12345678901234567890")]},
        {-1: Kind.CASH, 2: Kind.CARD},
        frozenset("a"),
        [Short("s"), Long("l", Long("m"))],
        "b",
        Point(1, date.min),
        {"by": uuid4()},
        PAID,
    )
    everything.late = 5
    typed.append([Event.of(everything), Event.of(PAID, metadata=Short("me"))])
    first, second = typed.read(match.types(Everything, Paid))
    assert (first.type, first.data) == ("wallet.Everything", everything)
    assert repr(first.data.amounts) == repr(everything.amounts)
    assert (second.type, second.data, second.metadata_as(Short)) == ("Paid", PAID, Short("me"))
    assert "orderId" in second.raw_data


def test_values_without_a_class_are_plain_json_until_a_hint_is_given(memory):
    memory.append([Event("A", data=[UUID(int=1), NOON]), Event("B", data="2026-01-02T10:00:00.5Z")])
    ours, theirs = memory.read()
    assert ours.data == [str(UUID(int=1)), "2026-01-02T12:00:00.000120+02:00"]
    assert ours.data_as(tuple[UUID, datetime]) == (UUID(int=1), NOON)
    assert theirs.data_as(datetime) == NOON.replace(microsecond=500_000)


def test_older_and_newer_events_are_read_and_misfits_are_named(memory):
    shapes = {"amount": 5}, {"amount": "1.50", "new": 1}, {"amount": "secret"}, {}
    memory.append(Event("Deposited", data=data) for data in shapes)
    old, new, wrong, empty = memory.read()
    assert old.data_as(Deposited) == Deposited(Decimal(5), "EUR")
    assert new.data_as(Deposited) == Deposited(Decimal("1.50"))
    with pytest.raises(tally.InvalidError, match=r"^event 3: Deposited.amount is not a Decimal$"):
        wrong.data_as(Deposited)
    with pytest.raises(tally.InvalidError, match="event 4: Deposited lacks amount"):
        empty.data_as(Deposited)


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


@dataclass
class Box:
    content: Any


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (Event("Deposited", data={"amout": 1}), "Deposited lacks amount"),
        (Event("Deposited"), "must be an object"),
        (Event("Deposited", data=b"{}"), "bytes"),
        (Event("Paid", data={"orderId": 7}), "Paid.orderId does not fit"),
        (Event.of(Deposited(Decimal(1), None)), "Deposited.currency must be a str"),
        (Event.of(Login(password="hunter2")), "Login.password would not be read back"),
        (Event.of(Box([Short("s")])), r"Box.content\[...\] would not be read back"),
        (Event.of(Box({1: "a"})), "Box.content"),
    ],
)
def test_what_could_not_be_read_back_is_never_stored(typed, event, cause):
    def transact():
        with typed.transaction() as txn:
            txn.append(event)

    nothing = tally.Projection(match.everything(), None, lambda *_: None)
    for write in (
        lambda: typed.append(event),
        transact,
        lambda: typed.decide(nothing, lambda _: event),
    ):
        with pytest.raises(tally.InvalidError, match=cause):
            write()
    assert typed.head() == 0


def test_two_classes_cannot_share_a_type():
    with pytest.raises(tally.InvalidError, match="two classes"):
        tally.open("memory:", types=[Short, type("Short", (), {})])


def test_a_recorded_event_is_the_json_that_the_command_line_prints(make_tally):
    command = make_tally()
    with tally.open(command.url, types=[Deposited]) as store:
        store.append(Event.of(Deposited(Decimal("19.90")), ["é"], Json("null")))
        store.append([Event("Bytes", data=b"\xff"), Event("Bare")])
        events = list(store.read())
    lines = command("read").splitlines()
    assert [tally.dumps(event) for event in events] == lines
    assert [json.loads(json.dumps(event.to_dict())) for event in events] == [
        *map(json.loads, lines)
    ]
    assert pickle.loads(pickle.dumps(events))[0].data == Deposited(Decimal("19.90"))


def test_fastapi_returns_recorded_events(typed):
    typed.append([Event.of(PAID, ["x"]), Event("Bytes", data=b"\xff")])
    app = fastapi.FastAPI()

    @app.get("/plain")
    def plain():
        return {"events": list(typed.read())}

    @app.get("/annotated")
    def annotated() -> list[tally.RecordedEvent]:
        return list(typed.read())

    def get(path):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
        return asyncio.run(client.get(path))

    wanted = json.loads(tally.dumps(list(typed.read())))
    assert get("/plain").json()["events"] == get("/annotated").json() == wanted
    assert "data_base64" in get("/openapi.json").text
