"""tally.aio. Its methods are those of tally, so these test what it adds: tasks and cancellation."""

import asyncio
import contextvars
import functools
import inspect
import io
import random
import threading
import time
from types import SimpleNamespace

import pytest
from helpers import PATIENCE, run_script, types_of, write_lock

import tally
from tally import Condition, Event, Projection, Query

COUNT = Projection(Query(), 0, lambda count, _: count + 1)


def in_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), PATIENCE))

    return run


@pytest.fixture
def aio():
    store = asyncio.run(tally.aio.open("memory:"))
    yield store
    asyncio.run(store.close())


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def in_use(store):
    return store._sync._handle.in_use


async def all_of(read):
    return [event async for event in read]


@pytest.mark.parametrize("name", tally.aio.__all__)
def test_it_has_the_methods_and_parameters_of_the_blocking_package(name):
    def shape(thing):
        if inspect.isclass(thing):
            public = [name for name in dir(thing) if not name.startswith("_") and name != "name"]
            return {name: shape(getattr(thing, name)) for name in public}
        parameters = inspect.signature(thing).parameters.values() if callable(thing) else ()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert shape(getattr(tally.aio, name)) == shape(getattr(tally, name))


@in_loop
async def test_the_calls_reach_every_engine(url):
    async with tally.aio.open(url) as store, store.subscribe() as subscription:
        assert await subscription.poll(PATIENCE * 10) is None and subscription.caught_up
        coming = asyncio.ensure_future(anext(subscription))
        first = await store.append(Event("A", ["x"]))
        assert (await coming).position == first.last
        with pytest.raises(tally.ConflictError):
            await store.append(Event("A"), Condition(Query(tags=["x"])))
        async with store.transaction() as txn:
            await txn.append(Event("B"))
        read = store.read()
        assert types_of(await all_of(read)) == ["A", "B"]
        assert read.head == txn.receipt.last == await store.head()
        assert sorted(await asyncio.gather(*(store.counter("n").next() for _ in "abc"))) == [
            1,
            2,
            3,
        ]
    assert store.closed


@in_loop
async def test_a_read_with_a_limit_has_no_head_before_its_last_event(aio):
    await aio.append([Event("A")] * 1200)
    read = await aio.read(limit=2)
    await anext(read)
    with pytest.raises(tally.InvalidError, match="no head"):
        _ = read.head
    await anext(read)
    assert read.head == 2
    assert [event.position for event in await all_of(aio.read())] == list(range(1, 1201))


@in_loop
async def test_callbacks_run_in_the_awaiting_task_and_may_use_the_store(aio):
    request = contextvars.ContextVar("request")
    request.set("r1")
    task = asyncio.current_task()

    async def fold(count, _):
        await asyncio.sleep(0)
        return count + 1

    async def decide(count):
        assert (asyncio.current_task(), request.get()) == (task, "r1")
        return Event("Decided", data=[count, await aio.counter("n").next()])

    await aio.append([Event("A"), Event("B")])
    await aio.decide(Projection(Query(), 0, fold), decide)
    seen = []
    await aio.run(
        "view", lambda e: seen.append((e.data, asyncio.current_task())), until_caught_up=True
    )
    assert seen == [(None, task), (None, task), ([2, 1], task)]


@in_loop
async def test_a_callbacks_exception_reaches_the_caller(aio):
    async def decide(_):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        await aio.decide(COUNT, decide)


@in_loop
async def test_long_calls_cannot_take_all_the_threads(aio):
    waits = [asyncio.create_task(aio.checkpoint("view").wait(1)) for _ in range(70)]
    await asyncio.sleep(0)
    await aio.append(Event("A"))
    await aio.checkpoint("view").advance(1)
    await asyncio.gather(*waits)


@in_loop
async def test_a_crowd_of_decisions_holds_up_neither_other_calls_nor_their_own(aio, monkeypatch):
    monkeypatch.setattr("tally.aio._threads._MOST_CALLS", 2)
    monkeypatch.setattr("tally.aio._threads._LONG_SECONDS", 1e6)
    opened = asyncio.Event()
    numbers = Projection(Query(types=["N"]), 0, COUNT.fold)
    apart = Projection(Query(types=["None"]), 0, lambda *_: 0)

    async def decide(count):
        await opened.wait()
        await aio.decide(apart, lambda _: None)
        return Event("N", data=count)

    crowd = asyncio.gather(*(aio.decide(numbers, decide) for _ in range(10)))
    await asyncio.sleep(0)
    assert await aio.head() == 0
    opened.set()
    await crowd
    assert [event.data async for event in aio.read()] == list(range(10))


@in_loop
async def test_a_cancelled_append_has_ended_and_is_never_stored(path):
    async with tally.aio.open(path) as store:
        with write_lock(path):
            task = asyncio.create_task(store.append(Event("Cancelled")))
            await until(lambda: in_use(store))
            task.cancel()
            await asyncio.sleep(0)
            await cancel(task)  # a second time, as anyio does
            assert not in_use(store)
        await store.append(Event("Later"))
        assert types_of(await all_of(store.read())) == ["Later"]


