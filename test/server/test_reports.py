"""The request log, and the store's part of the metrics."""

import json
import os
import signal
import time
from datetime import datetime

TOKEN = "api-secret-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_log_names_each_request_and_holds_nothing_that_a_client_wrote(serve, tally):
    (tally.folder / "tokens").write_text(f"api write {TOKEN}")
    server = serve(tally, "--tokens", "tokens", "--request-log", "log")
    event = {"type": "secret", "tags": ["secret"], "data": "secret"}
    server.ok("POST", "/v1/append", event, BEARER | {"Idempotency-Key": "secret"})
    server.ok("GET", "/v1/read", None, BEARER, tag="secret")
    server.ok("POST", "/v1/counters/secret/next", None, BEARER)
    server.problem(400, "GET", "/v1/read", None, BEARER, secret="secret")
    server.problem(401, "SECRET", "/secret", None, {"Authorization": "Bearer secret"})
    server.stop()

    assert "secret" not in (tally.folder / "log").read_text().lower()
    log = sorted(entries(tally.folder / "log"), key=lambda entry: entry["time"])
    assert [(e.get("method"), e["route"], e["status"], e.get("token")) for e in log] == [
        ("POST", "/v1/append", 200, "api"),
        ("GET", "/v1/read", 200, "api"),
        ("POST", "/v1/counters/{name}/next", 200, "api"),
        ("GET", "/v1/read", 400, "api"),
        (None, "unknown", 401, None),
    ]
    assert [entry.get("code") for entry in log[2:]] == [None, "invalid", "unauthorized"]
    assert (log[0]["client"], log[0]["bytes_in"]) == ("127.0.0.1", len(json.dumps(event)))
    assert log[0]["duration_ms"] > 0
    logged = datetime.fromisoformat(log[0]["time"].replace("Z", "+00:00"))
    assert abs(logged.timestamp() - time.time()) < 600


def test_the_log_may_follow_the_url_on_standard_output(serve, tally):
    server = serve(tally, "--request-log", "-")
    server.ok("GET", "/v1/head")
    assert json.loads(server.process.stdout.readline())["route"] == "/v1/head"


def test_sighup_opens_the_log_anew(serve, tally):
    server = serve(tally, "--request-log", "log")
    (tally.folder / "log").rename(tally.folder / "log.1")
    server.process.send_signal(signal.SIGHUP)
    assert b"reloaded" in server.process.stderr.readline()
    server.ok("GET", "/v1/head")
    server.stop()
    assert [len(entries(tally.folder / name)) for name in ("log.1", "log")] == [0, 1]


def test_a_log_that_nobody_reads_holds_up_no_request_and_counts_its_losses(serve, tally):
    os.mkfifo(tally.folder / "log")
    reader = os.open(tally.folder / "log", os.O_RDONLY | os.O_NONBLOCK)
    server = serve(tally, "--request-log", "log")
    client = server.socket()
    for _ in range(200):
        client.sendall(b"GET /v1/head HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)
        replies = b""
        while replies.count(b'{"head":0}') < 100:
            replies += client.recv(1 << 16)
    assert server.metrics()["tally_request_log_dropped_total"] > 0
    server.stop()
    os.close(reader)


def test_a_log_that_cannot_be_opened_is_refused(tally):
    message = tally.fails(2, "serve", "--listen", "127.0.0.1:0", "--request-log", "no/log")
    assert "request log: No such file" in message


def test_metrics_give_the_head_and_each_lag(any_server):
    any_server.append(*[{"type": "T"}] * 5)
    any_server.ok("PUT", "/v1/checkpoints/mailer", {"position": 2})
    any_server.ok("PUT", "/v1/checkpoints/a%22b%5C%7D%20%C3%A9", {"position": 5})
    metrics = any_server.metrics()
    assert (metrics["tally_store_up"], metrics["tally_head"]) == (1, 5)
    assert metrics['tally_checkpoint_position{checkpoint="mailer"}'] == 2
    assert metrics['tally_checkpoint_lag{checkpoint="mailer"}'] == 3
    assert metrics['tally_checkpoint_lag{checkpoint="a\\"b\\\\} é"}'] == 0


def test_metrics_say_when_the_store_cannot_be_read(server, eventually):
    server.append({"type": "T"})
    for path in server.tally.folder.iterdir():
        path.unlink()
    eventually(lambda: server.metrics()["tally_store_up"] == 0)
    metrics = server.metrics()
    assert (metrics["tally_store_up"], metrics["tally_events_appended_total"]) == (0, 1)
    assert "tally_head" not in metrics
