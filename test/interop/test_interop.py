"""An event written from C, Python, Node or the command line reads the same from all of them.

Each writes the events of samples.jsonl in its own terms. What each reads is put in the command
line's JSON, with numbers as their digits.
"""

import base64
import json
import os
import subprocess
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import tally
from tally import Event, Json

HERE = Path(__file__).parent
BUILD = Path(os.environ["TALLY_BUILD"])
SAMPLES = (HERE / "samples.jsonl").read_text(encoding="utf-8")

EXACT = [Decimal("19.90"), Decimal("0.12345678901234567890"), Decimal("1E+400")]
PYTHON_SAMPLES = [
    Event("Bare"),
    Event("Größe", ["z=1", "e\u0301", "\u00e9", "z=1", '"a\\b" 😀'], metadata={"by": "web"}),
    Event("Numbers", data=[9007199254740993, 0.1, *EXACT]),
    Event("Text", data={"b": "\0\n\u2028😀", "a": [True, None, {}]}),
    Event("Null", data=Json("null"), metadata=Json("null")),
    Event("Bytes", data=b'\0\xff"1"'),
    Event("NoBytes", data=b""),
]


def digits(text):
    return ("number", text)


def parse(text, number=digits):
    return json.loads(text, parse_int=number, parse_float=number)


def parse_lines(text, number=digits):
    return [parse(line, number) for line in text.split("\n")[:-1]]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def c(verb, url):
    return run(BUILD / "test/interop/speaker", verb, url)


def node(verb, url):
    """The script comes on standard input, so that it finds the application's packages."""
    application = (BUILD / "test/node/app.path").read_text().strip()
    script = (HERE / "speaker.mjs").read_text(encoding="utf-8")
    return run("node", "--input-type=module", "-", verb, url, input=script, cwd=application)


def as_json(position, time, type, tags, data, metadata):
    """`data` is JSON text, bytes or None."""
    event = {"position": digits(str(position)), "type": type, "tags": list(tags)}
    event["time"] = time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if isinstance(data, bytes):
        event["data_base64"] = base64.b64encode(data).decode()
    elif data is not None:
        event["data"] = parse(data)
    if metadata is not None:
        event["metadata"] = parse(metadata)
    return event


def read_from_c(url):
    for line in c("read", url).splitlines():
        position, time_us, is_bytes, *fields = json.loads(line)
        data, *texts = (field if field is None else bytes.fromhex(field) for field in fields)
        metadata, type, *tags = (text and text.decode() for text in texts)
        time = datetime.fromtimestamp(0, timezone.utc) + timedelta(microseconds=time_us)
        payload = data if is_bytes or data is None else data.decode()
        yield as_json(position, time, type, tags, payload, metadata)


def read_from_python(store):
    """Goes through Python's values, but for a null, which only the stored text tells from none."""
    for event in store.read():
        data = tally.dumps(event.data) if isinstance(event.raw_data, str) else event.data
        metadata = event.raw_metadata and tally.dumps(event.metadata)
        yield as_json(event.position, event.time, event.type, event.tags, data, metadata)


def test_events_read_the_same_whoever_wrote_them(any_tally):
    url = any_tally.url
    with tally.open(url) as store:
        store.append(PYTHON_SAMPLES)
        c("write", url)
        node("write", url)
        any_tally("append", input=SAMPLES)
        from_python = list(read_from_python(store))

    printed = any_tally("read")
    events = parse_lines(printed)
    assert from_python == events
    assert list(read_from_c(url)) == events
    assert parse_lines(node("read", url)) == events
    assert parse_lines(node("values", url), Decimal) == parse_lines(printed, Decimal)

    expected = parse_lines(SAMPLES)
    for sample in expected:
        sample["tags"] = list(dict.fromkeys(sample.get("tags", [])))
    for event in events:
        del event["position"], event["time"]
    assert events == expected * 4


def test_a_key_is_a_repeat_from_another_language(any_tally):
    with tally.open(any_tally.url) as store:
        first = store.append(PYTHON_SAMPLES[:3], key="once")
    repeat = any_tally.json("append", "--key", "once", input="\n".join(SAMPLES.split("\n")[:3]))
    assert (repeat["first"], repeat["last"]) == (first.first, first.last)