@in_loop
async def test_cancellation_reaches_a_callback_and_nothing_moves_on(aio):
    await aio.append(Event("A"))
    for use in (lambda f: aio.decide(COUNT, f), lambda f: aio.run("view", f, max_attempts=1)):
        steps = []

        async def hang(_, steps=steps):
            steps.append("began")
            try:
                await asyncio.Event().wait()
            finally:
                steps.append("ended")

        task = asyncio.create_task(use(hang))
        await until(steps.__len__)
        await cancel(task)
        assert steps == ["began", "ended"] and not in_use(aio)
    assert (await aio.head(), await aio.checkpoint("view").current()) == (1, 0)
    assert not any(each.owner or each.error for each in (await aio.checkpoint_details()).values())


@in_loop
async def test_a_runner_stops_for_an_asyncio_event(aio):
    await aio.append(Event("A"))
    stop = asyncio.Event()
    await aio.run("view", lambda _: stop.set(), stop=stop)
    assert await aio.checkpoint("view").current() == 1


@in_loop
async def test_a_transaction_with_a_cancelled_step_commits_no_part(aio):
    async def events():
        yield Event("B")
        await asyncio.Event().wait()

    with pytest.raises(tally.CancelledError, match="step of it was cancelled"):
        async with aio.transaction() as txn:
            await txn.append(Event("A"))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(txn.extend(events()), 0.01)
    assert await aio.head() == 0


@in_loop
async def test_a_transaction_with_steps_that_overlap_commits_no_part(aio):
    with pytest.raises(tally.Error):
        async with aio.transaction() as txn:
            steps = txn.append(Event("A")), txn.append(Event("B"))
            _, refusal = await asyncio.gather(*steps, return_exceptions=True)
            assert "in use" in str(refusal)
    assert await aio.head() == 0


@in_loop
async def test_a_cancelled_commit_that_is_stored_is_never_called_aborted(aio):
    txn = await aio.transaction()
    await txn.append(Event("A"))
    task = asyncio.create_task(txn.commit())
    await asyncio.sleep(0)
    while aio._sync.head() == 0:  # the loop stands still, so the task does not hear of it
        pass
    await cancel(task)
    with pytest.raises(tally.OutcomeUnknownError):
        await txn.commit()


@in_loop
async def test_a_cancelled_runner_gives_again_what_it_has_not_flushed(aio):
    await aio.append([Event("A"), Event("B")])
    held, durable = [], []

    async def hold(event):
        held.append(event.type)
        if event.type == "B":
            await asyncio.Event().wait()

    task = asyncio.create_task(aio.run("view", hold, flush=lambda: durable.extend(held)))
    await until(lambda: "B" in held)
    await cancel(task)
    assert await aio.checkpoint("view").current() == len(durable)


@in_loop
async def test_a_timeout_bounds_the_wait_for_a_worker(path, monkeypatch):
    monkeypatch.setattr("tally.aio._threads._MOST_CALLS", 1)
    monkeypatch.setattr("tally.aio._threads._LONG_SECONDS", 1e6)
    async with tally.aio.open(path) as store, tally.aio.open(path, timeout=0.05) as hasty:
        with write_lock(path):
            first, cancelled, last = (asyncio.create_task(store.append(Event(t))) for t in "ABC")
            await asyncio.sleep(0)
            for call in store.append(Event("X"), timeout=0.01), hasty.append(Event("X")):
                with pytest.raises(tally.BusyError, match="before it began"):
                    await call
            await cancel(cancelled)
        await asyncio.gather(first, last)
        assert types_of(await all_of(store.read())) == ["A", "C"]


@pytest.mark.parametrize("kind", ["read", "subscribe"])
@in_loop
async def test_cancellation_loses_no_event(aio, kind):
    await aio.append([Event("N")] * 1500)
    stream = getattr(aio, kind)()
    seen = []
    while len(seen) < 1500:
        task = asyncio.ensure_future(anext(stream))
        await asyncio.sleep(random.choice([0, 0, 0, 0.0001]) if len(seen) % 100 == 0 else 0)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            seen.append(task.result().position)
        assert kind == "read" or stream.position == len(seen)
    assert seen == list(range(1, 1501))


@pytest.mark.parametrize("backwards", [False, True])
@in_loop
async def test_an_old_batch_is_read_again_with_nothing_lost_or_repeated(
    aio, monkeypatch, backwards
):
    monkeypatch.setattr("tally.aio._reading._QUICK_SECONDS", 1e6)
    monkeypatch.setattr("tally.aio._reading._OLD_SECONDS", 0)
    await aio.append([Event("A"), Event("B")] * 20)
    events = await all_of(aio.read(Query(types=["B"]), backwards=backwards))
    assert [event.position for event in events] == sorted(range(2, 41, 2), reverse=backwards)


