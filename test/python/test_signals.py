"""Ctrl-C interrupts a wait."""

import socket

import pytest
from helpers import finish, run_script, start_script, write_lock

import tally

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


@pytest.mark.parametrize(
    "write",
    [
        "store.append(tally.Event('Main'))",
        "store.counter('n').next()",
        "store.checkpoint('c').advance(1)",
        "store.decide(tally.Projection(tally.Query(types=['No']), 0, max), lambda _: event)",
        "store.run('c', id, until_caught_up=True)",
        "with store.transaction() as txn: txn.append(event)",
    ],
)
def test_a_signal_handler_can_write_in_the_middle_of_a_write(path, write):
    script = f"""
event = tally.Event("Main")
def handler(*_):
    print("in handler")
    store.append(tally.Event("Handler"), timeout=60)
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
{write}
print(len(list(store.read(tally.Query(types=["Handler"])))))
"""
    with tally.open(path) as store:
        store.append(tally.Event("First"))
    with write_lock(path):
        process = start_script(PRELUDE + script, path)
        assert process.stdout.readline() == "in handler\n"
    assert finish(process) == ["1"]


def test_callbacks_stay_on_the_main_thread_in_a_program_with_handlers():
    script = """
signal.signal(signal.SIGTERM, lambda *_: None)
stop, threads = threading.Event(), []
note = lambda *_: threads.append(threading.current_thread().name)
store.append([tally.Event("A")] * 3)
store.decide(tally.Projection(tally.Query(), 0, note), note)
store.run("view", note, caught_up=stop.set, stop=stop)
interrupt(lambda: store.run("view", id))
def fork(_):
    if child := os.fork():
        os.waitpid(child, 0)
try:
    store.decide(tally.Projection(tally.Query(), 0, note), fork)
except tally.ForkedError:
    print("child")
else:
    print(len(threads), *set(threads))
"""
    assert run_script(PRELUDE + script, "memory:") == [
        "KeyboardInterrupt",
        "child",
        "10 MainThread",
    ]
