"""The command on the DynamoDB emulator, through a relay that fails as networks do."""

import http.client
import json
import os
import subprocess
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from aws_probe import PATIENCE, Request, Server, in_turn

Serve = Callable[..., Server]

WRITES = ("UpdateItem", "PutItem", "TransactWriteItems")


def run(table: str, endpoint: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    url = f"dynamodb://{table}?endpoint={endpoint}"
    command = [f"{os.environ['TALLY_BUILD']}/tally", *arguments, "--store", url]
    return subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
    )


def output(table: str, endpoint: str, *arguments: str) -> str:
    result = run(table, endpoint, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def relay(request: Request) -> tuple[int, str]:
    emulator = http.client.HTTPConnection(os.environ["TALLY_TEST_DYNAMODB"].removeprefix("http://"))
    emulator.request("POST", "/", request.body.encode(), dict(request.headers))
    reply = emulator.getresponse()
    answer = reply.status, reply.read().decode()
    emulator.close()
    return answer


class Nat:
    """Falls silent on the connection of the nth write, before or after passing that write on."""

    def __init__(self, nth: int, delivers: bool) -> None:
        self.writes_left = nth
        self.delivers = delivers
        self.over = threading.Event()

    def __call__(self, request: Request) -> Any:
        if request.headers["X-Amz-Target"].endswith(WRITES):
            self.writes_left -= 1
            if self.writes_left == 0:
                if self.delivers:
                    relay(request)
                self.over.wait(2 * PATIENCE)
                return b""
        return relay(request)


@pytest.fixture(autouse=True)
def home(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))


def test_a_connection_that_dies_under_a_write_neither_fails_nor_repeats_it(serve: Serve) -> None:
    emulator = os.environ["TALLY_TEST_DYNAMODB"]

    def trial(kind: str, nth: int, delivers: bool) -> None:
        table, nat = f"tally-test-{uuid.uuid4().hex}", Nat(nth, delivers)
        output(table, emulator, "init")
        try:
            if kind == "counter":
                assert output(table, serve(nat).url, "counter", "next", "n") == "1\n"
                assert output(table, emulator, "counter", "current", "n") == "1\n"
            else:
                output(table, serve(nat).url, "append", "--type", "Once")
                events = output(table, emulator, "read").splitlines()
                assert [json.loads(line)["type"] for line in events] == ["Once"]
            assert nat.writes_left <= 0
        finally:
            nat.over.set()

    writes = [("counter", 1), ("append", 1), ("append", 2)]
    with ThreadPoolExecutor(2 * len(writes)) as pool:
        trials = [
            pool.submit(trial, *write, delivers) for write in writes for delivers in (False, True)
        ]
    for finished in trials:
        finished.result()


def test_an_error_has_its_request_id_and_none_of_the_signed_request(serve: Serve) -> None:
    words = "No match.\n\nThe Canonical String for this request should have been\n'token:hush'"
    body = json.dumps({"__type": "x#InvalidSignatureException", "message": words})
    service = serve(in_turn((400, body, ("x-amzn-RequestId", "R-1"))))
    message = run("events", service.url, "read").stderr
    assert "InvalidSignatureException: No match. (request id R-1)" in message
    assert "hush" not in message


def test_an_arn_names_the_same_table_as_its_name() -> None:
    emulator, name = os.environ["TALLY_TEST_DYNAMODB"], f"tally-test-{uuid.uuid4().hex}"
    arn = f"arn:aws:dynamodb:us-east-1:123456789012:table/{name}"
    output(arn, emulator, "init")
    output(arn, emulator, "append", "--type", "A", "--tag", "x")
    assert json.loads(output(name, emulator, "read"))["type"] == "A"
    assert json.loads(output(arn, emulator, "read", "--tag", "x"))["type"] == "A"
