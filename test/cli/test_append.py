"""tally append: its input, its conditions and its keys."""

import json
import re
import resource
import signal
import sqlite3

import pytest

ANYTHING = '{"items": []}'
EVENTS = [
    {"type": "Opened", "tags": ["course=c1"], "data": {"title": "Größe, 大小", "seats": [1, 2]}},
    {"type": "Taken", "tags": ["course=c1", "student=s7"], "metadata": {"by": "web"}},
]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


def claim(name, **condition):
    query = {"items": [{"tags": [name]}]}
    return {
        "events": [{"type": "Claimed", "tags": [name]}],
        "condition": {"failIfEventsMatch": query, **condition},
    }


def stored(tally):
    return [
        {name: value for name, value in event.items() if name not in ("position", "time")}
        for event in tally.lines("read")
    ]


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.rstrip(),
        LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\n\n \t\n"),
        "\ufeff" + LINES,
        json.dumps(EVENTS, indent=2),
        json.dumps({"events": EVENTS}),
        "".join(json.dumps(event, indent="\t") for event in EVENTS),
    ],
    ids=["lines", "no-end", "crlf", "blank-lines", "bom", "array", "command", "pretty"],
)
def test_every_layout_gives_the_same_events(tally, text):
    (tally.folder / "in.json").write_bytes(text.encode())
    assert tally("append", "in.json") == '{"first":1,"last":2}\n'
    assert stored(tally) == EVENTS


def test_one_event_comes_from_options(tally):
    tags = ["--tag", "b", "--tag=a", "--tag", "b"]
    tally("append", "--type", "T", *tags, "--data", '{"n": 1.50}', "--metadata", "null")
    assert re.fullmatch(
        r'\{"position":1,"time":"\d{4}-\d\d-\d\dT[\d:.]+Z","type":"T","tags":\["b","a"\],'
        r'"data":\{"n":1.50\},"metadata":null\}\n',
        tally("read"),
    )


@pytest.mark.parametrize("format", ["jsonl", "json"])
def test_what_read_prints_can_be_appended(make_tally, format):
    source, copy = make_tally(), make_tally()
    source.append(*EVENTS, {"type": "Blob", "data_base64": "AP8="})
    copy("append", input=source("read", "--format", format))
    assert stored(copy) == stored(source)


def test_bad_input_is_named_by_file_and_line_and_stores_nothing(tally):
    (tally.folder / "in.jsonl").write_text(LINES + '{"type": "T", "tag": ["x"]}\n')
    message = tally.fails(2, "append", "in.jsonl")
    assert 'in.jsonl: line 3, column 15: unknown field "tag"' in message
    assert tally("read") == ""


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        ([], b"", "no events"),
        ([], b"[]", "no events"),
        ([], LINES.encode("utf-16"), "UTF-8"),
        ([], LINES.encode()[:-9], "cut short"),
        (["absent.json"], b"", "absent.json: No such file"),
        (["."], b"", "Is a directory"),
        (["--type", "T", "--data", "{oops"], b"", "data is not JSON"),
        (["--type", "T", "file"], b"", "not both"),
        (["--type", b"\xff"], b"", "not valid UTF-8"),
        (["--fail-if", '{"tags": ["x"]}'], LINES.encode(), "--fail-if: line 1, column 2: unknown"),
        (["--key", ""], LINES.encode(), "key must not be empty"),
    ],
)
def test_bad_input_names_its_cause(tally, arguments, text, cause):
    assert cause in tally.fails(2, "append", *arguments, input=text)


def test_a_stale_condition_is_refused_and_a_fresh_one_is_not(any_tally):
    any_tally.append(*EVENTS)
    head = any_tally.json("read", "--format", "json")["head"]
    guarded = ["append", "--type", "Closed", "--fail-if", ANYTHING, "--after", head]
    winner = any_tally.json(*guarded)["last"]
    assert f"position {winner} " in any_tally.fails(3, *guarded)
    assert any_tally.types() == ["Opened", "Taken", "Closed"]


