"""The events of samples.jsonl read the same from C and from every driver, whichever wrote them and
on every engine."""

import base64
import json
import subprocess
from contextlib import ExitStack, closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from drivers import BUILD, DRIVERS, PATIENCE_S
from exact import load_lines, loads

SAMPLES = load_lines(Path(__file__).with_name("samples.jsonl").read_text(encoding="utf-8"))


@pytest.fixture
def drivers(any_tally):
    with ExitStack() as stack:
        yield [stack.enter_context(closing(kind(any_tally))) for kind in DRIVERS]


def c(verb, url):
    command = [BUILD / "test/conformance/speaker", verb, url]
    return subprocess.check_output(command, encoding="utf-8", timeout=PATIENCE_S)


def as_json(position, time, type, tags, data, metadata):
    """`data` is JSON text, bytes or None."""
    event = {"position": position, "type": type, "tags": list(tags)}
    event["time"] = time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if isinstance(data, bytes):
        event["data_base64"] = base64.b64encode(data).decode()
    elif data is not None:
        event["data"] = loads(data)
    if metadata is not None:
        event["metadata"] = loads(metadata)
    return event


def read_from_c(url):
    for line in c("read", url).splitlines():
        position, time_us, is_bytes, *fields = json.loads(line)
        data, *texts = (field if field is None else bytes.fromhex(field) for field in fields)
        metadata, type, *tags = (text and text.decode() for text in texts)
        time = datetime.fromtimestamp(0, timezone.utc) + timedelta(microseconds=time_us)
        payload = data if is_bytes or data is None else data.decode()
        yield as_json(position, time, type, tags, payload, metadata)


def test_events_read_the_same_whoever_wrote_them(any_tally, drivers):
    c("write", any_tally.url)
    for driver in drivers:
        driver.perform("append", {"input": SAMPLES})

    events = list(read_from_c(any_tally.url))
    for driver in drivers:
        assert driver.perform("read", {})["events"] == events

    expected = [{**sample, "tags": [*dict.fromkeys(sample.get("tags", []))]} for sample in SAMPLES]
    for event in events:
        del event["position"], event["time"]
    assert events == expected * (1 + len(drivers))


def test_a_key_is_a_repeat_from_any_other_interface(drivers):
    # Not the samples whose strings the interfaces may escape differently.
    append = {"input": SAMPLES[:3], "key": "once"}
    receipts = [driver.perform("append", append) for driver in drivers]
    assert len({(receipt["first"], receipt["last"]) for receipt in receipts}) == 1
