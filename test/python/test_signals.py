"""Ctrl-C interrupts a wait."""

import socket

import pytest
from helpers import run_script, write_lock

PRELUDE = """
import os, signal, sys, threading, tally
signal.signal(signal.SIGINT, signal.default_int_handler)
store = tally.open(sys.argv[1], timeout=1e6)

def interrupt(wait):
    try:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        wait()
    except BaseException as error:
        print(type(error).__name__)
"""


def test_waiting_for_events_is_interrupted_and_can_go_on(url):
    script = """
subscription = store.subscribe()
interrupt(lambda: next(subscription))
interrupt(lambda: store.checkpoint("never").wait(1))
interrupt(lambda: store.run("view", id))
store.append(tally.Event("After"))
print(next(subscription).type)
"""
    assert run_script(PRELUDE + script, url) == ["KeyboardInterrupt"] * 3 + ["After"]


def test_an_event_that_comes_with_the_interrupt_is_not_skipped():
    script = """
subscription = store.subscribe()
subscription.poll()
def interrupt_and_append():
    os.kill(os.getpid(), signal.SIGINT)
    store.append([tally.Event("First"), tally.Event("Second")])
try:
    threading.Timer(0.11, interrupt_and_append).start()
    next(subscription)
except KeyboardInterrupt:
    print(subscription.position)
for event in subscription:
    print(event.type, subscription.position)
    if event.type == "Second":
        break
"""
    assert run_script(PRELUDE + script, "memory:") == ["0", "First 1", "Second 2"]


@pytest.mark.parametrize(
    ("handler", "error"),
    [
        ("signal.default_int_handler", "KeyboardInterrupt"),
        ("lambda *_: sys.exit()", "SystemExit"),
        ("lambda *_: store.close()", "ClosedError"),
    ],
)
def test_a_signal_handler_ends_the_wait_for_a_lock(path, handler, error):
    script = f"""
signal.signal(signal.SIGINT, {handler})
interrupt(lambda: store.append(tally.Event("A")))
print(tally.open(sys.argv[1]).head())
"""
    with write_lock(path):
        assert run_script(PRELUDE + script, path) == [error, "0"]


@pytest.mark.parametrize(
    "template",
    ["dynamodb://table?region=us-east-1&endpoint=http://127.0.0.1:{}", "postgres://127.0.0.1:{}/x"],
)
def test_waiting_for_a_silent_server_is_interrupted(template, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    script = "interrupt(lambda: tally.open(sys.argv[2], timeout=1e6).head())"
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = template.format(server.getsockname()[1])
        assert run_script(PRELUDE + script, "memory:", url) == ["KeyboardInterrupt"]
