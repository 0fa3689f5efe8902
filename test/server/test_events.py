"""Appends and reads, under /v1 and in the DCB test suite's shape."""

import http.client
import json
import sqlite3
from pathlib import Path

import pytest


def claim(name, type="Claimed"):
    return {
        "events": [{"type": type, "tags": [name]}],
        "condition": {"failIfEventsMatch": {"items": [{"tags": [name]}]}},
    }


def bulk(count):
    return [{"type": "T", "data": f"{n:0200}"} for n in range(count)]


@pytest.fixture
def letters(server):
    tags = {"A": ["x"], "B": ["x", "y"], "C": ["y"], "D": ["a=b &+%é/"], "E": ["x", "y"]}
    server.append(*({"type": type, "tags": tags} for type, tags in tags.items()))
    return server


def test_the_server_and_the_command_line_agree(any_server):
    text = b'{"type":"A","data":[1.10,1e400]}\n{"type":"B","data_base64":"AP8="}\n'
    any_server.ok("POST", "/v1/append", text, {"Content-Type": "application/x-ndjson"})
    page = any_server.request("GET", "/v1/read").text
    assert "[1.10,1e400]" in page
    assert page + "\n" == any_server.tally("read", "--format", "json")
    assert any_server.ok("GET", "/v1/head") == {"head": json.loads(page)["head"]}


def test_a_conflict_names_its_command_and_event(any_server):
    taken = any_server.append(claim("b"))["last"]
    problem = any_server.problem(409, "POST", "/v1/append", [claim("a"), claim("b")])
    assert (problem["code"], problem["command_index"]) == ("conflict", 1)
    assert problem["position"] == taken
    assert any_server.types() == ["Claimed"]


def test_of_rivals_one_wins_and_each_receipt_is_its_own(any_server):
    names = [f"name{n % 8}" for n in range(32)]
    sent = [any_server.send("POST", "/v1/append", claim(x, f"T{n}")) for n, x in enumerate(names)]
    replies = [any_server.reply(connection).read() for connection in sent]
    assert sorted(reply.status for reply in replies) == [200] * 8 + [409] * 24
    won = {r.json["first"]: (f"T{n}", names[n]) for n, r in enumerate(replies) if r.status == 200}
    events = any_server.ok("GET", "/v1/read")["events"]
    assert {event["position"]: (event["type"], *event["tags"]) for event in events} == won
    assert len({name for _, name in won.values()}) == 8


def test_a_position_that_the_log_never_gave_out_is_refused(any_server):
    head = any_server.append({"type": "A"})["last"]
    command = claim("a")
    command["condition"]["after"] = 500
    for request in [
        ("POST", "/v1/append", command),
        ("POST", "/append", command),
        ("GET", "/v1/subscribe?after=500"),
        ("GET", "/v1/subscribe", None, {"Last-Event-ID": "500"}),
        ("PUT", "/v1/checkpoints/c", {"position": 500}),
        ("POST", "/v1/checkpoints/c/advance", {"position": 500}),
    ]:
        assert "500" in any_server.problem(400, *request)["detail"]
    assert any_server.ok("GET", "/v1/read", after=500) == {"events": [], "head": head}


def test_a_key_stores_once(any_server):
    key = {"Idempotency-Key": "k1"}
    first, again = (any_server.request("POST", "/v1/append", claim("a"), key) for _ in range(2))
    assert (first.status, first.json) == (again.status, again.json)
    assert [reply.headers["Idempotent-Replayed"] for reply in (first, again)] == [None, "true"]
    assert (
        "already used" in any_server.problem(400, "POST", "/v1/append", claim("b"), key)["detail"]
    )


def test_own_events_can_be_ignored(server):
    server.problem(409, "POST", "/v1/append", [claim("a")] * 2)
    assert server.ok("POST", "/v1/append", [claim("a")] * 2, ignore_own_events="true")["last"] == 2


@pytest.mark.parametrize(
    ("parameters", "types", "head"),
    [
        ({}, "ABCDE", 5),
        ({"type": ["A", "C"]}, "AC", 5),
        ({"tag": ["x", "y"]}, "BE", 5),
        ({"tag": "a=b &+%é/"}, "D", 5),
        ({"tag": ["x"] * 100}, "ABE", 5),
        ({"query": '{"items":[{"types":["A"]},{"tags":["y"]}]}'}, "ABCE", 5),
        ({"after": 1, "before": 4}, "BC", 3),
        ({"before": 0}, "", 0),
        ({"limit": 2}, "AB", 2),
        ({"limit": 0}, "", 0),
        ({"limit": 2, "backwards": "true", "no_wait": "true"}, "ED", 5),
    ],
)
def test_a_read_gives_its_events_and_head(letters, parameters, types, head):
    page = letters.ok("GET", "/v1/read", **parameters)
    assert ("".join(event["type"] for event in page["events"]), page["head"]) == (types, head)


