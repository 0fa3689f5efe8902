"""symbols.txt records every function that libtally.so.0 has exported. It only grows."""

import re

import pytest
from installed import HERE, library_folder, run

RECORDED = set((HERE / "symbols.txt").read_text().split())


@pytest.fixture(params=[("--dynamic", "libtally.so"), ("--extern-only", "libtally.a")], ids=str)
def exported(request, prefix):
    option, name = request.param
    listing = run("nm", "--defined-only", option, library_folder(prefix) / name)
    return set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE))


def test_no_symbol_goes_away(exported):
    assert RECORDED - exported == set(), "programs that use these would stop loading"


def test_every_symbol_is_recorded(exported):
    assert exported - RECORDED == set(), "add these to test/install/symbols.txt"


def test_the_symbols_are_those_of_the_headers(prefix, exported):
    headers = "".join(path.read_text() for path in (prefix / "include/tally").iterdir())
    assert exported == set(re.findall(r"^TALLY_API [^(]*\b(tally_\w+)\(", headers, re.MULTILINE))
