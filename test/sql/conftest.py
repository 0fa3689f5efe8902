"""A schema of its own for each test, on the server of scripts/with-postgres."""

import os
import subprocess
import uuid
from urllib.parse import quote, urlsplit

import pytest


class Database:
    """`tally` is the command on a schema that does not exist yet."""

    def __init__(self, tally, dialect, pooler=None):
        self.server = os.environ["TALLY_TEST_POSTGRES"]
        self.schema = f"t{uuid.uuid4().hex[:12]}"
        self.dialect = dialect
        self.query = f"?schema={self.schema}" + "&dialect=dsql" * dialect
        self.tally = tally
        self.folder = tally.folder / "migrations"
        self.folder.mkdir()
        tally.env["TALLY_STORE"] = (pooler or self.server) + self.query

    def psql(self, *arguments, **options):
        env = {**os.environ, "PGOPTIONS": f"-c search_path={self.schema}"}
        command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.server, *arguments]
        return subprocess.Popen(command, env=env, text=True, stdout=subprocess.PIPE, **options)

    def sql(self, statements):
        """Gives the rows, as the superuser."""
        with self.psql("-c", statements) as process:
            rows = process.stdout.read().splitlines()
        assert process.returncode == 0
        return rows

    def tables(self):
        return self.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def migrate(self, *arguments, status=0):
        return self.tally.run("migrate", "migrations", *arguments, status=status)

    def applied(self, *arguments):
        """Migrates, and gives the names of the files that ran."""
        return [
            line.removeprefix("tally: applied ")
            for line in self.migrate(*arguments)[1].splitlines()
        ]

    def url_as(self, role):
        self.sql(f"""ALTER ROLE "{role.replace('"', '""')}" PASSWORD 'word'""")
        address = urlsplit(self.server).netloc.split("@")[1]
        return f"postgres://{quote(role, safe='')}:word@{address}/postgres{self.query}"


@pytest.fixture(params=["postgres", "dialect"])
def database(request, tally):
    return Database(tally, request.param == "dialect")


@pytest.fixture
def pooled(tally):
    return Database(tally, False, os.environ["TALLY_TEST_POOLER"])


@pytest.fixture
def dialect(tally):
    return Database(tally, True)


@pytest.fixture
def postgres(tally):
    return Database(tally, False)
