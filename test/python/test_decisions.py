from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import types_of

import tally
from tally import Event, Projection, Query

SEATS_TAKEN = Projection(Query(types=["SeatTaken"], tags=["course=1"]), 0, lambda n, _: n + 1)
CAPACITY = Projection(Query(types=["Opened"], tags=["course=1"]), 0, lambda _, event: event.data)
SEAT = Event("SeatTaken", ["course=1"])


def test_racing_decisions_never_overbook(store):
    def take_seat(capacity, taken):
        return SEAT if taken < capacity else None

    store.append(Event("Opened", ["course=1"], 3))
    with ThreadPoolExecutor(6) as pool:
        racers = [pool.submit(store.decide, [CAPACITY, SEATS_TAKEN], take_seat) for _ in range(6)]
    won = sorted(racer.result().last for racer in racers if racer.result() is not None)
    assert won == [event.position for event in store.read(SEATS_TAKEN.query)]
    assert len(won) == 3


def test_each_attempt_starts_from_a_fresh_state(memory):
    seen = Projection(Query(), [], lambda events, event: events.append(event.type) or events)
    attempts = []

    def decide(events):
        attempts.append(events)
        if len(attempts) == 1:
            memory.append(Event("Rival"))
        yield Event("Decided")

    memory.append(Event("First"))
    assert memory.decide(seen, decide).last == 3
    assert attempts == [["First"], ["First", "Rival"]]
    assert seen.initial == []


def test_attempts_can_run_out(memory):
    def outrun(_):
        memory.append(SEAT)
        return Event("Never")

    with pytest.raises(tally.ConflictError) as lost:
        memory.decide(SEATS_TAKEN, outrun, max_attempts=2)
    assert lost.value.position == memory.head() == 2
    with pytest.raises(tally.InvalidError):
        memory.decide(SEATS_TAKEN, outrun, max_attempts=0)


def test_latest_only_folds_the_newest_event(memory):
    memory.append(Event("Numbered", data=n) for n in (1, 2, 3))
    total = Projection(Query(), 0, lambda total, event: total + event.data)
    memory.decide(total, lambda n: Event("Numbered", data=n + 1), latest_only=True)
    assert next(memory.read(backwards=True)).data == 4


class Uncopyable:
    def __deepcopy__(self, memo):
        raise ZeroDivisionError


def decline(_):
    yield SEAT
    raise tally.DeclinedError("full")


@pytest.mark.parametrize(
    ("projection", "decide", "error"),
    [
        (SEATS_TAKEN, decline, tally.DeclinedError),
        (Projection(Query(), 0, lambda n, _: 1 / n), lambda _: SEAT, ZeroDivisionError),
        (Projection(Query(), Uncopyable(), lambda n, _: n), lambda _: SEAT, ZeroDivisionError),
        (SEATS_TAKEN, lambda _: [SEAT, Event("")], tally.InvalidError),
        (SEATS_TAKEN, lambda _: [SEAT, Event(7)], TypeError),
        ([], lambda: SEAT, tally.InvalidError),
    ],
)
def test_an_exception_ends_a_decision_and_stores_nothing(memory, projection, decide, error):
    memory.append(Event("First"))
    with pytest.raises(error):
        memory.decide(projection, decide)
    assert types_of(memory.read()) == ["First"]
