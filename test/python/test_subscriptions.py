import pytest
from helpers import PATIENCE, in_thread, types_of

import tally
from tally import Event, Query


def test_a_subscription_catches_up_and_then_follows_another_writer(url, store):
    skipped = store.append(Event("Skipped", ["x"]))
    store.append([Event("Old", ["x"]), Event("Other")])
    with store.subscribe(Query(tags=["x"]), after=skipped.last) as subscription:
        assert next(subscription).type == "Old"
        coming = in_thread(next, subscription)
        with tally.open(url) as writer:
            receipt = writer.append(Event("New", ["x"]))
        assert coming.result(PATIENCE).type == "New"
        assert subscription.position == receipt.last


def test_poll_gives_none_when_nothing_comes(memory):
    memory.append([Event("A"), Event("B")])
    subscription = memory.subscribe(Query(types=["A"]))
    assert subscription.poll().type == "A"
    assert subscription.poll(PATIENCE * 10) is None  # caught up
    assert subscription.poll(0.01) is None
    assert subscription.position == 2


def test_closing_a_subscription_ends_its_iteration(store, eventually):
    subscription = store.subscribe()
    following = in_thread(types_of, subscription)
    receipt = store.append(Event("A"))
    eventually(lambda: subscription.position >= receipt.last)
    subscription.close()
    assert following.result(PATIENCE) == ["A"]
    with pytest.raises(tally.ClosedError, match="subscription is closed"):
        subscription.poll()
