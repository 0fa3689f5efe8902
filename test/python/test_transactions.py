import tracemalloc

import pytest
from helpers import types_of

import tally
from tally import Condition, Event, Query


def test_a_transaction_appears_whole_at_its_commit(store):
    with store.transaction() as txn:
        txn.append(Event("Opened", ["account=1"]), Condition(Query(tags=["account=1"])))
        txn.extend(Event("Line", data=n) for n in range(1100))
        txn.flush()
        assert list(store.read(no_wait=True)) == []
    events = list(store.read())
    assert [event.data for event in events] == [None, *range(1100)]
    assert (txn.receipt.first, txn.receipt.last) == (events[0].position, events[-1].position)


def test_an_exception_or_an_abort_stores_nothing(store):
    with pytest.raises(KeyError), store.transaction() as txn:
        txn.append(Event("A"))
        txn.flush()
        raise KeyError
    with store.transaction() as txn:
        txn.append(Event("B"))
        txn.abort()
    with pytest.raises(tally.InvalidError, match="not committed"):
        _ = txn.receipt
    store.transaction().append(Event("Forgotten"))
    assert list(store.read()) == []


def test_a_conflict_names_its_command(store):
    taken = store.append(Event("Taken", ["seat=1"]))
    with pytest.raises(tally.ConflictError) as lost, store.transaction() as txn:
        txn.append(Event("Note"))
        txn.append(Event("Taken", ["seat=1"]), Condition(Query(tags=["seat=1"])))
        txn.flush()
    assert (lost.value.command, lost.value.position) == (1, taken.last)
    with pytest.raises(tally.ConflictError), store.transaction(Condition(Query())) as txn:
        txn.extend(Event("Note"))
    assert types_of(store.read()) == ["Taken"]


def test_a_transaction_takes_a_key(memory):
    for repeated in False, True:
        with memory.transaction(key="import-1") as txn:
            txn.extend([Event("A"), Event("B")])
            assert txn.commit() == tally.Receipt(1, 2, repeated)
    assert memory.head() == 2


def breaks_off(error):
    yield from [Event("A")] * 1500
    raise error


@pytest.mark.parametrize(
    ("events", "error"),
    [
        (lambda: breaks_off(KeyError), KeyError),
        (lambda: Event("A", data=object()), TypeError),
        (lambda: Event("A\0"), tally.InvalidError),
        (lambda: Event(""), tally.InvalidError),
        (list, tally.InvalidError),
    ],
)
def test_catching_a_failed_step_never_commits_the_rest(memory, events, error):
    with pytest.raises(error), memory.transaction() as txn:
        txn.append(Event("Good"))
        with pytest.raises(error):
            txn.append(events())
    assert memory.head() == 0


def test_catching_an_interrupt_never_commits_the_rest(memory):
    with (
        pytest.raises(tally.ClosedError),
        memory.transaction() as txn,
        pytest.raises(KeyboardInterrupt),
    ):
        txn.extend(breaks_off(KeyboardInterrupt))
    assert memory.head() == 0


def test_a_generator_is_streamed_rather_than_gathered(memory):
    tracemalloc.start()
    try:
        with memory.transaction() as txn:
            txn.append(Event("Page", data=bytes(500_000)) for _ in range(60))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert txn.receipt.last == 60
    assert peak < 8_000_000
