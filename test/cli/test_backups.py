"""Continuations, earlier logs and histories: the recipes of docs/export.md, and bad input."""

import hashlib
import json
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"```sh\n# (.*?)\n(.*?)```", PAGE, re.DOTALL))


def shell(tally, **variables):
    environment = {**tally.env, "PATH": f"{tally.program.parent}:{tally.env['PATH']}", **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(["sh", "-e"], cwd=tally.folder, env=environment, text=True, **pipes)


def follow(recipe, tally, **variables):
    with shell(tally, **variables) as process:
        printed, _ = process.communicate(RECIPES[recipe])
    assert process.returncode == 0
    return printed


def invoice(tally, order):
    number = int(tally("counter", "next", "invoice", "--key", order))
    events = [{"type": "Invoiced", "tags": [f"order={order}"], "data": number}, {"type": "Sent"}]
    receipt = tally.json("append", "--key", order, input=events)
    tally("checkpoint", "reset", "mailer", receipt["last"])
    return receipt


def test_nightly_backups_hold_what_is_new_and_restore_the_store(tally, any_tally):
    for orders in (["a", "b"], [], ["c"]):
        for order in orders:
            invoice(tally, order)
        follow("nightly", tally)
    files = sorted((tally.folder / "backups").iterdir())
    assert [file.read_text().count('{"event"') for file in files] == [4, 0, 2]
    follow("restore", tally, NEW=any_tally.url)
    assert any_tally("export") == tally("export")


def test_a_live_store_moves_to_another_engine(make_tally, engines, any_tally, eventually):
    old = make_tally(engines[engines.index(engine_of(any_tally)) - 1])
    receipts = [invoice(old, "0")]
    stop = threading.Event()

    def application():
        while not stop.is_set():
            receipts.append(invoice(old, str(len(receipts))))

    writer = threading.Thread(target=application)
    writer.start()
    with shell(old, OLD=old.url, NEW=any_tally.url) as operator:
        try:
            print(
                RECIPES["move: while the application runs"], "echo caught up", file=operator.stdin
            )
            operator.stdin.flush()
            assert "caught up\n" in operator.stdout
            count = len(receipts)
            eventually(lambda: len(receipts) > count + 1 or not writer.is_alive())
            assert writer.is_alive()
        finally:
            stop.set()
            writer.join()
        operator.communicate(RECIPES["move: once its writers and runners have stopped"])
    assert operator.returncode == 0
    assert any_tally("export") == old("export")
    assert invoice(any_tally, "0") == receipts[0]
    assert any_tally.json("counter", "next", "invoice") == len(receipts) + 1


def engine_of(tally):
    return tally.url.partition("://")[0].removesuffix("ql") if "://" in tally.url else "embedded"


def test_a_store_goes_back_to_just_before_a_mistake(any_tally, make_tally):
    good = invoice(any_tally, "good")
    mistake = invoice(any_tally, "mistake")
    invoice(any_tally, "later")
    new = make_tally()
    follow("undo", new, OLD=any_tally.url, NEW=new.url, MISTAKE=str(mistake["last"]))
    assert new("read") == any_tally("read", "--before", mistake["first"])
    assert new.json("checkpoint", "list")["position"] == good["last"]
    assert new.json("counter", "next", "invoice") == 4


def as_version_1(export):
    """What release 0.1.0 writes for the same store."""
    lines = '{"tally_export":1}\n' + "".join(line + "\n" for line in export.split("\n")[1:-2])
    return f'{lines}{{"sha256":"{hashlib.sha256(lines.encode()).hexdigest()}"}}\n'


def test_a_chain_starts_from_version_1_and_a_store_in_format_1(make_tally):
    old, new = make_tally(), make_tally()
    shutil.copy(ROOT / "test" / "embedded" / "format-1.db", old.url)
    head = new.json("import", input=as_version_1(old("export")))["head"]
    old.append({"type": "Later"})
    old("counter", "next", "later")
    continuation = old("export", "--after", head)
    new("import", input=continuation)
    assert new("export") == old("export")

    twin = make_tally()
    shutil.copy(ROOT / "test" / "embedded" / "format-1.db", twin.url)
    assert "tally init" in twin.fails(1, "import", input=continuation)
    twin("init")
    twin("import", input=continuation)
    assert twin("export") == old("export")


def test_a_killed_continuation_keeps_the_earlier_events_and_can_be_run_again(tally, any_tally):
    invoice(tally, "a")
    any_tally("import", input=tally("export"))
    earlier = any_tally("read")
    tally.append(*({"type": "T", "data": "x" * 300} for _ in range(1500)))
    invoice(tally, "b")
    (tally.folder / "next.jsonl").write_text(tally("export", "--after", 2))
    for seconds in (0.02, 0.05, 0.1, 0.2):
        process = any_tally.start("import", "next.jsonl")
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        assert any_tally("read") in (earlier, tally("read"))
    any_tally("import", "next.jsonl")
    assert any_tally("export") == tally("export")
    any_tally("check")


def test_the_history_of_the_page_keeps_its_positions_and_times(tally):
    assert json.loads(follow("history", tally))["head"] == 10
    assert [(event["position"], event["time"]) for event in tally.lines("read")] == [
        (3, "2024-05-01T07:30:00.000000Z"),
        (8, "2024-05-02T10:00:00.000000Z"),
    ]
    assert tally.append({"type": "Next"})["first"] == 11


@pytest.mark.parametrize(
    "saved",
    [
        lambda tally: tally("read"),
        lambda tally: tally("read", "--format", "json"),
        lambda tally: "\ufeff" + tally("read").replace("\n", "\r\n\r\n").rstrip(),
        lambda tally: re.sub(r"T(\d\d:.*?)Z", r" \1+00", tally("read")),
        lambda tally: json.dumps(tally.lines("read"), indent=2, sort_keys=True),
    ],
    ids=["lines", "json", "windows", "sql_times", "array"],
)
def test_a_history_is_what_read_prints_however_it_was_saved(tally, make_tally, saved):
    tally.append({"type": "É", "tags": ["x"], "data": [1]}, {"type": "B", "data_base64": "AP8="})
    copy = make_tally()
    copy("import", "--events", input=saved(tally))
    assert copy("read") == tally("read")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"position":2,"type":"B"}', "position 2 cannot follow 2"),
        ('{"position":9007199254740992,"type":"B"}', "positions must rise"),
        ('{"type":"B"}', 'needs the field "position"'),
        ('{"position":3}', 'needs the field "type"'),
        ('{"position":3,"type":"B","time":"2024-05-01T09:30:00"}', "RFC 3339"),
        ('{"position":3,"type":"B","time":"2024-02-30T09:30:00Z"}', "RFC 3339"),
        ('{"position":3,"type":"B","time":"1969-12-31T23:59:59Z"}', "1970"),
        ('{"position":3,"type":"B","erasure":true}', "unknown field"),
        ('{"head":1}', "a head of 1 cannot follow position 2"),
        ('{"tally_export":2}', "this is an export"),
    ],
)
def test_a_bad_line_of_a_history_is_named(tally, line, cause):
    message = tally.fails(2, "import", "--events", input='{"position":2,"type":"A"}\n' + line)
    assert "line 2" in message
    assert cause in message
    assert tally("read") == ""


def test_an_empty_history_must_say_so(tally):
    assert "the input is empty" in tally.fails(2, "import", "--events", input="\n")
    assert tally.json("import", "--events", input="[]")["events"] == 0


def test_a_history_keeps_the_mark_of_an_erased_event(tally):
    line = '{"position":1,"type":"A","erased":true}'
    tally("import", "--events", input=line)
    assert tally.json("read")["erased"] is True
