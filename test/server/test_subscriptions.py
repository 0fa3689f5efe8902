"""Server-sent events."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest


def type_of(message):
    assert message["id"] == message["data"]["position"]
    return message["data"]["type"]


def test_a_stream_catches_up_says_so_and_goes_on(any_server):
    head = any_server.append({"type": "Old", "tags": ["x"]}, {"type": "Other"})["last"]
    stream = any_server.open("GET", "/v1/subscribe", tag="x")
    assert stream.headers["Content-Type"] == "text/event-stream"
    assert type_of(stream.event()) == "Old"
    assert stream.event() == {"event": "caught-up", "id": head, "data": {"position": head}}
    any_server.append({"type": "Other"}, {"type": "Here", "tags": ["x"]})
    assert type_of(stream.event()) == "Here"
    any_server.tally.append({"type": "Elsewhere", "tags": ["x"]})
    assert type_of(stream.event()) == "Elsewhere"


def test_last_event_id_resumes_and_overrides_after(server):
    server.append(*({"type": type} for type in "ABC"))
    assert type_of(server.open("GET", "/v1/subscribe", after=1).event()) == "B"
    resumed = server.open("POST", "/v1/subscribe", {"items": []}, {"Last-Event-ID": "2"}, after=1)
    assert type_of(resumed.event()) == "C"
    server.problem(400, "GET", "/v1/subscribe", None, {"Last-Event-ID": "x"})
    server.problem(400, "GET", "/v1/subscribe", tag="")


def test_every_subscriber_gets_each_event_once_and_in_order(server):
    server.append(*({"type": "Backlog", "data": "x" * 100} for _ in range(2000)))
    streams, writers = [], []
    for _ in range(4):
        streams.append(server.open("GET", "/v1/subscribe"))
        writers += [server.send("POST", "/v1/append", {"type": "Live"}) for _ in range(25)]
    assert all(server.reply(writer).status == 200 for writer in writers)
    for stream in streams:
        messages = [stream.event() for _ in range(2101)]
        assert [m["id"] for m in messages if "event" not in m] == list(range(1, 2101))


def test_a_stream_goes_on_after_its_database_has_restarted(serve, make_tally, engines):
    if "postgres" not in engines:
        pytest.skip("needs scripts/with-postgres")
    server = serve(make_tally("postgres"))
    stream = server.open("GET", "/v1/subscribe")
    assert stream.event()["event"] == "caught-up"
    subprocess.run([os.environ["TALLY_TEST_POSTGRES_CTL"], "restart", "-m", "fast"], check=True)
    server.append({"type": "After"})
    assert type_of(stream.event()) == "After"


def test_a_client_that_leaves_frees_its_subscription(server, eventually):
    stream = server.open("GET", "/v1/subscribe")
    assert stream.event()["event"] == "caught-up"
    assert server.metrics()["tally_subscribers"] == 1
    stream.connection.close()
    eventually(lambda: server.metrics()["tally_subscribers"] == 0)


def test_a_silent_stream_outlasts_the_idle_timeout_and_shows_how_far_it_is(serve, tally):
    server = serve(tally, "--idle-timeout-ms", 2000)
    stream = server.open("GET", "/v1/subscribe", type="Wanted")
    stream.event()
    server.append({"type": "Other"})
    assert server.socket().recv(1) == b""
    while (beat := stream.message())["id"] == 0:
        pass
    assert beat == {"": "alive", "id": 1}
    server.append({"type": "Wanted"})
    assert type_of(stream.event()) == "Wanted"


def test_1000_idle_subscribers_take_little_memory_and_all_are_served(server):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    streams = [server.open("GET", "/v1/subscribe", type=["All", f"T{n}"]) for n in range(1000)]
    assert all(stream.event()["event"] == "caught-up" for stream in streams)
    for _ in range(50):
        server.append({"type": "Other"})
    server.append({"type": "All"})
    assert all(type_of(stream.event()) == "All" for stream in streams)

    if server.tally.is_sanitized or sys.platform != "linux":
        pytest.skip("only Linux tells the peak of memory, and a sanitizer adds to it")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 100 * 1024
