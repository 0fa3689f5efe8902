"""Calling an async function does none of its work, so that must never pass for done."""

from types import SimpleNamespace

import pytest
from helpers import types_of

from tally import Event, Projection, Query


async def later(*_):
    pass


@pytest.mark.parametrize(
    "use",
    [
        lambda store: store.run("view", later, until_caught_up=True),
        lambda store: store.run("view", lambda event: later(event), until_caught_up=True),
        lambda store: store.run("view", id, flush=later, until_caught_up=True),
        lambda store: store.run("other", id, caught_up=later, until_caught_up=True),
        lambda store: store.decide(Projection(Query(), 0, later), lambda _: Event("Wrong")),
        lambda store: store.decide(Projection(Query(), 0, lambda *_: 0), later),
        lambda store: store.export_to(SimpleNamespace(write=later)),
    ],
)
def test_an_async_callback_is_refused_and_nothing_moves_on(memory, use):
    memory.append(Event("First"))
    with pytest.raises(TypeError, match="later is async"):
        use(memory)
    assert memory.checkpoint("view").current() == 0
    assert types_of(memory.read()) == ["First"]


def test_a_generator_is_no_handler(memory):
    def handle(event):
        yield

    memory.append(Event("First"))
    with pytest.raises(TypeError, match="handle is a generator"):
        memory.run("view", handle, until_caught_up=True)
    assert memory.checkpoint("view").current() == 0
