"""No kind of client starves another, and none takes the server past its bound on memory."""

import contextlib
import http.client
import json
import re
import resource
import select
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

APPEND = "POST /v1/append HTTP/1.1\nHost: localhost\nContent-Type: application/json\n"
MIB = 1 << 20
NEVER_MS = 3_600_000


@pytest.fixture(autouse=True)
def many_files():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


def is_unanswered(connection):
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return not poll.poll(0)


def stall(server, path, body=""):
    """Sends a request, takes the headers, and leaves the rest behind a small window."""
    connection = socket.socket()
    server.connections.append(connection)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    connection.settimeout(120)
    connection.connect((server.url.hostname, server.url.port))
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall((head + body).encode())
    return reply_on(connection)


def assert_others_are_served(server):
    assert server.ok("GET", "/health") == {"status": "ok"}
    last = server.append({"type": "Tiny", "tags": ["unrelated"]})["last"]
    assert server.types(tag="unrelated", after=last - 1) == ["Tiny"]
    assert server.ok("POST", "/v1/counters/unrelated/next")["value"] > 0
    assert server.ok("GET", "/v1/counters")["counters"][0]["name"] == "unrelated"


def assert_peak_memory_below(server, mib):
    if not server.tally.is_sanitized and sys.platform == "linux":
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < mib * 1024


