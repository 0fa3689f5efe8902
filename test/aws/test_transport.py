"""libcurl as the transport, against servers on loopback."""

import socket
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from aws_probe import PATIENCE, START, in_turn

OK = (200, "ok")


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server's context and its certificate, which is good for 127.0.0.1 alone."""
    folder = tmp_path_factory.mktemp("tls")
    command = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context, folder / "cert.pem"


@pytest.fixture
def probe(start):
    return start().open()


@pytest.fixture
def stall():
    """An answer that does not come before the test's end."""
    over = threading.Event()
    yield lambda request: over.wait() and b""
    over.set()


def test_a_reply_comes_with_its_headers(probe, serve):
    headers = {"x-amz-crc32": 2**32 - 1, "x-amzn-RequestId": "R1"}
    server = serve(
        in_turn((400, "no", ("Date", "Thu, 01 Jan 2026 00:00:00 GMT"), *headers.items()))
    )
    reply = probe.send(server.url, body="é", headers={"X-Amz-Target": "T"})
    assert (reply.outcome, reply.status, reply.body) == ("answered", "400", "no")
    assert (int(reply.crc32), reply.request_id) == (2**32 - 1, "R1")
    assert int(reply.date_us) == START.timestamp() * 1e6
    assert (server.requests[0].body, server.requests[0].headers["X-Amz-Target"]) == ("é", "T")


def test_one_connection_serves_requests_of_every_kind_in_turn(probe, serve):
    server = serve(lambda request: (200, request.body))
    kinds = [("POST", "x" * 2_000_000), ("GET", ""), ("PUT", ""), ("POST", "y"), ("GET", "")]
    for method, body in kinds:
        assert probe.send(server.url, method=method, body=body).body == body
    assert [(request.method, request.body) for request in server.requests] == kinds
    assert len({request.port for request in server.requests}) == 1
    assert "Expect" not in server.requests[0].headers


def test_a_run_has_its_requests_in_flight_at_once_and_keeps_the_connections(probe, serve):
    barrier = threading.Barrier(16, timeout=PATIENCE)
    server = serve(lambda request: (200, str(barrier.wait())))
    for _ in range(2):
        assert {int(r.body) for r in probe.send_many(server.url, count=16)} == set(range(16))
    assert len({request.port for request in server.requests}) == 16


@pytest.mark.parametrize(("threads", "count"), [(1, 150), (8, 10)])
def test_each_request_gets_its_own_reply(probe, serve, threads, count):
    server = serve(lambda request: (200, request.headers["X-Index"]))
    replies = probe.send_many(server.url, threads=threads, count=count)
    assert [int(reply.body) for reply in replies] == list(range(threads * count))
    assert len({request.port for request in server.requests}) <= threads * 64


def test_a_request_whose_reused_connection_closes_is_not_sent_again(probe, serve):
    server = serve(in_turn(OK, b"", OK))
    assert [probe.send(server.url).outcome for _ in range(2)] == ["answered", "unanswered"]
    assert len(server.requests) == 2
    assert probe.send(server.url).body == "ok"


def test_a_refused_connection_means_not_sent(probe):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        reply = probe.send(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert (reply.outcome, reply.lasting) == ("not_sent", "0")
    assert "connect" in reply.failure


@pytest.mark.parametrize(
    ("answer", "failure", "lasting"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "bytes", "0"),
        ((200, "", ("x-amz-crc32", 2**32)), "not a checksum", "0"),
        ((200, "x" * (4 * 2**20 + 1)), "body is longer than", "1"),
        ((200, "", *[("X-Filler", "x" * 1000)] * 70), "head is longer than", "1"),
    ],
    ids=["cut short", "checksum", "long body", "long head"],
)
def test_a_broken_reply_is_no_answer(probe, serve, answer, failure, lasting):
    reply = probe.send(serve(in_turn(answer)).url)
    assert (reply.outcome, reply.lasting) == ("unanswered", lasting)
    assert failure in reply.failure


def test_a_silent_server_runs_into_the_timeout(probe, serve, stall):
    probe.set(timeout=0.1)
    reply = probe.send(serve(stall).url)
    assert reply.outcome != "answered"
    assert "time" in reply.failure.lower()


def test_one_silent_connection_ends_all_that_were_kept(probe, serve, stall):
    barrier = threading.Barrier(8, timeout=PATIENCE)
    server = serve(lambda request: (200, str(barrier.wait())))
    probe.send_many(server.url, threads=4, count=2)
    dead = {request.port for request in server.requests}
    server.answer = lambda request: stall(request) if request.port in dead else OK

    probe.set(timeout=2)
    reply = probe.send(server.url)
    assert reply.outcome == "unanswered"
    assert "a kept connection was silent" in reply.failure
    probe.set()
    assert [r.body for r in probe.send_many(server.url, threads=4, count=2)] == ["ok"] * 8
    assert len(server.requests) == 8 + 1 + 8


