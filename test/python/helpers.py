import sqlite3
import subprocess
import sys
import textwrap
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

PATIENCE = 120


def types_of(events):
    return [event.type for event in events]


def in_thread(function, *arguments, **options):
    """A future for the call. Its thread is a daemon, so a hang fails one test alone."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def start_script(source, *arguments):
    command = [sys.executable, "-u", "-c", textwrap.dedent(source), *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    """The lines that a script has yet to print. It must end well."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    assert "Traceback" not in errors, errors
    return output.splitlines()


def run_script(source, *arguments):
    return finish(start_script(source, *arguments))


@contextmanager
def write_lock(path):
    """Holds an embedded store's write lock from another process."""
    holder = start_script(
        """
        import sqlite3, sys
        database = sqlite3.connect(sys.argv[1])
        database.execute("BEGIN IMMEDIATE")
        print("locked")
        sys.stdin.read()
        """,
        path,
    )
    try:
        assert holder.stdout.readline() == "locked\n"
        yield
    finally:
        finish(holder)


def alter(path, statement):
    """Changes a closed store behind Tally's back."""
    database = sqlite3.connect(path)
    with database:
        database.execute(statement)
    database.close()