def large_events(count, size=999_000):
    return [{"type": "T", "data": f"{n:06}" * (size // 6)} for n in range(count)]


# ---- Waits ----


@pytest.mark.parametrize("names", [1, 300])
def test_pending_waits_hold_up_no_other_wait(serve, tally, eventually, names):
    server = serve(tally, "--timeout-ms", NEVER_MS)
    server.append({"type": "A"})
    server.ok("PUT", "/v1/checkpoints/done", {"position": 1})
    paths = [f"/v1/checkpoints/c{n % names}/wait" for n in range(300)]
    pending = [server.send("GET", path, position=1) for path in paths]
    eventually(lambda: server.metrics()["tally_checkpoint_waits"] == 300)

    assert server.ok("GET", "/v1/checkpoints/done/wait", position=1)["position"] == 1
    problem = server.problem(503, "GET", paths[0], position=1, timeout_ms=20)
    assert "timed out after 20 ms" in problem["detail"]
    assert_others_are_served(server)
    assert all(map(is_unanswered, pending))

    tally("checkpoint", "reset", "c0", 1)  # by another process, so only a poll can tell
    assert server.reply(pending[0]).read().json == {"name": "c0", "position": 1}
    for connection in pending:
        connection.close()
    eventually(lambda: server.metrics()["tally_checkpoint_waits"] == 0)


@pytest.fixture
def dynamodb(make_tally, engines):
    if "dynamodb" not in engines:
        pytest.skip("needs scripts/with-ministack")
    return make_tally("dynamodb")


@contextlib.contextmanager
def open_transaction(tally, abort=False):
    """Another process has a transaction with an event tagged "held", until the block ends."""
    program = tally.program.parent / "test" / "server" / "open_transaction"
    command = [program, f"{tally.url}&lease_ms={NEVER_MS}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"open\n"
        yield
        writer.stdin.write(b"abort" if abort else b"")
    assert writer.returncode == 0


def test_reads_that_wait_for_an_open_transaction_hold_up_nobody(serve, dynamodb):
    server = serve(dynamodb, "--timeout-ms", NEVER_MS)
    with open_transaction(dynamodb):
        waiting = [server.send("GET", "/v1/read", tag="held") for _ in range(260)]
        assert_others_are_served(server)
        assert all(map(is_unanswered, waiting))
    for connection in waiting:
        events = server.reply(connection).read().json["events"]
        assert [event["type"] for event in events] == ["Held"]


def test_the_status_and_stats_stop_short_of_an_open_transaction(serve, dynamodb):
    server = serve(dynamodb)
    server.append({"type": "Below"})
    with open_transaction(dynamodb):
        server.append({"type": "Above"})
        status = server.ok("GET", "/v1/status")
        assert (status["engine"], status["head"], status["unfinished_appends"]) == (
            "dynamodb",
            1,
            1,
        )
        assert server.ok("GET", "/v1/stats", no_wait="true")["types"] == {"Below": 1}
        assert server.ok("GET", "/v1/count", type="Above", since="2020-01-01") == {"count": 1}
    assert server.ok("GET", "/v1/stats")["types"] == {"Above": 1, "Below": 1, "Held": 1}
    assert server.ok("GET", "/v1/status")["unfinished_appends"] == 0


def unless_held(padding=0):
    condition = {"failIfEventsMatch": {"items": [{"types": ["Held"]}]}}
    return (
        json.dumps({"events": [{"type": "Late"}], "condition": condition}).ljust(padding).encode()
    )


def test_appends_that_wait_for_an_open_transaction_hold_up_nobody(serve, dynamodb):
    count, size = 36, 10_000  # more than the threads for this size; the emulator is slow for 512
    server = serve(dynamodb, "--timeout-ms", NEVER_MS)
    with open_transaction(dynamodb):
        waiting = [server.send("POST", "/v1/append", unless_held(size)) for _ in range(count)]
        assert_others_are_served(server)
        server.ok("POST", "/v1/append", b'{"type":"Unrelated"}'.ljust(size))
        assert all(map(is_unanswered, waiting))
    replies = [server.reply(each).read() for each in waiting]
    assert {(reply.status, reply.json["position"]) for reply in replies} == {(409, 1)}
    assert server.types() == ["Held", "Tiny", "Unrelated"]


def test_an_append_behind_an_open_transaction_times_out_or_is_stored_once(serve, dynamodb):
    patient = serve(dynamodb, "--timeout-ms", NEVER_MS)
    hasty = serve(dynamodb, "--timeout-ms", 2000)
    with open_transaction(dynamodb, abort=True):
        waiting = patient.send("POST", "/v1/append", unless_held())
        assert "timed out" in hasty.problem(503, "POST", "/v1/append", unless_held())["detail"]
        assert is_unanswered(waiting)
    assert patient.reply(waiting).read().status == 200
    assert patient.types() == ["Late"]


@pytest.fixture
def postgres(make_tally, engines):
    if "postgres" not in engines:
        pytest.skip("needs scripts/with-postgres")
    return make_tally("postgres")


@contextlib.contextmanager
def locked_counters(tally):
    """A user's transaction holds the row of every counter that exists."""
    url, schema = tally.url.split("?schema=")
    command = ["psql", "-qAtX", "-v", "ON_ERROR_STOP=1", url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        lock = f"SELECT count(*) FROM (SELECT FROM {schema}._blocks_counters FOR UPDATE) AS locked"
        user.stdin.write(f"BEGIN; {lock};\n".encode())
        user.stdin.flush()
        assert int(user.stdout.readline()) > 0
        yield


def test_increments_of_locked_counters_hold_up_no_other_and_are_still_merged(serve, postgres):
    server = serve(postgres, "--timeout-ms", NEVER_MS)
    paths = [f"/v1/counters/{name}/next" for name in ["x", "y"]]
    for path in paths:
        server.ok("POST", path)
    with locked_counters(postgres):
        waiting = [[server.send("POST", path) for _ in range(300)] for path in paths]
        assert_others_are_served(server)
        assert all(is_unanswered(each) for some in waiting for each in some)
        requests = server.metrics()["tally_store_requests_total"]
    for some in waiting:
        assert sorted(server.reply(each).read().json["value"] for each in some) == [*range(2, 302)]
    # Alone, each takes two round trips.
    assert server.metrics()["tally_store_requests_total"] - requests < 2 * 600


def test_increments_that_wait_without_a_thread_time_out(serve, postgres):
    server = serve(postgres, "--timeout-ms", 1500)
    postgres("counter", "next", "x")
    with locked_counters(postgres):
        waiting = [server.send("POST", "/v1/counters/x/next") for _ in range(300)]
        assert {server.reply(each).read().status for each in waiting} == {503}
    assert postgres.json("counter", "next", "x") == 2


def test_large_appends_behind_a_lock_leave_threads_for_small_ones(serve, tally):
    server = serve(tally, "--timeout-ms", NEVER_MS)
    rival = sqlite3.connect(tally.url)
    rival.execute("BEGIN IMMEDIATE")
    sizes = [10, 10_000, 300_000] * 10
    sent = [server.send("POST", "/v1/append", large_events(1, size)) for size in sizes]
    assert server.types() == []
    assert server.problem(400, "POST", "/v1/append", {"type": ""})["code"] == "invalid"
    assert all(map(is_unanswered, sent))
    rival.close()
    assert sorted(server.reply(each).read().json["last"] for each in sent) == list(range(1, 31))


# ---- Slow searches ----


@pytest.fixture
def alternating(tally):
    """Events tagged a and b in turn, so a search for both visits them all and finds the last."""
    pair = b'{"type":"T","tags":["a"]}\n{"type":"T","tags":["b"]}\n'
    tally("append", input=pair * 150_000 + b'{"type":"Both","tags":["a","b"]}')
    return tally


def test_slow_searches_hold_up_nobody_and_still_finish(serve, alternating):
    server = serve(alternating, "--timeout-ms", NEVER_MS)
    searches = [server.send("GET", "/v1/read", tag=["a", "b"]) for _ in range(8)]
    stream = server.send("GET", "/v1/subscribe", tag=["a", "b"])
    assert_others_are_served(server)
    for search in searches:
        assert [event["type"] for event in server.reply(search).read().json["events"]] == ["Both"]
    assert server.reply(stream).event()["id"] == 300_001


def test_a_slow_search_ends_at_the_timeout(serve, alternating):
    server = serve(alternating, "--timeout-ms", 1)
    searches = [server.send("GET", "/v1/read", tag=["a", "b"]) for _ in range(30)]
    for reply in (server.reply(search).read() for search in searches):
        assert (reply.status, "timed out after 1 ms" in reply.text) == (503, True)


def test_slow_conditions_hold_up_no_plain_append(serve, alternating):
    server = serve(alternating, "--timeout-ms", NEVER_MS)
    condition = {"failIfEventsMatch": {"items": [{"tags": ["a", "b"]}]}}
    command = {"events": [{"type": "Late"}], "condition": condition}
    slow = [server.send("POST", "/v1/append", command) for _ in range(8)]
    assert_others_are_served(server)
    assert {server.reply(each).read().json["position"] for each in slow} == {300_001}


# ---- Uploads ----


def test_stalled_uploads_give_way_to_others_and_store_nothing(server):
    size = 16 * MIB
    uploads = [server.socket(f"{APPEND}Content-Length: {size}\n\n") for _ in range(24)]
    for upload in uploads:
        upload.sendall(b'{"type":"Stalled"}'.ljust(size - 1, b"!"))
    assert_others_are_served(server)
    assert server.append(*large_events(7))["last"] == 8
    assert_peak_memory_below(server, 350)

    for upload in reversed(uploads):
        upload.sendall(b"!")
    assert {reply_on(upload).status for upload in uploads} == {400, 503}
    assert server.types(type="Stalled") == []


def test_large_bodies_that_wait_for_the_store_leave_room_for_smaller_ones(serve, tally, eventually):
    size = 3 * MIB
    server = serve(tally, "--timeout-ms", NEVER_MS, "--max-body-bytes", size)
    query = b'{"items":[]}'
    waiting = []

    def add_one_and_see_if_full():
        waiting.append(server.send("POST", "/v1/append", b'{"type":"Large"}'.ljust(size)))
        probe = server.request("POST", "/v1/read", query.ljust(size))
        return probe.status == 503 and sum(map(is_unanswered, waiting)) >= 16

    with contextlib.closing(sqlite3.connect(tally.url)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        eventually(add_one_and_see_if_full)
        for smaller in [100_000, MIB]:
            assert server.ok("POST", "/v1/read", query.ljust(smaller))["events"] == []
    assert sum(server.reply(each).status == 200 for each in waiting) >= 15


# ---- Clients that do not take their replies ----


def test_stalled_subscribers_hold_little_memory_and_miss_nothing(server):
    events = [*large_events(1, 6), *large_events(5)]  # the small one hides what has been fetched
    server.append(*events)
    stalled = [stall(server, "/v1/subscribe") for _ in range(200)]
    assert_others_are_served(server)
    assert server.open("GET", "/v1/subscribe", after=5).event()["id"] == 6
    assert_peak_memory_below(server, 150)
    for reply in stalled[:2]:
        lines = (line for line in reply if line.startswith(b"data: "))
        messages = [json.loads(next(lines)[6:]) for _ in range(8)]
        assert [message["data"] for message in messages[:6]] == [event["data"] for event in events]
        assert (messages[6]["type"], messages[7]) == ("Tiny", {"position": 7})


def test_a_stalled_read_goes_on_exactly_where_it_was(serve, make_tally, engines):
    options = ["", "limit=41", "limit=60&after=3", "backwards=true&limit=70", "before=43"]
    paths = [f"/v1/read?{each}" for each in options]
    expected, stalled = [], []
    for engine in engines:
        server = serve(make_tally(engine))
        server.append(*large_events(40, 9000), *large_events(2), *large_events(40, 9000))
        expected += [server.request("GET", path).text for path in paths]
        stalled += [stall(server, path) for path in paths]
        server.append({"type": "Late"})
    time.sleep(3.2)  # after which the server has freed their cursors and pieces
    assert [reply.read().decode() for reply in stalled] == expected


def test_stalled_readers_hold_little_memory_and_evict_each_other_without_harm(server):
    server.append(*large_events(3))
    expected = server.request("GET", "/v1/read").text.encode()
    stalled = [stall(server, "/v1/read") for _ in range(100)]
    assert_others_are_served(server)
    received = [b""] * 30
    for _ in range(4):
        for n in range(30):
            received[n] += stalled[n].read(MIB)
    assert all(text == expected for text in received)
    assert_peak_memory_below(server, 150)


# ---- Long queries ----


def test_a_query_may_have_100000_items(server):
    server.append({"type": "A", "tags": ["n=99999"]}, {"type": "B", "tags": ["n=100000"]})
    query = {"items": [{"tags": [f"n={n}"]} for n in range(100_000)]}
    assert [event["type"] for event in server.ok("POST", "/v1/read", query)["events"]] == ["A"]
    assert server.open("POST", "/v1/subscribe", query).event()["id"] == 1
    query["items"].append({"tags": ["more"]})
    assert "100000" in server.problem(400, "POST", "/v1/read", query)["detail"]


def test_subscriptions_with_long_queries_leave_room_for_everything_else(server, eventually):
    query = b'{"items":[{"tags":["x"]}]}'
    first = server.open("POST", "/v1/subscribe", query.ljust(16 * MIB))
    assert first.event()["event"] == "caught-up"
    refusal = server.problem(503, "POST", "/v1/subscribe", query.ljust(MIB))
    assert "long queries" in refusal["detail"]
    assert server.ok("POST", "/v1/read", query.ljust(8 * MIB))["events"] == []
    assert server.open("POST", "/v1/subscribe", query.ljust(20_000)).status == 200
    assert server.append(*large_events(2))["last"] == 2
    first.connection.close()
    eventually(lambda: server.open("POST", "/v1/subscribe", query.ljust(MIB)).status == 200)


# ---- The limit on connections ----


@pytest.mark.parametrize("sent", ["", "GET /v1/head HTTP/1.1\nHost: loc"], ids=["idle", "slow"])
def test_connections_without_a_request_give_way(serve, tally, eventually, sent):
    server = serve(tally, "--max-connections", 8, "--idle-timeout-ms", NEVER_MS)
    silent = [server.socket(sent) for _ in range(600)]
    assert server.open("GET", "/v1/subscribe").event()["event"] == "caught-up"
    assert_others_are_served(server)
    closed = select.poll()
    for connection in silent:
        closed.register(connection, select.POLLIN)
    eventually(lambda: len(closed.poll(0)) >= 600 - 8 - 256)


def test_a_connection_between_requests_gives_way(serve, tally, eventually):
    server = serve(tally, "--max-connections", 1, "--idle-timeout-ms", NEVER_MS)
    kept = server.socket("GET /v1/head HTTP/1.1\nHost: localhost\n\n")
    assert reply_on(kept).read() == b'{"head":0}'
    eventually(lambda: server.request("GET", "/v1/head").status == 200)
    assert kept.recv(1) == b""


def test_writes_that_wait_beyond_the_limit_do_not_keep_out_the_health_check(serve, tally):
    server = serve(tally, "--max-connections", 4, "--timeout-ms", NEVER_MS)
    request = f"{APPEND}Expect: 100-continue\nContent-Length: 12\n\n"
    admitted = []
    with contextlib.closing(sqlite3.connect(tally.url)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        while (answer := (each := server.socket(request)).recv(4096)).startswith(b"HTTP/1.1 100"):
            each.sendall(b'{"type":"T"}')
            admitted.append(each)
        assert answer.startswith(b"HTTP/1.1 503")
        assert server.ok("GET", "/health") == {"status": "ok"}
    assert len(admitted) > 100
    assert {reply_on(each).status for each in admitted} == {200}


def test_subscribers_that_fill_the_limit_keep_out_only_their_like(serve, tally):
    server = serve(tally, "--max-connections", 4)
    streams = [server.open("GET", "/v1/subscribe") for _ in range(4)]
    assert all(stream.event()["event"] == "caught-up" for stream in streams)
    assert "4 connections" in server.problem(503, "GET", "/v1/subscribe")["detail"]
    assert_others_are_served(server)
    assert all(stream.event()["data"]["type"] == "Tiny" for stream in streams)
