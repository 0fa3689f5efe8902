"""The stores that keep files: how each is filled, copied, driven as a library and served."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from peers import TEPHRA, UMADB
from results import TALLY

START_SECONDS = 60


@dataclass(frozen=True)
class Store:
    name: str
    library: str  # as bench/driver names them
    client: str
    server: tuple[str, ...]  # the command, with {location} and {port} to fill in
    file: str = ""  # in its folder, if it opens a file rather than the folder

    def location(self, folder: Path) -> Path:
        return folder / self.file


def all_stores(build: Path, peers: Path) -> list[Store]:
    address = "127.0.0.1:{port}"
    tally = (f"{build}/tally", "serve", "--store", "{location}", "--listen", address)
    tephra = (f"{peers}/bin/tephra-server", "--data-dir", "{location}", "--bind", address)
    umadb = (f"{peers}/umadb/bin/umadb", "--db-path", "{location}", "--listen", address)
    return [
        Store(TALLY, "tally_bytes", "tally_server", tally, "tally.db"),
        Store(
            TEPHRA,
            f"{peers}/tephra.so:tephra_library",
            f"{peers}/tephra.so:tephra_server",
            (*tephra, "--log", "error"),
        ),
        Store(
            UMADB,
            f"{peers}/umadb.so:umadb_library",
            f"{peers}/umadb.so:umadb_server",
            (*umadb, "--page-cache-max-mb", "2048"),
        ),
    ]


@contextmanager
def copy_of(folder: Path, inside: Path) -> Iterator[Path]:
    """A copy to write to. It is synced, so that no run pays for what came before it."""
    copy = inside / f"copy-of-{folder.name}"
    subprocess.run(["cp", "-r", "--sparse=auto", folder, copy], check=True)
    os.sync()
    yield copy
    shutil.rmtree(copy)


def load_into_cache(folder: Path) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        subprocess.run(["cat", file], stdout=subprocess.DEVNULL, check=True)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def serving(store: Store, folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [word.format(location=store.location(folder), port=port) for word in store.server]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"bench: the server of {store.name} did not start")
                time.sleep(0.05)
            yield Server(port, process)
        finally:
            process.terminate()
