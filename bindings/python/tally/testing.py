"""For your tests: given, when, then; and a database on the machine's own PostgreSQL."""

from __future__ import annotations

import glob
import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._errors import StorageError, UnsupportedError
from ._given import History, Outcome, given
from ._migrate import migrate

__all__ = ["Database", "History", "Outcome", "Server", "given", "local_dsql", "local_server"]

# Where PostgreSQL's programs are when they are not on the PATH.
_FOLDERS = (
    "/usr/lib/postgresql/*/bin",  # Debian and Ubuntu
    "/opt/homebrew/opt/postgresql*/bin",  # Homebrew on Apple silicon,
    "/usr/local/opt/postgresql*/bin",  # on Intel,
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",  # and on Linux
    "/usr/pgsql-*/bin",  # the PostgreSQL project's RPMs
)

_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 200
default_transaction_isolation = 'repeatable read'
fsync = off
"""
_PORT_ATTEMPTS = 5


@dataclass(frozen=True)
class Database:
    """An empty database that has Tally's tables."""

    url: str
    """For tally.open and tally.migrate, which keep to DSQL's rules there."""

    driver_url: str
    """For psycopg and SQLAlchemy."""


def _find_programs() -> Path:
    """The folder on the PATH that has the server, or else that of the newest version."""
    on_path = shutil.which("pg_ctl")
    candidates = [] if on_path is None else [Path(on_path).resolve().parent]
    installed = [Path(folder) for pattern in _FOLDERS for folder in glob.glob(pattern)]
    candidates += sorted(installed, key=_version_of, reverse=True)
    for folder in candidates:
        if (folder / "postgres").exists():  # a package of client programs has only the others
            return folder
    raise UnsupportedError(
        "PostgreSQL is not installed: run `sudo apt-get install postgresql` or "
        "`brew install postgresql`"
    )


def _version_of(folder: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", folder.parent.name)]


def _owner() -> dict[str, Any]:
    """Whom to run the server as, in subprocess's terms. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    """A PostgreSQL of its own, in a temporary folder and on a loopback port. Get one from
    local_server."""

    def __init__(self, folder: Path) -> None:
        self._programs = _find_programs()
        self._owner = _owner()
        self._folder = folder
        self._password = secrets.token_hex(16)
        self._port = 0

    def _run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        # The user's PGPORT and the like are for another server. On macOS the server needs LC_ALL.
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return subprocess.run(
            [str(self._programs / program), "-D", "data", *arguments],
            cwd=self._folder,
            env=env | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **self._owner,
        )

    def _start(self) -> None:
        (self._folder / "password").write_text(self._password)
        if self._owner:
            for path in self._folder, self._folder / "password":
                os.chown(path, self._owner["user"], self._owner["group"])
        options = "--username=postgres --auth=scram-sha-256 --pwfile=password -E UTF8 --no-sync"
        if (created := self._run("initdb", *options.split())).returncode != 0:
            raise StorageError(f"initdb failed: {created.stderr.strip()}")
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)
        for _ in range(_PORT_ATTEMPTS):  # another program may take the port first
            self._port = _free_port()
            if self._run("pg_ctl", "start", "-l", "log", "-o", f"-p {self._port}").returncode == 0:
                return
        log = (self._folder / "log").read_text(errors="replace")
        raise StorageError(f"PostgreSQL did not start: {log[-1000:]}")

    def _url(self, database: str) -> str:
        return f"postgresql://postgres:{self._password}@127.0.0.1:{self._port}/{database}"

    def _administer(self, statement: str) -> None:
        command = [str(self._programs / "psql"), "-X", "-c", statement]
        env = {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self._port),
            "PGUSER": "postgres",
            "PGPASSWORD": self._password,
        }
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode != 0:
            raise StorageError(f"{statement} failed: {done.stderr.strip()}")

    @contextmanager
    def database(self, directory: str | os.PathLike[str] | None = None) -> Iterator[Database]:
        """A new database, with the migrations of `directory` applied. It is dropped afterwards."""
        name = f"test_{secrets.token_hex(8)}"
        self._administer(f"CREATE DATABASE {name}")
        try:
            database = Database(url=self._url(name) + "?dialect=dsql", driver_url=self._url(name))
            migrate(database.url, directory=directory)
            yield database
        finally:
            self._administer(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def local_server() -> Iterator[Server]:
    """Starts a server, and afterwards stops it and removes its files."""
    # Under root, the server's user may have no way into TMPDIR.
    parent = "/tmp" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="tally-postgres-", dir=parent) as folder:
        server = Server(Path(folder))
        try:
            server._start()
            yield server
        finally:
            server._run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def local_dsql(directory: str | os.PathLike[str] | None = None) -> Iterator[Database]:
    """A server with one database, for use outside pytest."""
    with local_server() as server, server.database(directory) as database:
        yield database
