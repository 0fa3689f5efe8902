"""What a client sees of DSQL, on loopback: TLS, a token for a password, and DSQL's own statements.

The test's PostgreSQL does the work. Every statement is recorded as it came.
"""

import os
import re
import select
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

SSL_REQUEST = struct.pack("!II", 8, 80877103)

SET_UP = """
DROP SCHEMA IF EXISTS sys CASCADE;
CREATE SCHEMA sys;
CREATE TABLE sys.iam_pg_role_mappings (arn TEXT, pg_role_name TEXT);
DO $$ BEGIN CREATE ROLE admin LOGIN SUPERUSER; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
"""
TRANSLATIONS = [
    (rb"INDEX ASYNC", rb"INDEX"),
    (
        rb'AWS IAM GRANT "(\w+)" TO (\S+\')',
        rb"INSERT INTO sys.iam_pg_role_mappings VALUES (\2, '\1')",
    ),
]


def make_certificate(folder, name):
    """Gives the paths of a self-signed certificate for `name`, and of its key."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    where = ["-subj", f"/CN={name}", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run([*request.split(), *where], check=True, capture_output=True)
    return paths


def message(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def error(state, text):
    return message(b"E", f"SFATAL\0C{state}\0M{text}\0\0".encode())


def receive(connection, size):
    data = b""
    while len(data) < size:
        if not (piece := connection.recv(size - len(data))):
            raise ConnectionError
        data += piece
    return data


def receive_body(connection):
    return receive(connection, struct.unpack("!I", receive(connection, 4))[0] - 4)


class Session(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            assert receive(self.request, 8) == SSL_REQUEST
            self.request.sendall(b"S")
            with self.server.tls.wrap_socket(self.request, server_side=True) as client:
                self.log_in(client)

    def log_in(self, client):
        startup = receive_body(client)
        client.sendall(message(b"R", struct.pack("!I", 3)))
        assert receive(client, 1) == b"p"
        role = re.search(rb"user\0(\w+)", startup)[1].decode()
        self.server.logins.append((role, receive_body(client)[:-1].decode()))
        if self.server.refusals:
            client.sendall(error(*self.server.refusals.pop(0)))
            return
        with socket.create_connection(self.server.backend) as backend:
            backend.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            backend.sendall(message(b"", startup))
            while True:
                if client.pending() or client in select.select([client, backend], [], [])[0]:
                    backend.sendall(self.translate(receive(client, 1), receive_body(client)))
                else:
                    client.sendall(message(receive(backend, 1), receive_body(backend)))

    def translate(self, kind, body):
        if kind in b"PQ":
            text = body.split(b"\0")[kind == b"P"].decode()
            self.server.statements.append(text)
            last = text.split(";")[-1]
            if state := self.server.failures.pop(last, None):
                failure = f"DO 'BEGIN RAISE USING ERRCODE = ''{state}''; END'"
                body = body.replace(last.encode(), failure.encode())
            for pattern, replacement in self.server.translations:
                body = re.sub(pattern, replacement, body)
        return message(kind, body)


class Front(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, database, certificate):
        super().__init__(("127.0.0.1", 0), Session)
        self.backend = "127.0.0.1", urlsplit(database.server).port
        self.names = []  # by SNI
        self.logins = []  # (role, password)
        self.statements = []
        self.refusals = []  # (SQLSTATE, text) for the next logins
        self.failures = {}  # last statement of a message: the SQLSTATE that it gets, once
        self.translations = list(TRANSLATIONS)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*certificate)
        self.tls.sni_callback = lambda _, name, __: self.names.append(name)

        rules = Path(os.environ["PGDATA"]) / "pg_hba.conf"
        rules.write_text("host all admin,mapped 127.0.0.1/32 trust\n" + rules.read_text())
        database.sql(SET_UP + "SELECT pg_reload_conf()")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
