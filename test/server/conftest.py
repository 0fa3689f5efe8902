"""`server` is `tally serve` on a free loopback port; `any_server` is that on each engine."""

import http.client
import json
import socket
import ssl
from urllib.parse import urlencode, urlsplit

import pytest

PATIENCE_S = 120
JSON = {"Content-Type": "application/json"}


def encode(body):
    return body if body is None or isinstance(body, bytes) else json.dumps(body).encode()


class Reply:
    def __init__(self, connection):
        self.connection = connection
        self.raw = connection.getresponse()
        self.status = self.raw.status
        self.headers = self.raw.headers

    def read(self):
        self.text = self.raw.read().decode()
        self.connection.close()
        return self

    @property
    def json(self):
        return json.loads(self.text)

    def message(self):
        """The fields of the next server-sent event, or None at the end of the stream."""
        fields = {}
        while line := self.raw.readline().decode().rstrip("\n"):
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name in ("id", "data") else value
        return fields or None

    def event(self):
        """The next one that has data."""
        while (message := self.message()) and "data" not in message:
            pass
        return message


class Server:
    def __init__(self, tally, options):
        self.tally = tally
        self.process = tally.start("serve", "--listen", "127.0.0.1:0", *options)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.url = urlsplit(json.loads(line)["url"])
        self.connections = []
        self.headers = {}  # for every request
        self.signalled = False
        self.log = None

    def connect(self):
        options = {"timeout": PATIENCE_S}
        kind = http.client.HTTPConnection
        if self.url.scheme == "https":
            options["context"] = ssl.create_default_context(cafile=self.tally.folder / "cert.pem")
            kind = http.client.HTTPSConnection
        self.connections.append(kind(self.url.netloc, **options))
        return self.connections[-1]

    def socket(self, text=""):
        """A bare connection that has sent `text`, with CRLF for its line ends."""
        made = socket.create_connection((self.url.hostname, self.url.port), PATIENCE_S)
        self.connections.append(made)
        made.sendall(text.replace("\n", "\r\n").encode())
        return made

    def send(self, method, path, body=None, headers=None, **parameters):
        """Sends a request, and gives its connection. A header that is None is left out."""
        headers = {**(JSON if method in ("POST", "PUT") else {}), **self.headers, **(headers or {})}
        connection = self.connect()
        connection.request(
            method,
            path + ("?" + urlencode(parameters, doseq=True) if parameters else ""),
            encode(body),
            {name: value for name, value in headers.items() if value is not None},
        )
        return connection

    def reply(self, connection):
        return Reply(connection)

    def open(self, *request, **parameters):
        return Reply(self.send(*request, **parameters))

    def request(self, *request, **parameters):
        return self.open(*request, **parameters).read()

    def ok(self, *request, **parameters):
        reply = self.request(*request, **parameters)
        assert reply.status == 200, reply.text
        return reply.json

    def problem(self, status, *request, **parameters):
        reply = self.request(*request, **parameters)
        assert (reply.status, reply.json.get("status")) == (status, status), reply.text
        assert reply.headers["Content-Type"] == "application/problem+json"
        return reply.json

    def append(self, *entries):
        return self.ok("POST", "/v1/append", entries)

    def types(self, **parameters):
        return [event["type"] for event in self.ok("GET", "/v1/read", **parameters)["events"]]

    def metrics(self):
        lines = self.request("GET", "/metrics").text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def stop(self):
        """Asserts a clean end, and gives the log."""
        if self.log is None:
            if not self.signalled:
                self.terminate()
            self.log = self.process.communicate(timeout=PATIENCE_S)[1].decode()
            assert self.process.returncode == 0, self.log
        return self.log

    def terminate(self):
        self.signalled = True
        self.process.terminate()


@pytest.fixture
def serve(make_tally):
    servers = []

    def start(tally, *options):
        servers.append(Server(tally, options))
        return servers[-1]

    yield start
    for server in servers:
        for connection in server.connections:
            connection.close()
        server.stop()


@pytest.fixture
def server(serve, tally):
    return serve(tally)


@pytest.fixture
def any_server(serve, any_tally):
    return serve(any_tally)
