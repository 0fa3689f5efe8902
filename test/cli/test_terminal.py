"""What a person at a terminal sees."""

import contextlib
import json
import os
import pty
import re
import select


def drain(terminal):
    text = b""
    with contextlib.suppress(OSError):  # the way that a terminal says it has been closed
        while piece := os.read(terminal, 65536):
            text += piece
    os.close(terminal)
    return text.decode().replace("\r\n", "\n")


def shown(tally, *arguments):
    ours, theirs = pty.openpty()
    process = tally.start(*arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    text = drain(ours)
    assert process.wait() == 0
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "YYYY-MM-DD hh:mm:ss", text)


def test_a_read_is_a_table_whose_columns_line_up(tally):
    tally.append(
        {"type": "Opened", "tags": ["a", "b=1"], "data": {"n": 1}},
        {"type": "大小", "data_base64": "AAAA", "metadata": 7},
    )
    assert shown(tally, "read") == (
        "POSITION  TIME (UTC)           TYPE    TAGS    DATA\n"
        '       1  YYYY-MM-DD hh:mm:ss  Opened  a, b=1  {"n":1}\n'
        "       2  YYYY-MM-DD hh:mm:ss  大小            (3 bytes)  metadata: 7\n"
    )


def test_long_data_is_cut_to_the_line(tally):
    tally("append", "--type", "T", "--data", json.dumps("é" * 5000, ensure_ascii=False))
    row = shown(tally, "read").splitlines()[1]
    assert (len(row), row[-2:]) == (120, "é…")


def test_an_empty_table_says_so(tally):
    tally("init")
    assert shown(tally, "read") == "tally: no events\n"


def test_stored_text_cannot_command_the_terminal(tally):
    data = "\x1b[2J \x7f \x9b \u202e"
    tally("append", input=json.dumps({"type": "a\u202eb", "data": data}, ensure_ascii=False))
    for format in ("table", "jsonl"):
        text = shown(tally, "read", "--format", format)
        assert text.isascii()
        assert text.replace("\n", "").isprintable()
    assert json.loads(text)["data"] == data


def test_a_long_append_shows_progress_and_wipes_it(tally):
    ours, theirs = pty.openpty()
    process = tally.start("append", stderr=theirs)
    os.close(theirs)
    while not select.select([ours], [], [], 0.05)[0]:
        process.stdin.write(b'{"type":"T"}\n')
        process.stdin.flush()
    assert json.loads(process.communicate()[0])["first"] == 1
    assert re.search(r"\d+ events, .*committing\r\x1b\[K$", drain(ours))
