"""Limits, health, metrics and shutdown."""

import contextlib
import http.client
import itertools
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HEAD = "POST /v1/append HTTP/1.1\nHost: localhost\nContent-Type: application/json\n"
EVENT = b'{"type":"T"}'


def status_of(connection):
    return int(connection.recv(65536).split()[1])


def begin_append(server):
    """Gives a connection on which the server has accepted a request, and waits for its body."""
    connection = server.socket(f"{HEAD}Content-Length: {len(EVENT)}\nExpect: 100-continue\n\n")
    assert status_of(connection) == 100
    return connection


def test_a_body_over_the_limit_is_refused_however_it_comes(serve, tally):
    server = serve(tally, "--max-body-bytes", 100)
    assert status_of(server.socket(f"{HEAD}Content-Length: 101\n\n")) == 413
    assert "100 bytes" in server.problem(413, "POST", "/v1/append", EVENT * 10**6)["detail"]
    chunks = f"c\n{EVENT.decode()}\n" * 9
    assert status_of(server.socket(f"{HEAD}Transfer-Encoding: chunked\n\n{chunks}0\n\n")) == 413
    assert server.ok("POST", "/v1/append", EVENT.ljust(100))["last"] == 1


def test_a_body_may_come_in_chunks_but_only_with_one_idea_of_its_end(server):
    chunks = '5\n{"typ\n7\ne":"T"}\n0\n\n'
    for headers, status in [
        ("Transfer-Encoding: chunked", 200),
        ("Transfer-Encoding: chunked\nContent-Length: 5", 400),
        ("Transfer-Encoding: gzip", 400),
    ]:
        assert status_of(server.socket(f"{HEAD}{headers}\n\n{chunks}")) == status
    assert server.types() == ["T"]


def test_a_body_that_is_cut_short_stores_nothing(serve, tally):
    server = serve(tally, "--timeout-ms", 500)
    server.socket(f"{HEAD}Content-Length: 24\n\n{EVENT.decode()}").close()
    server.socket(f"{HEAD}Transfer-Encoding: chunked\n\nc\n{EVENT.decode()}\n").close()
    server.types()
    server.stop()
    assert server.tally("read") == ""


def test_an_upload_that_is_broken_off_frees_its_connection(serve, tally, eventually):
    server = serve(tally, "--idle-timeout-ms", 3_600_000)
    for start in ["Content-Length: 24\n\n{", "Transfer-Encoding: chunked\n\nc\n{"] * 20:
        upload = server.socket()
        upload.send((HEAD + start).replace("\n", "\r\n").encode(), socket.MSG_MORE)
        upload.close()  # the bytes and their end arrive together
    eventually(lambda: server.metrics()["tally_http_connections"] == 1)


def test_a_client_may_close_its_side_once_it_has_sent_all(server):
    body = EVENT * 20_000
    upload = server.socket(f"{HEAD}Content-Length: {len(body)}\n\n{body.decode()}")
    upload.shutdown(socket.SHUT_WR)
    assert status_of(upload) == 200


def test_headers_that_are_too_long_or_repeated_are_refused(server):
    assert status_of(server.socket(f"GET /v1/read?tag={'x' * 32500} HTTP/1.1\n{'y' * 300}")) >= 400
    keys = "Idempotency-Key: a\nIdempotency-Key: b\n"
    assert status_of(server.socket(f"{HEAD}{keys}Content-Length: 12\n\n{EVENT.decode()}")) == 400


def test_a_blank_in_a_headers_name_is_refused_rather_than_its_key_lost(server):
    request = f"{HEAD}Idempotency-Key : k\nContent-Length: 12\n\n{EVENT.decode()}"
    assert status_of(server.socket(request)) == 400
    assert server.types() == []


@pytest.mark.parametrize(("path", "body"), [("/v1/append", EVENT), ("/v1/counters/n/next", b"{}")])
def test_writes_that_queue_behind_a_lock_time_out_in_the_queue(serve, tally, path, body):
    server = serve(tally, "--timeout-ms", 700)
    rival = sqlite3.connect(tally.url)
    rival.execute("BEGIN IMMEDIATE")
    head = HEAD.replace("/v1/append", path)
    waiting = [server.socket(f"{head}Content-Length: {len(body)}\n\n") for _ in range(900)]
    for connection in waiting:
        connection.sendall(body)
    replies = [http.client.HTTPResponse(connection) for connection in waiting]
    problems = [reply.begin() or json.load(reply) for reply in replies]
    assert {problem["code"] for problem in problems} == {"busy"}
    assert any("behind other requests" in problem["detail"] for problem in problems)
    rival.close()
    assert server.append({"type": "T"})["last"] == 1


def test_writes_that_wait_for_a_lock_hold_up_no_reader(serve, tally):
    server = serve(tally, "--timeout-ms", 600_000)
    server.append(*[{"type": "T", "data": "x" * 1000}] * 100)
    rival = sqlite3.connect(tally.url)
    rival.execute("BEGIN IMMEDIATE")
    waiting = [server.send("POST", "/v1/counters/n/next") for _ in range(300)]
    assert len(server.types()) == 100
    assert server.open("GET", "/v1/subscribe").event()["id"] == 1
    assert server.ok("GET", "/v1/counters") == {"counters": []}
    rival.close()
    assert {server.reply(each).read().json["value"] for each in waiting} == set(range(1, 301))


