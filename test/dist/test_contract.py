"""The project's own suites, on what the packages hold."""

import os
import sys

import pytest
from binaries import ROOT, build
from machines import TARBALL, run

SUBJECTS = {
    "embedded": ("contract_embedded", "file"),
    "dynamodb": ("contract_dynamodb", "ministack"),
    "postgres": ("sql_contract", "postgres"),
}


@pytest.mark.parametrize("engine", SUBJECTS)
def test_the_contract_holds(machine, engine, compiler):
    """The suite is linked with the same objects and static libraries as the packages."""
    program, subject = SUBJECTS[engine]
    (path,) = (p for p in build(machine.target, program).rglob(program) if p.is_file())
    assert "[  PASSED  ]" in machine.run(path, subject)


@pytest.fixture(scope="module")
def as_built(machine, prefix, site, tmp_path_factory):
    """The environment in which the suites take the packages for those of a developer's build."""
    if machine.emulator:
        pytest.skip("these suites start hundreds of programs, which qemu is too slow for")
    folder = tmp_path_factory.mktemp("build")
    (folder / "tally").symlink_to(prefix / "bin/tally")
    path_file = folder / "test/node/app.path"
    path_file.parent.mkdir(parents=True)
    run(ROOT / "test/node/app", "install", path_file, TARBALL)
    yield os.environ | {"TALLY_BUILD": str(folder), "PYTHONPATH": str(site)}
    run(ROOT / "test/node/app", "remove", path_file)


@pytest.mark.parametrize(
    "suite", ["conformance/test_cases.py", "sql/test_dsql.py", "sql/test_dsql_rules.py"]
)
def test_the_packages_pass_the_suites_of_a_developers_build(as_built, suite):
    """Those of SQL, because the packages have their own versions of libpq and of its parser."""
    pytest = sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider"
    run(*pytest, ROOT / "test" / suite, "-k", "not contract_suite", env=as_built)


@pytest.mark.parametrize(
    ("suite", "server"),
    [
        ("loading.test.js", None),
        ("lifetime.test.js", None),
        ("sql-transaction.test.js", "TALLY_TEST_POSTGRES"),
    ],
)
def test_the_addon_works_without_deep_binding(as_built, suite, server):
    """Node's suites choose their engine by the server that they are told of."""
    others = {"TALLY_TEST_DYNAMODB", "TALLY_TEST_POSTGRES"} - {server}
    env = {name: value for name, value in as_built.items() if name not in others}
    path_file = f"{as_built['TALLY_BUILD']}/test/node/app.path"
    run(ROOT / "test/node/app", "test", path_file, suite, env=env)
