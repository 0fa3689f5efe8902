"""Fixtures for every test that runs the tally command.

`tally` is the command, bound to a fresh embedded store. `any_tally` repeats its test on each engine
whose server is running (see scripts/with-ministack and scripts/with-postgres).
"""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("TALLY_BUILD", ROOT / "build")) / "tally"
PATIENCE_S = 120

SERVERS = {"dynamodb": "TALLY_TEST_DYNAMODB", "postgres": "TALLY_TEST_POSTGRES"}
ENGINES = ["embedded", *(engine for engine, variable in SERVERS.items() if variable in os.environ)]


class Tally:
    """Runs the command in `folder`, with TALLY_STORE set to `url`."""

    program = PROGRAM
    is_sanitized = "TALLY_SANITIZE" in os.environ

    def __init__(self, folder, url, started):
        self.folder = folder
        self.url = url
        self.started = started
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("TALLY_")}
        self.env["TALLY_STORE"] = url

    def start(self, *arguments, **options):
        """Starts the command with pipes of bytes. It is killed when the test ends."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            [PROGRAM, *(a if isinstance(a, bytes) else str(a) for a in arguments)],
            **{"cwd": self.folder, "env": self.env, **pipes, **options},
        )
        self.started.append(process)
        return process

    def run(self, *arguments, input=b"", status=0, **options):
        """Asserts the exit status, and gives standard output and error as text."""
        if isinstance(input, list):
            input = "".join(json.dumps(value) + "\n" for value in input)
        process = self.start(*arguments, **options)
        data = input.encode() if isinstance(input, str) else input
        out, err = (b"" if s is None else s for s in process.communicate(data, PATIENCE_S))
        assert process.returncode == status, err.decode()
        return out.decode(), err.decode()

    def __call__(self, *arguments, **options):
        """Gives the output of a command that succeeds without a message."""
        out, err = self.run(*arguments, **options)
        assert err == ""
        return out

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, **options))

    def lines(self, *arguments, **options):
        return [json.loads(line) for line in self(*arguments, **options).split("\n")[:-1]]

    def fails(self, status, *arguments, **options):
        """Gives the message of a command that fails without output."""
        out, err = self.run(*arguments, status=status, **options)
        assert not out
        return err

    def append(self, *entries):
        return self.json("append", input=list(entries))

    def types(self, *arguments):
        return [event["type"] for event in self.lines("read", *arguments)]


@pytest.fixture
def make_tally(tmp_path):
    """Makes a Tally on a new store of an engine. An embedded store's file does not exist yet."""
    started = []

    def make(engine="embedded"):
        name = f"t{uuid.uuid4().hex[:12]}"
        if engine == "embedded":
            return Tally(tmp_path, str(tmp_path / f"{name}.db"), started)
        server = os.environ[SERVERS[engine]]
        url = {
            "dynamodb": f"dynamodb://{name}?endpoint={server}",
            "postgres": f"{server}?schema={name}",
        }[engine]
        tally = Tally(tmp_path, url, started)
        tally("init")
        return tally

    yield make
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def tally(make_tally):
    return make_tally()


@pytest.fixture
def engines():
    return ENGINES


@pytest.fixture(params=ENGINES)
def any_tally(request, make_tally):
    return make_tally(request.param)


@pytest.fixture
def eventually():
    """Waits until a function gives something true, and returns that."""

    def wait(condition):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.01)
        return result

    return wait


@pytest.fixture
def full_disk():
    """A file that takes no byte."""
    if sys.platform != "linux":
        pytest.skip("only Linux has /dev/full")
    with open("/dev/full", "wb") as full:
        yield full
