"""The commands of the systemd unit and the Dockerfile, run here without systemd or Docker."""

import json
import re
import signal
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "packaging" / "server"
TOKEN = "api-secret-0123456789"


def unit_words():
    return re.search(r"^ExecStart=tally (.*)", (FOLDER / "tally.service").read_text(), re.M)[
        1
    ].split()


def container_words():
    return json.loads(re.search(r"^CMD (.*)", (FOLDER / "Dockerfile").read_text(), re.M)[1])


@pytest.mark.parametrize("words", [unit_words(), container_words()], ids=["systemd", "docker"])
def test_the_command_serves_with_tokens_logs_and_survives_a_reload(serve, tally, words):
    (tally.folder / "tokens").write_text(f"api write {TOKEN}")
    line = " ".join(words).replace("/etc/tally/", "")
    options = re.sub(r"^serve|--listen \S+|\$TALLY_OPTIONS", "", line).split()
    server = serve(tally, *options)
    server.problem(401, "GET", "/v1/head")
    assert json.loads(server.process.stdout.readline())["status"] == 401
    server.process.send_signal(signal.SIGHUP)
    assert b"reloaded" in server.process.stderr.readline()
    server.ok("POST", "/v1/append", {"type": "T"}, {"Authorization": f"Bearer {TOKEN}"})
