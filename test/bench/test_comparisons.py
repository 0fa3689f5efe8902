"""How the benchmarks reach a verdict. No store is timed here."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench/run"))

import sections
from ratios import Estimate, paired
from results import Results
from targets import Target, against_peers
from turns import take_turns

COUNTS_TURNS = """
import json, sys
print("a peer's own line", "ready", sep="\\n", flush=True)
for line in sys.stdin:
    print("and another")
    with open(sys.argv[1], "a") as turns:
        turns.write(sys.argv[2])
    print(json.dumps({"rate": 1}), flush=True)
sys.exit(int(sys.argv[3]))
"""


def test_a_drift_that_falls_on_both_stores_leaves_no_doubt():
    peer = [100, 300, 50, 900, 20]
    estimate = paired([2 * rate for rate in peer], peer)
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx((2, 2, 2))


def test_a_rare_long_pause_counts():
    estimate = paired([100] * 19 + [1], [100] * 20)
    assert estimate.low < estimate.value == pytest.approx(0.01 ** (1 / 20))


@pytest.mark.parametrize(
    ("low", "high", "at_least", "at_most"),
    [(2.1, 3, "met", "MISSED"), (1, 3, "undecided", "undecided"), (1, 1.9, "MISSED", "met")],
)
def test_a_verdict_needs_the_whole_interval(low, high, at_least, at_most):
    estimate = Estimate((low + high) / 2, low, high)
    assert Target("work", "rate", estimate, 2).verdict == at_least
    assert Target("work", "time", estimate, 2, at_most=True).verdict == at_most


def test_tally_is_held_against_the_faster_peer_and_never_one_alone():
    def replay():
        return next(target for target in against_peers(results) if target.work == sections.REPLAY)

    results = Results()
    results.add(sections.REPLAY, "Tally", {"rate": 12})
    results.add(sections.REPLAY, "Tephra", {"rate": 3})
    assert replay().verdict == "not measured"
    results.add(sections.REPLAY, "UmaDB", {"rate": 6})
    assert (replay().measure, replay().estimate.value) == ("to UmaDB", pytest.approx(2))


def test_programs_take_turns_at_going_first(tmp_path):
    turns = tmp_path / "turns"
    commands = {name: [sys.executable, "-c", COUNTS_TURNS, turns, name, 0] for name in "abc"}
    take_turns(Results(), "work", commands, 3)
    assert turns.read_text() == "abc" + "bca" + "cab"


def test_a_program_whose_last_check_fails_ends_the_run(tmp_path):
    command = [sys.executable, "-c", COUNTS_TURNS, tmp_path / "turns", "a", 1]
    with pytest.raises(SystemExit, match="failed with status 1"):
        take_turns(Results(), "work", {"a": command}, 1)
