from concurrent.futures import ThreadPoolExecutor

import pytest

import tally


def test_a_counter_counts(store):
    invoice = store.counter("invoice")
    assert (invoice.current(), store.counters()) == (0, {})
    assert [invoice.next(), invoice.next(10), invoice.next(-2)] == [1, 11, 9]
    store.counter("ärende").reset(-(2**63))
    assert list(store.counters().items()) == [("invoice", 9), ("ärende", -(2**63))]
    invoice.reset()
    assert invoice.next() == 1


def test_overflow_changes_nothing(store):
    counter = store.counter("full")
    counter.reset(2**63 - 2)
    assert counter.next() == 2**63 - 1
    with pytest.raises(tally.CounterOverflowError):
        counter.next()
    with pytest.raises(tally.InvalidError, match="64-bit"):
        counter.reset(2**63)
    with pytest.raises(TypeError):
        counter.next(-1.0)
    assert counter.current() == 2**63 - 1


def test_threads_never_get_the_same_number(store):
    counter = store.counter("ticket")
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(counter.next, [1] * 64)) == list(range(1, 65))
