"""Opening, exporting, importing and checking, and the exceptions of the statuses."""

import io
import os
import pickle
import re
import shutil
import signal
from pathlib import Path

import pytest
from helpers import PATIENCE, alter, start_script, write_lock

import tally
from tally import Event

ROOT = Path(__file__).parents[2]


def test_each_status_of_the_header_has_an_exception():
    header = (ROOT / "include/tally/tally.h").read_text()
    statuses = re.search(r"enum tally_status \{(.*?)\}", header, re.DOTALL)[1]
    names = {name.lower() for name in re.findall(r"TALLY_(\w+) =", statuses)}
    assert {kind.status for kind in tally.Error.__subclasses__()} == names - {"ok"}


def test_an_exception_can_go_to_another_process(memory):
    memory.append([Event("A"), Event("B")])
    with pytest.raises(tally.ConflictError) as lost:
        memory.append(Event("C"), tally.Condition(tally.Query(types=["B"])))
    copy = pickle.loads(pickle.dumps(lost.value))
    assert (str(copy), copy.position) == (str(lost.value), 2)


def test_a_store_outlasts_its_handle(tmp_path):
    path = tmp_path / "caf\udce9 1.db"
    with pytest.raises(tally.NotReadyError):
        tally.open(path, must_exist=True)
    with tally.open(path) as store:
        store.append(Event("A"))
    assert list(tmp_path.iterdir()) == [path]
    with tally.open(path, must_exist=True) as store:
        assert store.head() == 1


def test_opening_a_stores_files_while_it_is_open_loses_nothing(path):
    script = """
        import os, signal, subprocess, sys, tally
        store = tally.open(sys.argv[1])
        store.append(tally.Event("A"))
        for suffix in "", "-wal", "-shm":
            open(sys.argv[1] + suffix).close()
        other = "import sys, tally; tally.open(sys.argv[1]).head()"
        subprocess.run([sys.executable, "-c", other, sys.argv[1]], check=True)
        for _ in range(50):
            store.append(tally.Event("B"))
        os.kill(os.getpid(), signal.SIGKILL)
    """
    process = start_script(script, path)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGKILL
    with tally.open(path) as store:
        assert store.check().events == 51


def test_a_copy_without_its_wal_opens_only_if_the_loss_is_accepted(path, tmp_path):
    with tally.open(path) as store:
        store.append(Event("A"))
        copy = shutil.copy(path, tmp_path / "copy.db")
    with pytest.raises(tally.DamagedError, match="-wal"):
        tally.open(copy)
    with tally.open(copy, accept_loss=True) as salvaged:
        assert salvaged.check().events == 0


def test_a_failed_open_says_why(tmp_path):
    for url, error, cause in [
        ("", tally.InvalidError, "empty"),
        (f"{tmp_path}/a\0b", tally.InvalidError, "NUL"),
        ("redis://x", tally.InvalidError, "unknown kind of store"),
        (tmp_path / "missing/a.db", tally.StorageError, "No such file"),
    ]:
        with pytest.raises(error, match=cause):
            tally.open(url)


def test_a_timeout_of_the_store_or_the_call_ends_a_wait(path):
    with tally.open(path, timeout=0) as hasty, tally.open(path, timeout=1e6) as patient:
        with write_lock(path):
            with pytest.raises(tally.BusyError):
                hasty.append(Event("A"))
            with pytest.raises(tally.BusyError):
                patient.counter("n").next(timeout=0.01)
        assert (patient.head(), patient.counters()) == (0, {})


def test_an_export_moves_everything_to_any_engine(memory, store):
    memory.append([Event("A", ["x"], tally.Json("19.90")), Event("B", data=b"\xff")], key="k")
    memory.counter("n").next(7)
    memory.checkpoint("view").advance(1)
    file = io.BytesIO()
    assert memory.export_to(file) == tally.Totals(events=2, counters=1, checkpoints=1, head=2)
    file.seek(0)
    assert store.import_from(file).events == 2

    assert list(store.read()) == list(memory.read())
    assert (store.counters(), store.checkpoints()) == ({"n": 7}, {"view": 1})
    assert store.check().events == 2
    assert store.recover() == tally.Recovery(0, 0, 0, 0)


def test_an_export_is_whole_in_a_file_that_takes_little_at_a_time(memory):
    class Trickle(io.BytesIO):
        def write(self, piece):
            return super().write(piece[:7])

    memory.append(Event("A"))
    file = Trickle()
    memory.export_to(file)
    with tally.open("memory:") as copy:
        assert copy.import_from(io.BytesIO(file.getvalue())).events == 1


def test_an_export_fails_in_a_file_that_would_block(memory):
    memory.append([Event("A", data=bytes(900_000))] * 2)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with open(reader, "rb"), open(writer, "wb", 0) as pipe, pytest.raises(BlockingIOError):
        memory.export_to(pipe)


def test_a_bad_file_fails_a_transfer_and_leaves_the_store_empty(memory):
    file = io.BytesIO()
    with tally.open("memory:") as source:
        source.append(Event("A"))
        source.export_to(file)
        with pytest.raises(TypeError):
            source.export_to(io.StringIO())
    with pytest.raises(TypeError, match="binary mode"):
        memory.import_from(io.StringIO(file.getvalue().decode()))
    with pytest.raises(tally.InvalidError):
        memory.import_from(io.BytesIO(file.getvalue()[:-20]))
    assert memory.head() == 0


def test_damage_is_reported_with_its_findings(path):
    with tally.open(path) as store:
        store.append(Event("A", data="precious"))
        assert store.check(rebuild_index=True) == tally.CheckReport(events=1, head=1)
    path.write_bytes(path.read_bytes().replace(b"precious", b"pernicio"))
    with tally.open(path) as store:
        with pytest.raises(tally.DamagedError) as damage:
            store.check()
        assert damage.value.problems[0] in str(damage.value)
        with pytest.raises(tally.DamagedError):
            list(store.read())


def test_a_newer_format_is_refused(path):
    alter(path, "PRAGMA user_version = 999")
    with pytest.raises(tally.UnsupportedError):
        tally.open(path)


def test_dynamodb_calls_have_a_cost(url, store):
    before = store.cost
    store.counter("n").next()
    assert (store.cost.write_units > before.write_units) == url.startswith("dynamodb:")
