"""Runners under their leases. The library's tests have the rules; these have the package's part."""

import asyncio
import re
from pathlib import Path

import pytest

import tally
import tally.aio
from tally import Event

SOURCES = tally.match.tags("x")


def fill(store, types):
    store.append([Event(type, ["x"]) for type in types])


def test_a_handler_is_retried_and_then_its_exception_is_raised_shown_and_skipped(store):
    fill(store, "ABC")
    raised = KeyError("bad\0\ud800")
    calls = []

    def handle(events):
        run = tally.current_run()
        calls.append(("".join(event.type for event in events), run.after, run.attempt))
        if "B" in calls[-1][0]:
            raise raised

    with pytest.raises(KeyError) as caught:
        store.run("view", handle_batch=handle, batch_size=2, max_attempts=2)
    assert (caught.value, caught.value.__context__) == (raised, None)
    assert calls == [("AB", 0, 1), ("A", 0, 1), ("B", 1, 1), ("B", 1, 2)]
    details = tally.CheckpointDetails(1, 2, None, f"KeyError: {raised}", 2)
    assert store.checkpoint_details() == {"view": details}
    assert store.checkpoint("view").skip() == 2
    assert store.run("view", handle_batch=handle, until_caught_up=True) == tally.RunResult(
        3, 1, True
    )
    with pytest.raises(tally.InvalidError, match="outside"):
        tally.current_run()


def test_an_interruption_is_no_failure(memory):
    fill(memory, "A")

    def handle(event):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        memory.run("view", handle)
    assert memory.checkpoint_details() == {}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"handle": id, "react": id},
        {"handle": id, "max_attempts": 0},
        {"handle": id, "lease": 0},
        {"handle": id, "time_left": float("nan")},
        {"handle": id, "resume": lambda: "1", "max_attempts": 1},
        {"react": lambda event: Event(""), "max_attempts": 1},
    ],
)
def test_bad_options_and_results_are_refused(memory, options):
    fill(memory, "A")
    with pytest.raises(tally.InvalidError):
        memory.run("view", until_caught_up=True, **options)


def test_a_deadline_ends_a_follower_and_fails_a_run_that_is_not_caught_up(memory):
    fill(memory, "A")
    with pytest.raises(tally.BusyError, match="deadline"):
        memory.run("view", lambda event: 1 / 0, until_caught_up=True, time_left=0.1)
    assert memory.run("view", lambda event: 1 / 0, time_left=-1).handled == 0


def test_async_callbacks_resume_and_react(path):
    async def main():
        async with tally.aio.open(path) as store:
            await store.append([Event(type, ["x"]) for type in "ABC"])

            async def resume():
                return 1

            async def react(event):
                owner = (await store.checkpoint_details())["view"].owner
                assert (owner, tally.current_run().token > 0) == ("me", True)
                return Event(event.type.lower())

            for _ in range(2):
                await store.run(
                    "view",
                    query=SOURCES,
                    react=react,
                    resume=resume,
                    owner="me",
                    until_caught_up=True,
                )
            return "".join([event.type async for event in store.read()])

    assert asyncio.run(main()) == "ABCbc"


def test_the_example_of_the_docs_prints_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "docs/projections.md").read_text()
    [example] = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    names = {}
    exec(example, names)
    names["store"].close()
    assert capsys.readouterr().out.split() == re.findall(r"# (.*)", example)