@pytest.mark.parametrize("kind", ["read", "subscribe"])
@in_loop
async def test_what_was_fetched_ahead_is_not_given_after_its_erasure(aio, monkeypatch, kind):
    monkeypatch.setattr("tally.aio._reading._QUICK_SECONDS", 1e6)
    frozen = SimpleNamespace(time=time.time, monotonic=lambda: 0.0)
    monkeypatch.setattr("tally.aio._reading.time", frozen)
    await aio.append([Event("A", ["x"], "secret")] * 40)
    stream = getattr(aio, kind)(Query(tags=["x"]))
    for _ in range(8):
        await anext(stream)
    assert stream._holds_events
    await aio.erase(Query(tags=["x"]), yes=True)
    for position in range(9, 41):
        event = await anext(stream)
        assert (event.position, event.data) == (position, None)
        assert kind == "read" or position == 40 or stream.position == position


@in_loop
async def test_closing_ends_a_waiting_subscription(aio):
    first, second = await aio.subscribe(), await aio.subscribe()
    tasks = [asyncio.create_task(all_of(each)) for each in (first, second)]
    await until(lambda: first.caught_up and second.caught_up)
    with pytest.raises(tally.InvalidError, match="in use"):
        await first.poll()
    await first.close()
    assert await tasks[0] == []
    await aio.close()
    with pytest.raises(tally.ClosedError):
        await tasks[1]


@in_loop
async def test_export_and_import_take_plain_and_async_files(aio):
    class AsyncFile:
        def __init__(self, content):
            self.file = io.BytesIO(content)

        async def read(self, size):
            return self.file.read(size)

    await aio.append(Event("A"))
    await aio.export_to(backup := io.BytesIO())
    async with tally.aio.open("memory:") as copy:
        await copy.import_from(AsyncFile(backup.getvalue()))
        await copy.append(aio.read())
        assert types_of(await all_of(copy.read())) == ["A", "A"]


@in_loop
async def test_sql_transactions_retry_and_cancel(url):
    if not url.startswith("postgres"):
        pytest.skip("only SQL engines have them")
    lent = []

    async def add(tx):
        lent.append(tx)
        number, result = await asyncio.gather(tx.counter("n").next(), tx.execute("SELECT 7"))
        return number, result.rows

    async def outwait(tx):
        await tx.counter("n").next()
        await asyncio.wait_for(tx.execute("SELECT pg_sleep(1000)"), 0.05)

    async def swallow(tx):
        with pytest.raises(asyncio.TimeoutError):
            await outwait(tx)

    assert (await tally.aio.migrate(url)).applied == ()
    async with tally.aio.open(url) as store:
        await store.sql.simulate_conflict()
        with tally.reports() as calls:
            assert await store.sql.transact(add, retry_on_conflict=True) == (1, [(7,)])
        assert len(lent) == calls[0].attempts == 2
        with pytest.raises(tally.ClosedError):
            await lent[1].execute("SELECT 1")
        with pytest.raises(asyncio.TimeoutError):
            await store.sql.transact(outwait)
        with pytest.raises(tally.CancelledError):
            await store.sql.transact(swallow)
        assert await store.counter("n").current() == 1


def test_fastapi_serves_requests_beside_hundreds_of_idle_subscribers(aio):
    import fastapi
    import httpx

    app = fastapi.FastAPI()
    subscriptions = []

    @app.get("/next")
    async def next_event():
        async with aio.subscribe() as subscription:
            subscriptions.append(subscription)
            return (await anext(subscription)).type

    @app.post("/events")
    async def add():
        return await aio.append(Event("A"))

    @in_loop
    async def main():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://app") as client:
            threads = threading.active_count()
            waiting = []
            for count in range(1, 201):
                waiting.append(asyncio.create_task(client.get("/next")))
                await until(lambda n=count: len(subscriptions) == n and subscriptions[-1].caught_up)
            assert threading.active_count() <= threads + 2 and not in_use(aio)
            assert (await client.post("/events")).json()["last"] == 1
            assert [reply.json() for reply in await asyncio.gather(*waiting)] == ["A"] * 200

    main()


def test_a_program_forks_and_exits_with_calls_and_subscriptions_waiting(path):
    script = """
        import asyncio, os, sys, warnings, tally
        assert "tally.aio" not in sys.modules
        warnings.simplefilter("ignore", DeprecationWarning)

        async def main(name):
            global tasks
            store = await tally.aio.open(sys.argv[1])
            subscription = store.subscribe(after=await store.head())
            await subscription.poll()
            coming = asyncio.ensure_future(anext(subscription))
            await store.append(tally.Event(name))
            print((await coming).type)
            tasks = [*map(asyncio.ensure_future, [anext(subscription), store.run(name, id)])]
            await asyncio.sleep(0.01)

        asyncio.run(main("parent"))
        if os.fork() == 0:
            asyncio.run(main("child"))
        else:
            sys.exit(os.wait()[1])
    """
    assert run_script(script, path) == ["parent", "child"]
