"""Reports and OpenTelemetry spans."""

import asyncio
import threading

import pytest
from helpers import run_script
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased

import tally
from tally import Condition, Event, Projection, match

COUNT = Projection(match.everything(), 0, lambda count, _: count + 1)
tracer = trace.get_tracer("application")


@pytest.fixture(scope="module")
def exporter():
    exporter = InMemorySpanExporter()
    sampler = ParentBased(ALWAYS_ON)
    provider = TracerProvider(sampler)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    yield exporter
    sampler.should_sample = ALWAYS_OFF.should_sample  # a provider cannot be taken away


@pytest.fixture
def spans(exporter, memory):
    exporter.clear()
    return exporter.get_finished_spans


def parents(spans):
    names = {span.context.span_id: span.name for span in spans}
    return {span.name: span.parent and names[span.parent.span_id] for span in spans}


def test_the_reports_of_the_calls_sum_to_the_cost_of_the_store(url):
    calls = []
    with tally.open(url, on_report=calls.append) as store:
        receipt = store.append(Event("A"))
        with store.transaction() as txn:
            txn.append(Event("B"))
        read = store.read()
        list(read)
        decided = store.decide(COUNT, lambda _: Event("C", data=store.counter("n").next()))
        with pytest.raises(tally.ConflictError) as conflict:
            store.append(Event("A"), Condition(match.types("A")))
    operations = "open append transaction read counter.next decide append"
    assert [call.operation for call in calls] == operations.split()
    results = receipt, txn.receipt, read, decided, conflict.value
    assert [each.cost for each in results] == [calls[n].cost for n in (1, 2, 3, 5, 6)]
    assert sum((call.cost for call in calls), tally.Cost(0, 0, 0)) == store.cost
    assert all(call.cost.requests for call in calls[1:]) == ("://" in url)
    assert [call.error for call in calls] == [None] * 6 + [conflict.value]


def test_a_failing_listener_fails_no_write(caplog):
    with tally.open("memory:", on_report=lambda _: 1 / 0) as store:
        assert store.append(Event("A")).last == 1
    assert "on_report failed" in caplog.text


def test_each_task_gathers_its_own_reports_and_listeners_run_in_the_loop():
    threads = set()

    async def count(store, times):
        with tally.reports() as calls:
            for _ in range(times):
                await store.counter("n").next()
        return len(calls)

    async def main():
        listen = lambda _: threads.add(threading.current_thread())  # noqa: E731
        async with tally.aio.open("memory:", on_report=listen) as store:
            return await asyncio.gather(count(store, 2), count(store, 3))

    assert asyncio.run(main()) == [2, 3]
    assert threads == {threading.current_thread()}


def test_a_span_has_numbers_and_an_errors_class_but_nothing_of_the_data(memory, spans):
    def outrun(_):
        memory.append(Event("secret", ["secret"], "secret", "secret"), key="secret")
        return Event("secret")

    assert memory.decide(COUNT, outrun).attempts == 2
    with pytest.raises(tally.ConflictError, match="secret"):
        memory.counter("secret").next(max=0)
    *_, decision, failure = spans()
    assert (decision.name, decision.kind) == ("tally.decide", trace.SpanKind.CLIENT)
    assert dict(decision.attributes) == {
        "db.system.name": "tally",
        "db.operation.name": "decide",
        "tally.attempts": 2,
        "tally.requests": 0,
        "tally.read_units": 0,
        "tally.write_units": 0,
    }
    assert decision.status.is_ok and not failure.status.is_ok
    assert failure.attributes["error.type"] == "ConflictError"
    assert not any("secret" in span.to_json() for span in spans())


def test_spans_nest_as_the_calls_do(memory, spans):
    with tracer.start_as_current_span("request"):
        memory.decide(COUNT, lambda _: Event("A", data=memory.head()))
        for _ in memory.read():
            memory.counters()
        memory.subscribe().close()
    assert parents(spans()) == {
        "request": None,
        "tally.decide": "request",
        "tally.head": "tally.decide",
        "tally.read": "request",
        "tally.counters": "request",
    }


def test_spans_nest_across_tasks_and_workers(spans):
    async def main():
        async def decide(_):
            with tracer.start_as_current_span("think"):
                await store.head()

        with tracer.start_as_current_span("request"):
            async with tally.aio.open("memory:") as store:
                await store.decide(COUNT, decide)
                assert [event async for event in store.read()] == []

    asyncio.run(main())
    assert parents(spans()) == {
        "request": None,
        "tally.open": "request",
        "tally.decide": "request",
        "think": "tally.decide",
        "tally.head": "think",
        "tally.read": "request",
    }


def test_the_package_needs_and_loads_nothing_that_is_optional_or_slow():
    script = """
        import sys
        sys.modules["opentelemetry"] = sys.modules["pydantic"] = None
        import tally
        print(tally.open("memory:").append(tally.Event("A")).attempts)
        print([name for name in ("asyncio", "logging", "concurrent") if name in sys.modules])
    """
    assert run_script(script) == ["1", "[]"]
