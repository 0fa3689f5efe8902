import pytest

import tally


@pytest.fixture
def url(any_tally):
    """An empty store of each engine in turn."""
    return any_tally.url


@pytest.fixture
def store(url):
    with tally.open(url) as opened:
        yield opened


@pytest.fixture
def memory():
    """For claims that no engine has a part in."""
    with tally.open("memory:") as opened:
        yield opened


@pytest.fixture
def path(tmp_path):
    """An empty embedded store."""
    path = tmp_path / "store.db"
    tally.open(path).close()
    return path
