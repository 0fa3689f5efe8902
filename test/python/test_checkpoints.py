"""Checkpoints, and the runners that move them."""

import threading

import pytest
from helpers import PATIENCE, in_thread, types_of

import tally
from tally import Event, Query


def test_a_checkpoint_falls_only_when_it_is_reset(store):
    store.append([Event("A")] * 6)
    mailer = store.checkpoint("mailer")
    assert [mailer.current(), mailer.advance(5), mailer.advance(3)] == [0, 5, 5]
    mailer.reset(2)
    assert store.checkpoints() == {"mailer": 2}
    assert mailer.lag() == store.last_position() - 2
    mailer.wait(2)


def test_a_runner_follows_the_log_until_it_is_stopped(store):
    store.append([Event("Old", ["x"]), Event("Other")])
    events = []
    caught_up, stop = threading.Event(), threading.Event()
    query = Query(tags=["x"])
    running = in_thread(store.run, "view", events.append, query, caught_up=caught_up.set, stop=stop)
    assert caught_up.wait(PATIENCE)
    receipt = store.append(Event("New", ["x"]))
    store.checkpoint("view").wait(receipt.last)
    stop.set()
    running.result(PATIENCE)
    assert types_of(events) == ["Old", "New"]


def test_a_runner_resumes_at_the_event_that_failed(memory):
    memory.append(Event("N", data=n) for n in (1, 2, 0, 4))
    flushed_at = []
    with pytest.raises(ZeroDivisionError):
        memory.run(
            "view",
            lambda event: 1 / event.data,
            flush=lambda: flushed_at.append(memory.checkpoint("view").current()),
        )
    assert flushed_at[0] == 0
    events = []
    memory.run("view", events.append, until_caught_up=True)
    assert [event.data for event in events] == [0, 4]


def test_a_failed_flush_leaves_the_checkpoint(memory):
    memory.append(Event("A"))
    with pytest.raises(ZeroDivisionError):
        memory.run("view", id, flush=lambda: 1 / 0)
    assert memory.checkpoint("view").current() == 0


def test_stopping_does_not_hide_a_close(memory):
    stop = threading.Event()
    with pytest.raises(tally.ClosedError):
        memory.run("view", id, caught_up=lambda: (stop.set(), memory.close()), stop=stop)