def test_a_conflict_names_its_command_and_line(tally):
    tally.append(claim("b"))
    message = tally.fails(3, "append", input=[*EVENTS, claim("a"), claim("b"), claim("c")])
    assert "line 4: the condition of command 3 failed: the event at position 1 " in message
    assert tally.types() == ["Claimed"]


def test_conditions_see_earlier_commands_unless_told_otherwise(tally):
    twice = [claim("a"), claim("a")]
    assert "command 2" in tally.fails(3, "append", input=twice)
    assert tally.json("append", "--ignore-own-events", input=twice) == {"first": 1, "last": 2}


def test_an_after_beyond_all_positions_is_bad_input(tally):
    commands = [claim("a"), claim("a", after=2**64 - 1)]
    assert "a position is at most" in tally.fails(2, "append", input=commands)


def test_a_key_stores_once_and_refuses_other_events(any_tally):
    keyed = ["append", "--key", "k1", "--fail-if", ANYTHING]
    assert any_tally(*keyed, input=EVENTS) == any_tally(*keyed, input=EVENTS)
    assert "already used" in any_tally.fails(2, *keyed, input=EVENTS[:1])
    assert stored(any_tally) == EVENTS


def test_a_fault_late_in_a_large_input_stores_nothing(tally):
    assert "line 30001" in tally.fails(2, "append", input='{"type":"T"}\n' * 30000 + "{]")
    assert tally("read") == ""


@pytest.mark.parametrize("layout", ["lines", "condition last"])
def test_memory_does_not_grow_with_the_input(tally, layout):
    if tally.is_sanitized:
        pytest.skip("a sanitizer has its own use for memory")
    event = json.dumps({"type": "T", "tags": ["a"], "data": "x" * 2000}).encode()
    opening, separator, closing = b"", b"\n", b""
    if layout == "condition last":
        opening, separator = b'{"events":[', b","
        closing = b'],"condition":{"failIfEventsMatch":{"items":[]}}}'

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    process = tally.start("append", preexec_fn=limit_memory)
    process.stdin.write(opening)
    for _ in range(40):
        process.stdin.write((event + separator) * 1000)
    out, err = process.communicate(event + closing)
    assert (out, err) == (b'{"first":1,"last":40001}\n', b"")


def test_an_interrupted_append_does_not_commit_what_came_so_far(tally):
    process = tally.start("append")
    process.stdin.write(LINES.encode() * 2000)  # more than a pipe holds, so it is reading
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == -signal.SIGINT
    assert tally("read") == ""


def test_a_locked_store_is_busy_and_never_a_conflict(tally):
    tally.append(*EVENTS)
    rival = sqlite3.connect(tally.url)
    rival.execute("BEGIN IMMEDIATE")
    tally.fails(4, "--timeout-ms", 50, "append", "--type", "T", "--fail-if", ANYTHING)
    rival.close()


def test_a_receipt_that_cannot_be_printed_is_not_called_a_failure_to_write(tally, full_disk):
    message = tally.fails(5, "append", "--type", "T", stdout=full_disk)
    assert 'the write is done, but its result {"first":1,"last":1}' in message
    assert tally.types() == ["T"]


def test_a_producer_that_pauses_holds_up_nobody(any_tally):
    line = json.dumps({"type": "Big", "tags": ["x"], "data": "d" * 100_000}) + "\n"
    producer = any_tally.start("append")
    producer.stdin.write(line.encode() * 30)  # more than one batch, and than a pipe holds
    producer.stdin.flush()
    unless_x = ["--fail-if", '{"items":[{"tags":["x"]}]}']
    any_tally("append", "--type", "Big", "--tag", "x", *unless_x)
    assert any_tally.types() == ["Big"]
    assert producer.communicate(line.encode())[1] == b""
    assert any_tally.types() == ["Big"] * 32
