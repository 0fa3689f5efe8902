"""`make dist-check`: the packages of build/dist, used as a user would, with no compiler at hand."""

import os
import shutil
import sys
import uuid

import pytest
from machines import LINUX, TARBALL, Machine, archive_of, link_all_but_build_tools, run, wheel_of

WHOLE_PATH = os.environ["PATH"]


@pytest.fixture(scope="session", autouse=True)
def no_compiler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    link_all_but_build_tools(folder)
    os.environ["PATH"] = str(folder)


@pytest.fixture
def compiler(monkeypatch):
    """For the tests that build a program of their own."""
    monkeypatch.setenv("PATH", WHOLE_PATH)


@pytest.fixture(scope="session", params=LINUX, ids=lambda target: target.architecture)
def machine(request):
    return Machine.of(request.param)


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    """An application that has installed the npm tarball, and nothing else."""
    folder = tmp_path_factory.mktemp("app")
    (folder / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--cache=.npm", "--ignore-scripts", TARBALL, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def site(machine, tmp_path_factory):
    """A folder in which pip has installed the machine's wheel."""
    folder = tmp_path_factory.mktemp("site")
    options = "--no-index", "--only-binary=:all:", f"--platform={machine.target.wheel}"
    pip = sys.executable, "-m", "pip", "install", *options, "--target", folder
    run(*pip, wheel_of(machine.target))
    return folder


@pytest.fixture(scope="session")
def prefix(machine, tmp_path_factory):
    """The machine's archive of the command and the C library, unpacked."""
    folder = tmp_path_factory.mktemp("prefix")
    shutil.unpack_archive(archive_of(machine.target), folder)
    return next(folder.iterdir())


@pytest.fixture(params=["embedded", "dynamodb", "postgres"])
def url(request, machine, prefix, tmp_path):
    name = f"dist_{uuid.uuid4().hex}"
    url = {
        "embedded": tmp_path / "tally.db",
        "dynamodb": f"dynamodb://{name}?endpoint={os.environ['TALLY_TEST_DYNAMODB']}",
        "postgres": f"{os.environ['TALLY_TEST_POSTGRES']}?schema={name}",
    }[request.param]
    machine.run(prefix / "bin/tally", "init", "--store", url)
    return url


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A folder with cert.pem and key.pem, for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("certificate")
    options = "-newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(*f"openssl req -x509 {options} -keyout key.pem -out cert.pem".split(), cwd=folder)
    return folder
