"""Use after a close, and a close during a call."""

import gc
import io
import os
import random
import threading
import time

import pytest
from helpers import PATIENCE, in_thread, run_script, types_of, write_lock

import tally
from tally import Event, Projection, Query

COUNT = Projection(Query(), 0, lambda n, _: n + 1)


def is_released(path):
    return not os.path.exists(f"{path}-wal")


def test_every_use_after_a_close_raises(store):
    store.append([Event("A"), Event("B")])
    read, subscription, txn = store.read(), store.subscribe(), store.transaction()
    counter, checkpoint = store.counter("n"), store.checkpoint("c")
    next(read)
    txn.append(Event("C"))
    store.close()
    store.close()
    assert store.closed and read.closed
    for use in [
        *(read.__next__, subscription.__next__, subscription.poll, txn.commit),
        *(counter.next, counter.current, counter.reset, checkpoint.current, checkpoint.reset),
        *(store.read, store.head, store.subscribe, store.transaction, store.check, store.recover),
        *(store.counters, store.checkpoints),
        lambda: store.append(Event("A")),
        lambda: store.decide(COUNT, id),
        lambda: store.run("c", id),
        lambda: store.export_to(io.BytesIO()),
        lambda: store.import_from(io.BytesIO()),
    ]:
        with pytest.raises(tally.ClosedError, match="store is closed"):
            use()


def test_a_closed_read_does_not_pass_for_a_finished_one(memory):
    memory.append([Event("A"), Event("B")])
    with memory.read() as read:
        next(read)
    with pytest.raises(tally.ClosedError, match="read is closed"):
        next(read)


def test_a_store_lives_as_long_as_what_it_opened(path):
    store = tally.open(path)
    store.append(Event("A"))
    read = store.read()
    del store
    gc.collect()
    assert not is_released(path)
    assert types_of(read) == ["A"]
    del read
    assert is_released(path)


def test_a_close_ends_the_waits_of_other_threads(store):
    subscription = store.subscribe()
    caught_up = threading.Event()
    waits = [
        in_thread(next, subscription),
        in_thread(store.checkpoint("never").wait, 1, timeout=1e6),
        in_thread(store.run, "view", id, caught_up=caught_up.set),
    ]
    assert caught_up.wait(PATIENCE)
    store.close()
    for wait in waits:
        assert isinstance(wait.exception(PATIENCE), tally.ClosedError)


def test_a_write_that_waits_lets_other_threads_run_and_ends_at_a_close(path):
    store = tally.open(path, timeout=1e6)
    with write_lock(path):
        writes = [in_thread(store.append, Event("A")), in_thread(store.counter("n").next)]
        time.sleep(0.1)
        assert not any(write.done() for write in writes)
        store.close()
        for write in writes:
            assert isinstance(write.exception(PATIENCE), tally.ClosedError)
    with tally.open(path) as store:
        assert (store.head(), store.counters()) == (0, {})


def test_a_callback_can_close_its_store(path):
    store = tally.open(path)
    store.append([Event("A"), Event("B")])
    with pytest.raises(tally.ClosedError):
        store.run("view", lambda _: store.close())
    assert is_released(path)

    store = tally.open(path)
    with pytest.raises(tally.ClosedError):
        store.decide(COUNT, lambda _: store.close() or Event("C"))
    with tally.open(path) as store:
        assert (store.head(), store.checkpoints()) == (2, {"view": 1})


def test_a_subscription_refuses_a_second_thread(memory, eventually):
    subscription = memory.subscribe()
    subscription.poll()
    waits = [in_thread(subscription.poll, 1e6) for _ in range(2)]
    eventually(lambda: any(wait.done() for wait in waits))
    subscription.close()
    errors = {type(wait.exception(PATIENCE)) for wait in waits}
    assert errors == {tally.InvalidError, tally.ClosedError}


def test_a_close_amid_busy_threads_keeps_exactly_the_acknowledged_events(path):
    acknowledged = []

    def work(store):
        with pytest.raises(tally.ClosedError):
            while True:
                acknowledged.append(store.append(Event("A")).last)
                next(store.read(backwards=True))
                store.subscribe().poll()
                with store.transaction() as txn:
                    txn.append(Event("B"))
                acknowledged.append(txn.receipt.last)

    for _ in range(20):
        store = tally.open(path)
        workers = [in_thread(work, store) for _ in range(4)]
        time.sleep(random.random() / 50)
        store.close()
        for worker in workers:
            worker.result(PATIENCE)
    with tally.open(path) as store:
        assert [event.position for event in store.read()] == sorted(acknowledged)


def test_a_program_can_end_with_calls_in_progress(url):
    script = """
        import sys, threading, tally
        store = tally.open(sys.argv[1])
        def write():
            while True:
                store.append(tally.Event("A"))
        handled = threading.Event()
        def run():
            store.run("view", lambda _: handled.set(), stop=threading.Event())
        for work in write, run, lambda: next(store.subscribe(tally.Query(types=["No"]))):
            threading.Thread(target=work, daemon=True).start()
        read = store.read()
        print(handled.wait())
    """
    assert run_script(script, url) == ["True"]


def test_the_calls_of_daemon_threads_end_after_the_last_exit_handler(path):
    script = """
        import atexit, ssl, sys, threading
        atexit.register(lambda: store.append(tally.Event("Last")))
        import tally
        store = tally.open(sys.argv[1])
        waiting = threading.Event()
        def run():
            try:
                store.run("view", id, caught_up=waiting.set)
            finally:
                print("left the library")
        threading.Thread(target=run, daemon=True).start()
        waiting.wait()
    """
    assert run_script(script, path) == ["left the library"]
    assert is_released(path)
    with tally.open(path) as store:
        assert types_of(store.read()) == ["Last"]
