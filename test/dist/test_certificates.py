"""The system's certificate authorities are found where each distribution keeps them.

A program runs in a mount namespace of its own, whose /etc holds nothing but the authority of a TLS
server on loopback. That server hangs up after the handshake.
"""

import os
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
from machines import run
from programs import NODE, PYTHON

AMAZON_LINUX = "/etc/pki/tls/certs/ca-bundle.crt"
ELSEWHERE = "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"
URLS = {
    "dynamodb": "dynamodb://events?region=us-east-1&endpoint=https://127.0.0.1:{}",
    "dsql": "dsql://admin@127.0.0.1:{}?region=us-east-1",
    "postgres": "postgres://user@127.0.0.1:{}/db?sslrootcert=system",
}
REFUSAL = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"
FATAL = b"E\0\0\0\x17SFATAL\0C28000\0Mno\0\0"
IN_EMPTY_ETC = 'mount -t tmpfs none /etc && install -D "$1" "$2" && shift 2 && exec "$@"'

pytestmark = pytest.mark.skipif(
    subprocess.call(["unshare", "-rm", "true"]) != 0, reason="this machine allows no namespaces"
)


class Handshake(socketserver.BaseRequestHandler):
    def handle(self):
        if self.server.is_postgres:
            self.request.recv(8)
            self.request.sendall(b"S")
        with suppress(OSError), self.server.tls.wrap_socket(self.request, True) as connection:
            self.server.was_trusted |= bool(connection.recv(65536))
            connection.sendall(FATAL if self.server.is_postgres else REFUSAL)


@pytest.fixture(params=URLS)
def attempt(request, machine, certificate):
    """Gives whether a program trusts the server, with its authority at `place`, and its output."""

    def attempt(place, *program, **options):
        server.was_trusted = False
        url = URLS[request.param].format(server.server_address[1])
        words = "sh", "-c", IN_EMPTY_ETC, "sh", certificate / "cert.pem", place
        kept = "PATH", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"
        env = {name: os.environ[name] for name in kept}
        output = run("unshare", "-rm", *words, *machine.emulator, *program, url, env=env, **options)
        return server.was_trusted, output

    with socketserver.TCPServer(("127.0.0.1", 0), Handshake) as server:
        server.is_postgres = request.param != "dynamodb"
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate / "cert.pem", certificate / "key.pem")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield attempt
        server.shutdown()


def test_the_command_trusts_the_systems_authorities_and_no_others(attempt, prefix):
    command = prefix / "bin/tally", "read", "--store"
    for place in AMAZON_LINUX, *ELSEWHERE:
        is_trusted, output = attempt(place, *command, status=1)
        assert is_trusted, output
    is_trusted, output = attempt("/etc/unknown.pem", *command, status=1)
    assert not is_trusted and "certificate" in output


def test_the_addons_do_so_beside_their_hosts_openssl(attempt, machine, app, site):
    node = machine.node, "--input-type=module", "-e", NODE
    for program, folder in (node, app), ((machine.python, "-c", PYTHON), site):
        is_trusted, output = attempt(AMAZON_LINUX, *program, cwd=folder)
        assert is_trusted, output