def test_a_query_too_long_for_a_url_goes_in_the_body(letters):
    items = [{"tags": [f"{n:0100}"]} for n in range(999)] + [{"types": ["C"]}]
    assert letters.ok("POST", "/v1/read", {"items": items})["events"][0]["position"] == 3


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("POST", "/v1/append", b"", "no events"),
        ("POST", "/v1/append", b'{"type":"A"}\n{"tag":[]}', "line 2, column 2: unknown field"),
        ("POST", "/v1/append", b'{"type":"A"}' * 20000 + b"{", "cut short"),
        ("POST", "/v1/append?after=3", b'{"type":"A"}', 'unknown parameter "after"'),
        ("POST", "/v1/read", b"", "expected a query"),
        ("GET", "/v1/read", b'{"items":[]}', "take a body"),
        ("GET", "/v1/read?tags=x", None, '"tags"; this route takes: type tag query'),
        ("GET", "/v1/read?tag", None, "must not be empty"),
        ("GET", "/v1/read?tag=a%00b", None, "control character"),
        ("GET", "/v1/read?tag=%ff", None, "UTF-8"),
        ("GET", "/v1/read?tag=x&query={}", None, "not both"),
        ("GET", "/v1/read?query={}", None, "query: line 1"),
        ("GET", "/v1/read?limit=-1", None, "whole number"),
        ("GET", "/v1/read?limit=1&limit=2", None, "repeated"),
        ("GET", "/v1/read?backwards=yes", None, "true or false"),
        ("GET", '/read?options={"form":1}', None, 'unknown field "form"'),
    ],
    ids=range(16),
)
def test_bad_input_names_its_cause_and_stores_nothing(server, method, path, body, cause):
    assert cause in server.problem(400, method, path, body)["detail"]
    assert server.types() == []


def test_a_large_append_and_a_large_read_are_whole(any_server):
    events = bulk(1500)
    last = any_server.append(*events)["last"]
    reply = any_server.request("GET", "/v1/read")
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert [event["data"] for event in reply.json["events"]] == [event["data"] for event in events]
    lines = any_server.request("GET", "/v1/read", None, {"Accept": "application/x-ndjson"}).text
    assert [*map(json.loads, lines.splitlines())] == [*reply.json["events"], {"head": last}]


def test_a_stalled_reader_holds_up_nobody_and_keeps_its_head(server):
    server.append(*bulk(40000))
    stalled = server.open("GET", "/v1/read")
    assert server.append({"type": "Late"})["first"] == 40001
    page = stalled.read().json
    assert (len(page["events"]), page["head"]) == (40000, 40000)


def test_damage_breaks_a_read_off_and_is_never_taken_for_its_end(serve, tally):
    tally.append(*bulk(2000), {"type": "T", "data": "a precious fact"}, *bulk(20000))
    sqlite3.connect(tally.url).executescript("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
    file = Path(tally.url)
    file.write_bytes(file.read_bytes().replace(b"precious", b"spurious"))
    server = serve(tally)
    with pytest.raises(http.client.IncompleteRead) as broken:
        server.request("GET", "/v1/read")
    assert b"spurious" not in broken.value.partial
    assert server.problem(500, "GET", "/v1/read", after=2000)["code"] == "damaged"
    stream = server.open("GET", "/v1/subscribe")
    *_, last = iter(stream.event, None)
    assert (last["event"], last["data"]["code"]) == ("problem", "damaged")
    assert "/v1/read: " in server.stop()


def test_a_locked_store_is_busy_and_can_still_be_read(serve, tally):
    server = serve(tally, "--timeout-ms", 500)
    rival = sqlite3.connect(tally.url)
    rival.execute("BEGIN IMMEDIATE")
    waiting = [server.send("POST", "/v1/append", claim("a")) for _ in range(5)]
    assert server.types() == []
    for reply in (server.reply(connection).read() for connection in waiting):
        assert (reply.status, reply.json["code"]) == (503, "busy")
        assert reply.headers["Retry-After"] == "1"
    rival.close()


def test_a_dcb_append_is_a_200_whether_or_not_its_condition_holds(any_server):
    answers = [any_server.ok("POST", "/append", claim("a")) for _ in range(2)]
    assert [answer["appendConditionFailed"] for answer in answers] == [False, True]
    assert all(answer["durationInMicroseconds"] > 0 for answer in answers)
    assert [event["tags"] for event in any_server.ok("GET", "/read")] == [["a"]]


@pytest.mark.parametrize(
    ("options", "types"),
    [
        ({}, "ABE"),
        ({"from": 0}, "ABE"),
        ({"from": 2}, "BE"),
        ({"from": 2, "backwards": True}, "BA"),
        ({"from": 0, "backwards": True}, ""),
        ({"from": 2**64 - 1, "backwards": True}, "EBA"),
        ({"from": None, "backwards": True, "limit": 1}, "E"),
        ({"limit": 0}, ""),
    ],
)
def test_a_dcb_read_starts_at_from_in_its_direction(letters, options, types):
    events = letters.ok(
        "GET", "/read", query='{"items":[{"tags":["x"]}]}', options=json.dumps(options)
    )
    assert "".join(event["type"] for event in events) == types