def test_a_new_connection_may_be_silent_for_its_whole_timeout(probe, serve, stall):
    probe.set(timeout=1)
    assert "timed out" in probe.send(serve(stall).url).failure


def test_connections_are_not_kept_across_a_sleep_of_the_machine(probe, serve):
    server = serve(in_turn(OK))
    for seconds in (0, 10, 600):
        probe.set(seconds)
        probe.send(server.url)
    first, second, third = (request.port for request in server.requests)
    assert first == second != third


def test_an_unanswered_connect_is_given_up_early_as_not_sent(probe):
    """A listener whose queue is full drops further connects without a word."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        probe.set(timeout=2)
        reply = probe.send(f"http://127.0.0.1:{full.getsockname()[1]}")
    assert (reply.outcome, reply.lasting) == ("not_sent", "0")
    assert "did not answer a connect" in reply.failure


def test_a_cancelled_run_tells_that_its_request_may_have_arrived(probe, serve, stall):
    server = serve(lambda request: probe.cancel_path.touch() or stall(request))
    reply = probe.send(server.url)
    assert (reply.run, reply.outcome) == ("cancelled", "unanswered")
    probe.cancel_path.unlink()
    assert probe.send(serve(in_turn(OK)).url).body == "ok"


def test_a_redirect_is_not_followed(probe, serve):
    other = serve(in_turn(OK))
    assert probe.send(serve(in_turn((307, "", ("Location", other.url)))).url).status == "307"
    assert other.requests == []


def test_a_header_with_a_line_break_sends_nothing(probe, serve):
    server = serve(in_turn(OK))
    reply = probe.send(server.url, headers={"X-A": "a\r\nX-B: b"})
    assert (reply.run, reply.outcome, server.requests) == ("invalid", "not_sent", [])


def test_the_proxy_variables_apply(start, serve):
    server, proxy = serve(in_turn(OK)), serve(in_turn((200, "proxied")))
    assert start(http_proxy=proxy.url).open().send(server.url).body == "proxied"
    assert start(http_proxy=proxy.url, no_proxy="127.0.0.1").open().send(server.url).body == "ok"


@pytest.mark.parametrize("form", ["http://me:hunter#2@{}", "htp://me:hunter2@{}"])
def test_a_malformed_proxy_is_named_without_its_password(start, serve, form):
    server, proxy = serve(in_turn(OK)), serve(in_turn(OK))
    reply = start(http_proxy=form.format(proxy.url.removeprefix("http://"))).open().send(server.url)
    assert "hunter" not in reply.failure
    assert "https_proxy" in reply.failure
    assert (reply.outcome, server.requests, proxy.requests) == ("not_sent", [], [])


def test_tls_serves_a_trusted_certificate_on_a_reused_connection(start, serve, tls):
    server = serve(in_turn(OK), tls[0])
    probe = start(AWS_CA_BUNDLE=tls[1]).open()
    assert [probe.send(server.url).body for _ in range(2)] == ["ok", "ok"]
    assert server.requests[0].port == server.requests[1].port
    assert start(f"[default]\nca_bundle = {tls[1]}").open().send(server.url).body == "ok"


def test_the_certificates_come_from_the_first_place_that_names_them(start, serve, tls):
    assert "BEGIN CERTIFICATE" in Path(start().open().ca_bundle).read_text()
    server = serve(in_turn(OK), tls[0])
    assert start(SSL_CERT_FILE=tls[1]).open().send(server.url).body == "ok"
    config = "[default]\nca_bundle = second"
    assert start(config, SSL_CERT_FILE="third").open().ca_bundle == "second"
    assert start(config, AWS_CA_BUNDLE="first").open().ca_bundle == "first"


@pytest.mark.parametrize("fault", ["untrusted", "wrong name", "no bundle"])
def test_nothing_is_sent_to_a_server_that_is_not_verified(start, serve, tls, fault):
    server = serve(in_turn(OK), tls[0])
    bundle = {"untrusted": None, "wrong name": tls[1], "no bundle": "no-such-file"}[fault]
    url = server.url.replace("127.0.0.1", "localhost") if fault == "wrong name" else server.url
    reply = start(AWS_CA_BUNDLE=bundle).open().send(url)
    assert (reply.outcome, reply.lasting, server.requests) == ("not_sent", "1", [])
    assert "certificate" in reply.failure
