"""Snapshots, keys and retries. Whatever the state is made of, they change no result."""

import pickle
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from decimal import Decimal

import pydantic
import pytest

import tally
from tally import Codec, Event, Projection, match

NUMBERS = match.types("N")


@dataclass
class Wallet:
    balance: Decimal = Decimal(0)
    seen: set[int] = field(default_factory=set)


class Totals(pydantic.BaseModel):
    sum: Decimal = Decimal(0)
    unset: int = 0


class History(pydantic.BaseModel):
    totals: list[Totals] = []
    at: datetime | None = None


class Recent(pydantic.BaseModel):
    numbers: deque[int] = deque(maxlen=4)


class Stock(pydantic.BaseModel):
    left: defaultdict[int, int] = defaultdict(lambda: 100)


def noted(history, n):
    history.totals.append(Totals(sum=n))
    return history


def remembered(recent, n):
    recent.numbers.append(n)
    return Recent.model_construct(numbers=recent.numbers)


def sold(stock, n):
    stock.left[len(stock.left)] -= n
    return Stock.model_construct(left=stock.left)


def credit(wallet, n):
    return Wallet(wallet.balance + Decimal(n) / 10, wallet.seen | {n})


def aliased(state, n):
    if not state:
        state["a"] = state["b"] = []
    state["a"].append(n)
    return state


def grouped(state, n):
    state[n].append(n)
    return state


# The initial state, the fold, the codec, and whether it is cached.
STATES = {
    "int": (0, lambda total, n: total + n, None, True),
    "dict": ({}, lambda state, n: state | {str(n): [n / 3, None]}, None, True),
    "Decimal": (Decimal("0.00"), lambda total, n: total + n, None, True),
    "set": (set(), lambda state, n: state | {n}, None, True),
    "tuple": ((), lambda state, n: (*state, n), None, True),
    "dataclass": (Wallet(), credit, None, True),
    "model": (Totals(), lambda totals, n: Totals(sum=totals.sum + n), None, True),
    "model changed in place": (History(), noted, None, True),
    "hinted keys": ({}, lambda s, n: s | {n: Decimal(n)}, Codec.of(dict[int, Decimal]), True),
    "own codec": (defaultdict(list), grouped, Codec(pickle.dumps, pickle.loads), True),
    "int keys": ({}, lambda state, n: state | {n: n}, None, False),
    "int, then Decimal": (0, lambda total, n: total + Decimal(n), None, False),
    "tuples in a list": ([], lambda state, n: [*state, (n,)], None, False),
    "set in a dict": ({}, lambda _, n: {"s": {n}}, None, False),
    "datetime": (None, lambda _, n: datetime.fromtimestamp(n, timezone.utc), None, False),
    "infinity": (0.0, lambda *_: float("inf"), None, False),
    "one list twice": ({}, aliased, None, False),
    "defaultdict": (defaultdict(list), grouped, None, False),
    "bounded deque": (Recent(), remembered, None, False),
    "defaultdict in a model": (Stock(), sold, None, False),
    "broken codec": (0, lambda total, n: total + n, Codec(lambda _: b"x", int), False),
}


@pytest.mark.parametrize("name", STATES)
def test_a_snapshot_gives_what_a_plain_fold_does(memory, name):
    initial, step, codec, is_cached = STATES[name]
    folded = []

    def fold(state, event):
        folded.append(event.position)
        return step(state, event.data)

    plain = Projection(NUMBERS, initial, lambda state, event: step(state, event.data))
    cached = replace(plain, fold=fold, snapshot="v1", codec=codec)
    for _ in range(5):
        head = memory.append(Event("N", data=random.randrange(8)) for _ in range(3)).last
        assert repr(memory.fold(cached)) == repr(memory.fold(plain))
        assert memory.fold(plain).head == head
    assert (len(folded) == 15) == is_cached


def test_a_model_keeps_an_events_time_and_which_fields_were_set(memory):
    folded = []

    def fold(history, event):
        folded.append(event.position)
        history.at = event.time
        return noted(history, 1)

    memory.append(Event("N"))
    history = Projection(NUMBERS, History(), fold, snapshot="v1")
    first, second = (memory.fold(history).states for _ in range(2))
    assert folded == [1] and first == second
    assert (second.model_fields_set, second.totals[0].model_fields_set) == ({"at"}, {"sum"})


def test_a_state_that_cannot_be_cached_is_logged_once(memory, caplog):
    memory.append(Event("N"))
    for _ in range(2):
        memory.fold(Projection(NUMBERS, {}, lambda *_: {1: 1}, snapshot="logged-v1"))
    [record] = caplog.records
    assert "'logged-v1' is not kept" in record.getMessage()


def test_another_start_or_a_changed_state_never_reaches_the_next_fold(memory):
    memory.append(Event("N", data=1))
    numbers = Projection(NUMBERS, [], lambda state, event: [*state, event.data], snapshot="v1")
    memory.fold(numbers).states.append("changed")
    memory.decide(numbers, lambda state: state.append("changed"))
    assert memory.fold(numbers).states == [1]
    assert memory.fold(replace(numbers, initial=[0])).states == [0, 1]


def test_a_new_handle_starts_from_the_stored_snapshot(url, store):
    folded = []
    count = Projection(NUMBERS, Decimal(0), lambda n, _: folded.append(n) or n + 1, snapshot="v1")
    store.append([Event("N")] * 1000)
    store.decide(count, lambda _: Event("N"))
    folded.clear()
    with tally.open(url) as other:
        assert other.fold(count).states == 1001
    assert folded == [1000]


@pytest.mark.parametrize("snapshot", [None, "v1"])
def test_a_retry_folds_only_what_is_new_and_forgets_what_decide_changed(memory, snapshot):
    folded, seen = [], []

    def fold(state, event):
        folded.append(event.position)
        return [*state, event.position]

    def decide(state):
        seen.append(list(state))
        state.append("changed")
        if len(seen) < 3:
            memory.append(Event("N"))
        return Event("Decided")

    memory.append(Event("N"))
    assert memory.decide(Projection(NUMBERS, [], fold, snapshot), decide).attempts == 3
    assert (folded, seen) == ([1, 2, 3], [[1], [1, 2], [1, 2, 3]])


def test_requests_a_b_a_get_the_numbers_1_2_1(memory):
    last = Projection(NUMBERS, 0, lambda _, event: event.data, latest_only=True)
    count = Projection(match.everything(), 0, lambda n, _: n + 1)

    def issue(request):
        return memory.decide(
            {"count": count, "last": last},
            lambda last, count: Event("N", data=last + 1),
            key=request,
        )

    receipts = [issue(request) for request in "aba"]
    assert [(each.last, each.repeated) for each in receipts] == [(1, False), (2, False), (1, True)]
    memory.append(Event("Other"))
    assert list(memory.fold({"last": last, "count": count})) == [{"last": 2, "count": 3}, 3]
    assert memory.fold([count, last]).states == [3, 2]


def test_snapshots_can_be_cleared(memory):
    memory.append([Event("N")] * 20)
    count = Projection(NUMBERS, initial=0, fold=lambda n, _: n + 1, snapshot="retired")
    memory.fold({"count": count})
    assert [memory.clear_snapshots(), memory.clear_snapshots()] == [1, 0]
