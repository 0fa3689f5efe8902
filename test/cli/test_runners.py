"""read --follow --checkpoint as a runner: its lease, and its failures."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

FOLLOW = ["read", "--follow", "--checkpoint", "c"]
CATCH_UP = [*FOLLOW, "--until-caught-up"]


def owner(tally):
    """The process that holds the lease."""
    listed = tally.lines("checkpoint", "list")
    return listed and int(listed[0].get("owner", ":0").rpartition(":")[2])


def types_in(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return "".join(json.loads(line)["type"] for line in lines)


def test_a_standby_takes_over_from_a_frozen_runner_which_then_stops(any_tally, eventually):
    any_tally("init")
    first = any_tally.start(*FOLLOW, "--lease-ms", 1000, "--exec", "cat >> first")
    eventually(lambda: owner(any_tally) == first.pid)
    any_tally("checkpoint", "wait", "c", any_tally.append({"type": "A"})["last"])
    second = any_tally.start(*FOLLOW, "--exec", "cat >> second")
    while True:
        first.send_signal(signal.SIGSTOP)
        probe = any_tally.start("append", "--type", "B", "--key", "b", "--timeout-ms", 1000)
        if probe.wait() == 0:
            break
        first.send_signal(signal.SIGCONT)  # it was frozen with the file's write lock
    any_tally("checkpoint", "wait", "c", json.load(probe.stdout)["last"])
    assert owner(any_tally) == second.pid

    first.send_signal(signal.SIGCONT)
    assert first.wait() == 3
    assert b"is lost" in first.stderr.read()
    assert [types_in(any_tally.folder / name) for name in ("first", "second")] == ["A", "B"]
    second.terminate()
    assert (second.wait(), owner(any_tally)) == (0, 0)


def test_a_deletion_ends_the_runner_for_good(tally):
    last = tally.append({"type": "A"})["last"]
    holder = tally.start(*FOLLOW, "--lease-ms", 1500, "--exec", "cat")
    tally("checkpoint", "wait", "c", last)
    tally("checkpoint", "delete", "c")
    assert holder.wait() == 3
    assert tally("checkpoint", "list") == ""


def test_a_command_that_keeps_failing_leaves_its_event_to_be_skipped(any_tally):
    any_tally.append(*({"type": type} for type in "ABCDE"))
    picky = "cat > batch; echo $TALLY_FENCING_TOKEN >> tokens; ! grep -q D batch && cat batch >> ok"
    message = any_tally.fails(1, *CATCH_UP, "--max-attempts", 2, "--exec", picky)
    assert "position 4, at attempt 2: the command of --exec exited with status 1" in message
    error = {"position": 4, "message": "the command of --exec exited with status 1"}
    assert any_tally.json("checkpoint", "list") == dict(name="c", position=3, lag=2, error=error)

    assert any_tally("checkpoint", "skip", "c") == "4\n"
    assert "none to skip" in any_tally.fails(2, "checkpoint", "skip", "c")
    any_tally(*CATCH_UP, "--exec", picky)
    assert types_in(any_tally.folder / "ok") == "ABCE"
    tokens = [int(line) for line in (any_tally.folder / "tokens").read_text().split()]
    assert 0 < tokens[0] == tokens[-2] < tokens[-1]


def test_a_run_that_misses_its_deadline_says_so(tally):
    tally.append({"type": "A"})
    message = tally.fails(
        4, *CATCH_UP, "--time-left-ms", 1500, "--max-attempts", 99, "--exec", "false"
    )
    assert "deadline" in message and "is failing: the command of --exec exited" in message
    assert "owner" not in tally.json("checkpoint", "list")


def test_a_lease_of_no_length_is_refused(tally):
    assert "at least 100" in tally.fails(2, *CATCH_UP, "--lease-ms", 0, "--exec", "true")


def test_the_example_of_the_docs_prints_what_it_says(tally):
    page = (Path(__file__).parents[2] / "docs" / "projections.md").read_text()
    [example] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    env = {**tally.env, "PATH": f"{tally.program.parent}:{tally.env['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", example], cwd=tally.folder, env=env, text=True)
    assert printed.endswith(example.partition("# ")[2])
    assert types_in(tally.folder / "letters") == "Registered"


def test_a_runner_works_in_format_1_and_takes_the_lease_after_an_upgrade(tally):
    shutil.copy(Path(__file__).parents[1] / "embedded" / "format-1.db", tally.url)
    assert "tally init" in tally.fails(1, *CATCH_UP, "--lease-ms", 1000, "--exec", "true")
    runner = tally.start(*FOLLOW, "--type", "New", "--exec", "echo $TALLY_FENCING_TOKEN >> tokens")
    for _ in range(2):
        tally("checkpoint", "wait", "c", tally.append({"type": "New"})["last"])
        tally("init")
    tally("checkpoint", "wait", "c", tally.append({"type": "New"})["last"])
    tokens = (tally.folder / "tokens").read_text().split()
    assert tokens[0] == "0" != tokens[2]
    listed = {each["name"]: each for each in tally.lines("checkpoint", "list")}
    assert listed["c"]["owner"].endswith(f":{runner.pid}")
