"""The fixture `local_dsql`. pytest loads this by itself once the package is installed."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from .testing import Database, Server, local_server


@pytest.fixture(scope="session")
def tally_postgres() -> Iterator[Server]:
    """The machine's own PostgreSQL, started for this run of the tests."""
    with local_server() as server:
        yield server


@pytest.fixture
def local_dsql(tally_postgres: Server) -> Iterator[Database]:
    """An empty database that has Tally's tables, and keeps to DSQL's rules."""
    with tally_postgres.database() as database:
        yield database
