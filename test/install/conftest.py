import os
import shutil
import uuid

import pytest
from installed import ROOT, make

SOURCES = ["cmake", "docs", "examples", "include", "packaging", "scripts", "src"]


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A copy of the checkout that has never been built."""
    source = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name)
    for name in ["CMakeLists.txt", "LICENSE", "Makefile"]:
        shutil.copy(ROOT / name, source)
    return source


@pytest.fixture(scope="session")
def staged(source, tmp_path_factory):
    """What `make install` and `make package` leave once their build folder is gone."""
    folder = tmp_path_factory.mktemp("staged")
    make(source, "install", "package", f"PREFIX={folder}/first prefix")
    shutil.move(next(source.glob("build/*.deb")), folder)
    shutil.rmtree(source / "build")
    return folder


@pytest.fixture(scope="session")
def prefix(staged):
    return (staged / "first prefix").rename(staged / "moved")


@pytest.fixture
def urls(tmp_path):
    """A new store's URL for each engine."""
    name = f"install_{uuid.uuid4().hex}"
    return {
        "embedded": str(tmp_path / "tally.db"),
        "dynamodb": f"dynamodb://{name}?endpoint={os.environ['TALLY_TEST_DYNAMODB']}",
        "sql": f"{os.environ['TALLY_TEST_POSTGRES']}?schema={name}",
    }


@pytest.fixture(params=["embedded", "dynamodb", "sql"])
def url(request, urls):
    return urls[request.param]