def test_a_connection_over_the_limit_is_told_so(serve, tally, eventually):
    server = serve(tally, "--max-connections", 2)
    first, _ = begin_append(server), begin_append(server)
    assert "2 connections" in server.problem(503, "GET", "/v1/head")["detail"]
    first.close()
    eventually(lambda: server.request("GET", "/v1/head").status == 200)


def test_one_connection_serves_many_requests_also_after_a_refusal(server):
    connection = server.connect()
    connection.connect()
    first = connection.sock
    server.append(*[{"type": "T", "data": "x" * 1000}] * 100)
    for method, path, status in [
        ("GET", "/nowhere", 404),
        ("PATCH", "/v1/counters/n", 405),
        ("HEAD", "/health", 200),
        ("GET", "/v1/read", 200),
        ("POST", "/v1/counters/n/next", 200),
    ]:
        connection.request(method, path, None, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        reply.read()
        assert (reply.status, connection.sock) == (status, first)
        assert reply.headers["Allow"] == ("GET, PUT, DELETE" if status == 405 else None)


@pytest.mark.parametrize("path", ["/v1/subscribe", "/v1/read"])
def test_nothing_follows_the_headers_that_answer_head(server, path):
    server.append(*[{"type": "T", "data": "x" * 1000}] * 100)
    rest = " HTTP/1.1\nHost: localhost\n"
    connection = server.socket(f"HEAD {path}{rest}\nHEAD /health{rest}Connection: close\n\n")
    replies = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert {reply[:12] for reply in replies} == {b"HTTP/1.1 200", b""}


def test_a_port_in_use_is_named(server):
    message = server.tally.fails(1, "serve", "--listen", server.url.netloc)
    assert f"{server.url.netloc}: Address already in use" in message


def test_health_follows_the_store(any_server, eventually):
    assert any_server.ok("GET", "/health") == {"status": "ok"}
    importer = any_server.tally.start("import")
    importer.stdin.write(b'{"tally_export":2}\n')
    importer.stdin.flush()
    eventually(lambda: any_server.request("GET", "/health").status == 503)
    assert any_server.problem(503, "GET", "/v1/read")["code"] == "not_ready"
    importer.communicate()
    eventually(lambda: any_server.request("GET", "/health").status == 200)


@pytest.mark.parametrize("accident", ["delete", "move", "replace"])
def test_health_fails_once_the_file_is_gone(server, accident, eventually):
    server.append({"type": "T"})
    assert server.request("GET", "/health").status == 200
    file = Path(server.tally.url)
    other = file.with_name("other.db")
    if accident == "delete":
        file.unlink()
    elif accident == "move":
        file.rename(other)
    else:
        server.tally("--store", other, "counter", "next", "n")
        other.rename(file)
    eventually(lambda: server.request("GET", "/health").status == 503)  # a look lasts 1 ms
    assert server.problem(503, "GET", "/health")["code"] == "busy"
    assert server.request("POST", "/v1/append", {"type": "T"}).status >= 500


def test_metrics_count_replies_and_events(server):
    server.append({"type": "A"}, {"type": "B"})
    server.problem(400, "POST", "/v1/append", {})
    server.problem(404, "GET", '/"odd"')
    metrics = server.metrics()
    append = 'method="POST",route="/v1/append"'
    assert metrics[f'tally_http_requests_total{{{append},status="200"}}'] == 1
    assert metrics[f'tally_http_requests_total{{{append},status="400"}}'] == 1
    assert metrics['tally_http_requests_total{method="",route="unknown",status="404"}'] == 1
    assert metrics[f'tally_http_request_duration_seconds_bucket{{{append},le="+Inf"}}'] == 2
    assert metrics["tally_events_appended_total"] == 2
    assert metrics["tally_http_connections"] >= 1


def test_sigterm_finishes_what_was_accepted_and_ends_the_rest(server):
    stream = server.open("GET", "/v1/subscribe")
    stream.event()
    wait = server.send("GET", "/v1/checkpoints/c/wait", position=1)
    idle = server.socket("GET /v1/head HTTP/1.1\nHost: localhost\n\n")
    assert status_of(idle) == 200
    uploading, committing = begin_append(server), begin_append(server)
    rival = sqlite3.connect(server.tally.url)
    rival.execute("BEGIN IMMEDIATE")
    committing.sendall(EVENT)

    server.terminate()
    assert stream.event() is None
    assert server.reply(wait).status == 503
    idle.sendall(b"GET /v1/head HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert status_of(idle) == 503
    rival.close()
    uploading.sendall(EVENT)
    assert (status_of(committing), status_of(uploading)) == (200, 200)
    assert server.stop() == ""
    assert server.tally.types() == ["T", "T"]


def test_sigterm_under_load_stores_exactly_what_it_acknowledges(server):
    def write(writer):
        connection, stored = server.connect(), []
        with contextlib.suppress(ConnectionError):
            for n in itertools.count():
                body = json.dumps({"type": f"{writer}-{n}"}).encode()
                connection.request("POST", "/v1/append", body, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                reply.read()
                stored += [f"{writer}-{n}"] if reply.status == 200 else []
                if (writer, n) == (0, 30):
                    server.terminate()
        return stored

    with ThreadPoolExecutor(8) as writers:
        acknowledged = [type for stored in writers.map(write, range(8)) for type in stored]
    assert server.stop() == ""
    assert sorted(server.tally.types()) == sorted(acknowledged)


def test_sigterm_waits_for_a_stalled_client_no_longer_than_the_timeout(serve, tally):
    server = serve(tally, "--timeout-ms", 300, "--stats")
    stalled = begin_append(server)
    assert "requests" in json.loads(server.stop())
    assert stalled.recv(1) == b""
