"""Appends and reads."""

from datetime import datetime, timedelta, timezone

import pytest
from helpers import types_of

import tally
from tally import Command, Condition, Event, Query


def test_an_event_comes_back_as_it_was_appended(store):
    receipt = store.append(
        [
            Event("Größe", ["b", "ä", "b"], {"seat": [3, None, "😀\0"]}, {"by": "web"}),
            Event("Bytes", data=bytearray(b"\0\xff")),
            Event("Empty", data=b""),
            Event("Bare"),
        ]
    )
    full, binary, empty, bare = store.read()
    assert (full.type, full.tags) == ("Größe", ("b", "ä"))
    assert (full.data, full.metadata) == ({"seat": [3, None, "😀\0"]}, {"by": "web"})
    assert abs(full.time - datetime.now(timezone.utc)) < timedelta(hours=1)
    assert (binary.data, empty.data) == (b"\0\xff", b"")
    assert (bare.tags, bare.raw_data, bare.raw_metadata) == ((), None, None)
    assert receipt == tally.Receipt(full.position, bare.position, repeated=False)
    assert store.head() >= receipt.last


def test_a_read_keeps_to_its_query_and_bounds(store):
    store.append([Event("A", ["x"]), Event("B", ["x", "y"]), Event("C", ["y"]), Event("D")])
    a, b, c, d = (event.position for event in store.read())

    def read(*query, **options):
        return "".join(types_of(store.read(*query, **options)))

    assert read(Query(tags=["x", "y"])) == "B"
    assert read(Query(types=["A", "C"], tags=["y"])) == "C"
    assert read(Query(types=["D"]) | Query(tags=["x"])) == "ABD"
    assert read(Query(types=["D"]) | Query()) == read(Query.any_of([])) == "ABCD"
    assert read(after=a, before=d, no_wait=True) == "BC"
    assert read(backwards=True, limit=3) == "DCB"
    assert read(limit=0) == read(before=0) == ""

    cut_short = store.read(limit=2)
    assert types_of(cut_short) == ["A", "B"]
    assert cut_short.head == b
    assert store.read(before=c).head < c


def test_a_head_guards_an_append(store):
    seats = Query(tags=["seat=1"])
    read = store.read(seats)
    assert list(read) == []
    unchanged = Condition(seats, after=read.head)
    won = store.append(Event("Taken", ["seat=1"]), unchanged)

    with pytest.raises(tally.ConflictError) as lost:
        store.append_commands([Command(Event("Note")), Command(Event("Taken"), unchanged)])
    assert (lost.value.command, lost.value.position) == (1, won.last)
    assert types_of(store.read()) == ["Taken"]


def test_commands_see_each_other_unless_told_not_to(store):
    claims = [Command(Event("Claimed", ["name=ada"]), Condition(Query(tags=["name=ada"])))] * 2
    with pytest.raises(tally.ConflictError):
        store.append_commands(claims)
    store.append_commands(claims, ignore_own_events=True)
    assert len(list(store.read())) == 2


def test_a_key_stores_an_append_once(store):
    first = store.append(Event("Paid"), key="payment-1")
    assert store.append(Event("Paid"), key="payment-1") == tally.Receipt(
        first.first, first.last, repeated=True
    )
    with pytest.raises(tally.InvalidError):
        store.append(Event("Refunded"), key="payment-1")
    assert types_of(store.read()) == ["Paid"]


def test_an_exhausted_read_stays_exhausted(memory):
    memory.append(Event("A"))
    read = memory.read()
    assert types_of(read) == ["A"]
    assert (list(read), read.head, read.closed) == ([], 1, True)


def test_the_largest_event_is_stored(memory):
    memory.append(Event("t" * 512, [str(n) for n in range(64)], bytes(1_000_000)))
    assert next(memory.read()).data == bytes(1_000_000)


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (Event(""), "empty"),
        (Event("t" * 513), "512 bytes"),
        (Event("A\0B"), "control character"),
        (Event("A", ["x\0y"]), "control character"),
        (Event("A", ["x\ny"]), "control character"),
        (Event("\ud800"), "UTF-8"),
        (Event("A", [str(n) for n in range(65)]), "64 tags"),
        (Event("A", data=bytes(1_000_001)), "1000000 bytes"),
        (Event("A", data=tally.Json("{")), "not JSON"),
    ],
)
def test_a_bad_event_is_refused_with_all_of_its_append(memory, event, cause):
    with pytest.raises(tally.InvalidError, match=cause):
        memory.append([Event("Good"), event])
    assert memory.head() == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda store: Event("A", tags="user=ada"),
        lambda store: Event("A", tags={"user": "ada"}),
        lambda store: Event("A", tag=["user=ada"]),
        lambda store: Query(tags="user=ada"),
        lambda store: Query(types="Claimed"),
        lambda store: Query(["Claimed"]),
        lambda store: store.append(Event(7)),
        lambda store: store.append(Event("A", [7])),
        lambda store: store.append(Event("A", metadata=b"bytes")),
        lambda store: store.append({"type": "A"}),
        lambda store: store.append(Event("A"), Query()),
        lambda store: store.append(Event("A"), {}),
        lambda store: store.append(Event("A"), Condition({"tags": ["x"]})),
        lambda store: store.append(Event("A"), Condition(Query(), after=None)),
        lambda store: store.append(Event("A"), key=7),
        lambda store: store.append_commands([Event("A")]),
        lambda store: store.read(after=1.5),
    ],
)
def test_a_value_of_the_wrong_type_is_never_guessed_at(memory, misuse):
    with pytest.raises(TypeError):
        misuse(memory)
    assert memory.head() == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda store: store.append([]),
        lambda store: store.append_commands([]),
        lambda store: store.append(Event("A"), Condition(Query(), after=-1)),
        lambda store: store.append(Event("A"), key=""),
        lambda store: store.read(limit=-1),
        lambda store: store.read(after=2**64),
        lambda store: store.read(Query.any_of(Query(tags=[str(n)]) for n in range(100_001))),
        lambda store: store.head(timeout=-1),
        lambda store: store.head(timeout=float("nan")),
    ],
)
def test_a_value_out_of_range_is_refused(memory, misuse):
    with pytest.raises(tally.InvalidError):
        misuse(memory)
    assert memory.head(timeout=float("inf")) == 0


def test_a_read_with_a_limit_gives_no_head_beyond_what_was_taken(memory):
    memory.append([Event("A"), Event("B"), Event("C")])
    read = memory.read(limit=2)
    for _ in range(2):
        with pytest.raises(tally.InvalidError, match="no head until"):
            _ = read.head
        next(read)
    assert read.head == 2


def test_a_set_of_tags_has_one_order_in_every_process():
    assert Event("A", set("qwertyuiop")).tags == tuple("eiopqrtuwy")
