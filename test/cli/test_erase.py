"""tally erase, and what is left in the raw storage after it."""

import base64
import ctypes
import ctypes.util
import json
import os
import shutil
import signal
import sqlite3
import urllib.request
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest

MAIL = "ada.lovelace@example.org"
TAG = f"email={MAIL}"
STREET = "12 Analytical Engine Row"


def term_of(tag):
    """The hash by which indexes know the tag."""
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits_withSeed
    xxh3.restype = ctypes.c_uint64
    return xxh3(tag.encode(), ctypes.c_size_t(len(tag)), ctypes.c_uint64(2))


def forms_of_term(term):
    varint = bytes(
        (term >> shift) & 127 | (128 if term >> shift + 7 else 0)
        for shift in range(0, term.bit_length(), 7)
    )
    signed = term - (term >> 63 << 64)
    return [term.to_bytes(8, "little"), varint, b"%d" % term, b"%d" % signed]


def scan_table(url):
    request = {"TableName": url.netloc}
    while True:
        headers = {"X-Amz-Target": "DynamoDB_20120810.Scan"}
        headers["Content-Type"] = "application/x-amz-json-1.0"
        endpoint = parse_qs(url.query)["endpoint"][0]
        asked = urllib.request.Request(endpoint, json.dumps(request).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as reply:
            page = json.load(reply)
        for item in page["Items"]:
            for value in item.values():
                yield base64.b64decode(value["B"]) if "B" in value else json.dumps(value).encode()
        if "LastEvaluatedKey" not in page:
            return
        request["ExclusiveStartKey"] = page["LastEvaluatedKey"]


def scan_schema(url):
    schema = parse_qs(url.query)["schema"][0]
    with psycopg.connect(url._replace(query="").geturl()) as connection:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
        for (table,) in connection.execute(tables, [schema]).fetchall():
            for row in connection.execute(f"SELECT * FROM {schema}.{table}"):
                yield from (v if isinstance(v, bytes) else str(v).encode() for v in row)


def raw_storage(tally):
    url = urlsplit(tally.url)
    if url.scheme:
        return b"\n".join((scan_table if url.scheme == "dynamodb" else scan_schema)(url))
    return b"".join(file.read_bytes() for file in tally.folder.glob(Path(tally.url).name + "*"))


def erase(tally, *arguments):
    return json.loads(tally.run("erase", *arguments)[0])


def registered(**more):
    data = {"email": MAIL, "street": STREET, MAIL: True, "plan": "gold"}
    return {"type": "Registered", "tags": ["user=u1", TAG], "data": data, **more}


def others(count, size=0):
    return [{"type": "Other", "tags": [f"n={n % 50}"], "data": "x" * size} for n in range(count)]


def seals(tally):
    events = [line["event"] for line in tally.lines("export") if "event" in line]
    return {e["key"]: base64.b64decode(e["seal"]) for e in events if "seal" in e}


def test_nothing_of_a_person_is_left_in_the_raw_storage(any_tally, eventually):
    tally = any_tally
    tally("init")
    follower = tally.start("read", "--follow", "--tag", "user=u1")  # so the -wal stays
    keyed = {
        "alone": [registered(metadata={"from": STREET})],
        "first": [registered(), *others(2)],
        "second chunk": [*others(30, 200), registered(), *others(3)],
        "large": [*others(150), registered(), *others(700)],
        "untouched": others(3),
    }
    for key, events in keyed.items():
        tally("append", "--key", key, input=events)
    tally.append({**registered(), "data": {"street": STREET, "photo": "p" * 400_000, MAIL: 1}})
    failing = ["--follow", "--checkpoint", "c", "--exec", f"echo {STREET} >&2; false"]
    tally.start("read", *failing).communicate()
    assert follower.stdout.readline()

    digests = seals(tally)
    untouched = digests.pop("untouched")
    secrets = [MAIL.encode(), STREET.encode(), *digests.values()]
    terms = forms_of_term(term_of(TAG))
    before = raw_storage(tally)
    assert all(secret in before for secret in secrets)
    assert any(form in before for form in terms)

    fields = [f"--field=/{field}" for field in ["data/email", "data/street", f"data/{MAIL}"]]
    selection = ["--tag", TAG, *fields, "--field", "/metadata", "--untag", TAG]
    assert erase(tally, *selection, "--yes") == {"matched": 5, "erased": 5}
    after = raw_storage(tally)
    assert [secret for secret in secrets + terms if secret in after] == []
    assert untouched in after
    assert MAIL not in tally("export")

    events = tally.lines("read", "--tag", "user=u1")
    assert [event["data"] for event in events[:4]] == [{"plan": "gold"}] * 4
    assert all(event["erased"] is True and event["tags"] == ["user=u1"] for event in events)
    for key in "alone", "large":
        tally("append", "--key", key, input=keyed[key])
    assert tally.json("check")["events"] == sum(map(len, keyed.values())) + 2


def test_it_says_what_goes_and_only_counts_without_yes(tally):
    tally.append(registered(), *others(1))
    before = tally("export")
    assert tally.run("erase", "--tag", "user=u1") == (
        '{"matched":1,"erased":0}\n',
        "tally: would remove data and metadata from 1 event; all tags stay. Add --yes to do it, "
        "for good.\n",
    )
    assert "no event matches" in tally.run("erase", "--tag", "user=u2")[1]
    assert "has any of that" in tally.run("erase", "--tag", TAG, "--field", "/data/emial")[1]
    assert "every event" in tally.fails(2, "erase", "--yes")
    assert "every event" in tally.fails(2, "erase", "--untag", TAG, "--yes")
    assert "/data/email" in tally.fails(2, "erase", "--type", "T", "--field", "email", "--yes")
    assert tally("export") == before
    assert tally.run("erase", "--tag", TAG, "--untag", TAG, "--yes") == (
        '{"matched":1,"erased":1}\n',
        "tally: removed 1 tag from 1 event; data, metadata and other tags stay\n",
    )
    assert "(erased) {" in tally("read", "--format", "table")


def test_what_is_read_after_an_erasure_can_be_appended_elsewhere(make_tally):
    source, target = make_tally(), make_tally()
    source.append(registered())
    erase(source, "--tag", TAG, "--yes")
    target.append(registered())
    target("append", input=source("read"))
    target("recover")
    assert [("data" in e, "erased" in e) for e in target.lines("read", "--tag", TAG)] == [
        (True, False),
        (False, False),
    ]


@pytest.mark.parametrize("remedy", [["recover"], ["erase", "--tag", TAG, "--untag", TAG, "--yes"]])
def test_an_erasure_that_is_killed_once_it_is_recorded_can_be_finished(tally, remedy):
    tally.append(*[registered()] * 10_000)
    follower = tally.start("read", "--follow", "--type", "tally.Erased")
    eraser = tally.start("erase", "--tag", TAG, "--field", "/data", "--untag", TAG, "--yes")
    assert follower.stdout.readline()
    eraser.send_signal(signal.SIGKILL)
    eraser.wait()
    tally.run(*remedy)
    after = raw_storage(tally)
    assert not any(form in after for form in [MAIL.encode(), *forms_of_term(term_of(TAG))])
    assert tally.json("check")["events"] == 10_003


def test_a_store_of_format_1_must_be_upgraded_and_then_loses_what_its_free_space_held(tally):
    shutil.copy(Path(__file__).parent.parent / "embedded/format-1.db", tally.url)
    tally.append(registered())
    old = sqlite3.connect(tally.url, isolation_level=None)
    old.executescript(
        "PRAGMA secure_delete = OFF; CREATE TABLE freed AS"
        f" SELECT '{STREET}' || hex(zeroblob(2000)) FROM log, (VALUES (1), (2)); DROP TABLE freed"
    )
    old.close()
    assert erase(tally, "--tag", TAG) == {"matched": 1, "erased": 0}
    assert "tally init" in tally.fails(1, "erase", "--tag", TAG, "--yes")
    tally("init")
    erase(tally, "--tag", TAG, "--yes")
    assert STREET.encode() not in raw_storage(tally)
    tally.append(registered())
    tally("check")


@pytest.mark.skipif("TALLY_TEST_DYNAMODB" not in os.environ, reason="needs the emulator")
def test_its_cost_follows_the_events_erased(make_tally):
    def cost(size):
        tally = make_tally("dynamodb")
        tally.append(*others(size // 2), registered(), *others(size // 2))
        errors = tally.run("erase", "--tag", TAG, "--untag", TAG, "--yes", "--stats")[1]
        return json.loads(errors.splitlines()[-1])

    small, large = cost(600), cost(9000)
    assert large["write_units"] < 1.5 * small["write_units"]
    assert large["read_units"] < 2 * small["read_units"]
