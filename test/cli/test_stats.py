"""stats, and reads by time and count."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

START = datetime(2026, 1, 1, tzinfo=UTC)


def load(tally, count, size=0):
    """An event an hour."""
    events = [
        {
            "position": n + 1,
            "time": (START + timedelta(hours=n)).isoformat(),
            "type": "AB"[n % 2],
            "tags": [f"n={n}"] if n < 3 else [],
            "data": "x" * size,
        }
        for n in range(count)
    ]
    tally("import", "--events", input=events)


def test_stats_name_types_and_periods(tally):
    load(tally, 3)
    stats = tally.json("stats")
    assert stats.pop("bytes") > 0
    assert stats == {
        "events": 3,
        "head": 3,
        "types": {"A": 2, "B": 1},
        "earliest": "2026-01-01T00:00:00.000000Z",
        "latest": "2026-01-01T02:00:00.000000Z",
        "period_seconds": 1,
        "activity": {f"2026-01-01T0{hour}:00:00.000000Z": 1 for hour in range(3)},
    }


def test_a_stray_time_takes_no_detail_from_the_others(tally):
    times = ["1970-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
    times += [(START + timedelta(minutes=n)).isoformat() for n in range(1000)]
    lines = [{"position": n + 1, "time": time, "type": "A"} for n, time in enumerate(times)]
    tally("import", "--events", input=lines)
    assert tally.json("stats")["period_seconds"] == 600
    assert tally("read", "--count", "--since", "2026-01-01T16:00:00Z") == "41\n"


@pytest.mark.parametrize("command", ["stats", "read --count"])
def test_a_missing_path_is_refused(tally, command):
    assert tally.url in tally.fails(1, *command.split())
    assert list(tally.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("read --since yesterday", '"yesterday" is neither a date'),
        ("read --until 2026-01-31T12:00:00", "with its zone"),
        ("read --count --follow", "--follow"),
        ("read --since 2026-01-01 --follow", "--follow"),
        ("stats --limit 0", "at least 1"),
    ],
)
def test_bad_usage_names_its_cause(tally, words, cause):
    tally("init")
    assert cause in tally.fails(2, *words.split())


def test_a_store_in_format_1_is_summarized_and_stays_in_format_1(tally):
    shutil.copy(Path(__file__).parents[1] / "embedded" / "format-1.db", tally.url)
    events = tally.lines("read")
    middle = events[len(events) // 2]["time"]
    for _ in range(2):
        assert tally.json("stats")["events"] == len(events)
        later = sum(event["time"] >= middle for event in events)
        assert tally.json("read", "--count", "--since", middle) == later
    assert "tally init" in tally.fails(1, "counter", "delete", "n")


def test_a_new_process_pays_only_for_what_is_new(make_tally, engines):
    if "dynamodb" not in engines:
        pytest.skip("only DynamoDB counts what is read")
    tally = make_tally("dynamodb")
    load(tally, 2000, size=2000)

    def cost(*words):
        out, err = tally.run(*words, "--stats")
        return out, json.loads(err)["read_units"]

    _, whole = cost("stats")
    tally.append({"type": "C"})
    out, again = cost("stats")
    assert json.loads(out)["types"] == {"A": 1000, "B": 1000, "C": 1}
    assert again < whole / 5
    for words, expected in [
        (["--count"], "2001\n"),
        (["--count", "--since", "2026-03-25"], "9\n"),
        (["--count", "--until", "2026-02-01", "--limit", "5"], "5\n"),
        (["--tag", "n=1", "--since", "2026-01-01", "--count"], "1\n"),
    ]:
        out, units = cost("read", *words)
        assert (out, units < whole / 3) == (expected, True), (words, units, whole)
