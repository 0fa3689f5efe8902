"""Builds with parts left out."""

import pytest
from installed import CONSUMER, ROOT, attempt, compile_static, make, needed, run

NAMES = {"embedded": "embedded", "dynamodb": "DynamoDB", "sql": "SQL"}


@pytest.mark.parametrize(
    ("engine", "without", "unneeded"),
    [
        ("embedded", "dynamodb sql server", ["libcurl", "libpq", "libpg_query"]),
        ("dynamodb", "embedded sql", ["libsqlite3", "libpq", "libpg_query"]),
        ("sql", "embedded dynamodb cli", ["libsqlite3"]),
    ],
)
def test_one_engine_works_alone_and_the_others_say_so(
    source, tmp_path, urls, engine, without, unneeded
):
    make(source, "install", f"WITHOUT={without}", f"DESTDIR={tmp_path}", "PREFIX=/opt/tally")
    prefix = tmp_path / "opt/tally"
    assert (prefix / "bin/tally").exists() == ("cli" not in without)
    assert (prefix / "include/tally/sql.h").exists() == (engine == "sql")
    libraries = needed(next(prefix.glob("lib*/libtally.so")))
    assert [name for name in unneeded if name in libraries] == []

    program = compile_static(prefix, CONSUMER, tmp_path / "program")
    assert run(program, urls.pop(engine)) == "1\n"
    for other, url in urls.items():
        assert f"this build of Tally has no {NAMES[other]} engine" in attempt(program, url).stderr

    if "server" in without:
        refusal = attempt(prefix / "bin/tally", "serve", "--store=memory:", "--listen=127.0.0.1:0")
        assert refusal.returncode != 0
        assert "this build of Tally has no" in refusal.stderr


def test_a_misspelt_part_is_refused(source):
    assert "WITHOUT takes any of" in attempt("make", "WITHOUT=postgres", cwd=source).stderr


def test_no_header_depends_on_the_parts():
    """reuse-objects looks only at each object's own source."""
    headers = [*ROOT.glob("src/**/*.h"), *ROOT.glob("include/**/*.h")]
    assert [header for header in headers if "TALLY_WITH_" in header.read_text()] == []
