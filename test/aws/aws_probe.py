"""Drives probe.c, and serves it from loopback."""

import base64
import contextlib
import http.server
import os
import re
import subprocess
import threading
from collections import namedtuple
from datetime import datetime, timezone
from pathlib import Path

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
KEYS = {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "secret"}
PATIENCE = 60

Reply = namedtuple("Reply", "run outcome status body crc32 date_us request_id failure lasting")
Request = namedtuple("Request", "method path headers body port")


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")


class Probe:
    """It sees no variable or file of the user's. A variable set to None is left out."""

    def __init__(self, home, variables):
        inherited = {k: v for k, v in os.environ.items() if k == "PATH" or "SAN_OPTIONS" in k}
        variables = {"HOME": home, "AWS_EC2_METADATA_DISABLED": "true", **inherited, **variables}
        self.cancel_path = home / "cancel"
        self.process = subprocess.Popen(
            [Path(os.environ["TALLY_BUILD"], "test/aws_probe"), self.cancel_path],
            env={k: str(v) for k, v in variables.items() if v is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.set()

    def close(self):
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0

    def ask(self, *fields):
        encoded = (base64.b64encode(str(field).encode()) for field in fields)
        self.process.stdin.write(b"\t".join(encoded) + b"\n")
        self.process.stdin.flush()
        status, *results = self.process.stdout.readline().decode().rstrip("\n").split("\t")
        results = [base64.b64decode(result).decode() for result in results]
        if status != "ok":
            raise Failure(status, *results)
        return results

    def set(self, seconds=0, timeout=PATIENCE):
        """Sets the wall clock to `seconds` after START."""
        self.ask("set", int((START.timestamp() + seconds) * 1e6), int(timeout * 1e6))

    def open(self, service="dynamodb", region="us-east-1", endpoint="", profile=""):
        opened = self.ask("open", service, region, endpoint, profile)
        self.region, self.endpoint, self.ca_bundle = opened
        return self

    def sign(self, method="POST", url="https://example.test/", body="", headers=()):
        generation, *pairs = self.ask("sign", method, url, body, *flatten(headers))
        self.generation = int(generation)
        return dict(zip(pairs[::2], pairs[1::2], strict=True))

    def key_id(self):
        return re.search("Credential=([^/]*)/", self.sign()["Authorization"])[1]

    def send_many(self, url, method="POST", body="", headers=(), threads=1, count=1):
        fields = self.ask("send", threads, count, method, url, body, *flatten(headers))
        size = len(Reply._fields)
        return [Reply(*fields[at : at + size]) for at in range(0, len(fields), size)]

    def send(self, url, **options):
        return self.send_many(url, **options)[0]


def flatten(headers):
    return [part for pair in dict(headers).items() for part in pair]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = Request(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if isinstance(answer, bytes):
            self.close_connection = True
            self.wfile.write(answer)
            return
        status, text, *headers = answer
        self.send_response_only(status)
        for name, value in [("Content-Length", len(text.encode())), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PUT = serve

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()


class Server(http.server.ThreadingHTTPServer):
    """`answer(request)` gives (status, text, header...), or bytes to write before hanging up."""

    request_queue_size = 256

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()


def in_turn(*answers):
    """The last answer is repeated."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
