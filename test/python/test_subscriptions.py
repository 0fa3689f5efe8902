import asyncio
import random
import time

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


def test_a_follower_outwaits_an_unfinished_append_and_its_own_timeout(store):
    with store.transaction() as txn:
        txn.append(Event("Slow", ["slow"]))
        txn.flush()
        store.append(Event("Acknowledged"))
        subscription = store.subscribe(timeout=1)
        first = in_thread(next, subscription)
        if store.head() < store.last_position():
            time.sleep(1.2)
            assert not subscription.caught_up
    types = [first.result(PATIENCE).type, next(subscription).type]
    assert sorted(types) == ["Acknowledged", "Slow"]


def test_an_async_follower_loses_no_event_to_cancellation(memory):
    subscription = memory.subscribe()
    seen = []

    async def follow():
        async for event in subscription:
            seen.append(event.data)

    async def main():
        for number in range(50):
            task = asyncio.create_task(follow())
            await asyncio.sleep(0)
            memory.append(Event("N", data=number))
            await asyncio.sleep(random.random() / 1000)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            assert subscription.position == len(seen)
        task = asyncio.create_task(follow())
        while len(seen) < 50 and not task.done():
            await asyncio.sleep(0.01)
        subscription.close()
        await task

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
    assert seen == list(range(50))
