"""What a child inherits raises, and what it opens for itself is sound."""

from helpers import run_script

import tally

PRELUDE = """
import gc, os, sys, threading, tally
from tally import Event
url = sys.argv[1]
store = tally.open(url)

def join(child):
    assert os.waitpid(child, 0)[1] == 0

def attempt(use):
    try:
        use()
    except tally.Error as error:
        print(type(error).__name__)
"""


def test_inherited_handles_raise_and_the_parent_goes_on(url):
    script = """
store.append([Event("A"), Event("B")])
read, subscription, txn = store.read(), store.subscribe(), store.transaction()
txn.append(Event("C"))
txn.flush()
if (child := os.fork()) == 0:
    for use in store.head, store.counter("n").next, read.__next__, subscription.poll, txn.commit:
        attempt(use)
    store.close()
    with tally.open(url) as own:
        print(own.counter("n").next())
    sys.exit()
join(child)
txn.commit()
print(store.counter("n").next(), next(read).type, *(next(subscription).type for _ in range(3)))
"""
    assert run_script(PRELUDE + script, url) == ["ForkedError"] * 5 + ["1", "2 A A B C"]


def test_a_callback_that_forks_returns_into_the_library_only_in_the_parent(url):
    script = """
parent = os.getpid()
def decide(_):
    if child := os.fork():
        join(child)
    return Event("Decided")
attempt(lambda: store.decide(tally.Projection(tally.Query(), 0, max), decide))
if os.getpid() == parent:
    print(len(list(store.read())))
"""
    assert run_script(PRELUDE + script, url) == ["ForkedError", "1"]


def test_a_childs_events_outlast_the_parents_close(path):
    script = """
store.append(Event("Parent"))
(opened, tell_opened), (closed, tell_closed) = os.pipe(), os.pipe()
if (child := os.fork()) == 0:
    own = tally.open(url)
    os.write(tell_opened, b".")
    os.read(closed, 1)
    own.append(Event("Child"))
    os._exit(0)
os.read(opened, 1)
store.close()
os.write(tell_closed, b".")
join(child)
"""
    run_script(PRELUDE + script, path)
    with tally.open(path) as store:
        assert [event.type for event in store.read()] == ["Parent", "Child"]


def test_children_forked_amid_writes_can_write(path):
    script = """
stop = threading.Event()
def write():
    while not stop.is_set():
        store.append(Event("Parent"))
        next(store.read(backwards=True))
        stop.wait(0.0005)
writers = [threading.Thread(target=write) for _ in range(3)]
for writer in writers:
    writer.start()
try:
    for _ in range(20):
        if (child := os.fork()) == 0:
            with tally.open(url) as own:
                own.append(Event("Child"))
            os._exit(0)
        join(child)
finally:
    stop.set()
"""
    run_script(PRELUDE + script, path)
    with tally.open(path) as store:
        assert len(list(store.read(tally.Query(types=["Child"])))) == 20
        assert store.check().events == store.head()
