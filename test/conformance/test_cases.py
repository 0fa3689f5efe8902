"""Node, Python, the command line and HTTP all behave as cases.json says.

That maps a claim to its steps, which start on an empty embedded store. A step is

    [OPERATION, ARGUMENTS, {"gives": RESULT}]
    [OPERATION, ARGUMENTS, {"fails": STATUS, "says": PART OF THE MESSAGE, DETAIL: VALUE}]
    [OPERATION, ARGUMENTS]                     which must succeed

An operation is a method of the drivers, or of Run. An object in RESULT names only the fields that
matter. Large input is written as {"$repeat": [TEXT, N]}, {"$names": N}, {"$items": N} or
{"$nested": N}, and {"$file": NAME} is a path in the test's folder.
"""

from pathlib import Path

import pytest
from drivers import DRIVERS, CommandLine, Failure
from exact import loads

CASES = loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))


def nested(depth):
    return 1 if depth == 0 else [nested(depth - 1)]


def expand(value, folder):
    match value:
        case {"$repeat": [text, count]}:
            return text * count
        case {"$names": count}:
            return [f"n{index}" for index in range(count)]
        case {"$items": count}:
            return [{"tags": [f"n{index}"]} for index in range(count)]
        case {"$nested": depth}:
            return nested(depth)
        case {"$file": name}:
            return str(folder / name)
        case dict():
            return {key: expand(item, folder) for key, item in value.items()}
        case list():
            return [expand(item, folder) for item in value]
    return value


def assert_matches(actual, expected, unreported):
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, dict):
        for name in expected.keys() - unreported:
            assert_matches(actual[name], expected[name], unreported)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), (actual, expected)
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, unreported)
    else:
        assert actual == expected


class Run:
    """One case on one driver. What its interface does not offer is done with the command line, as
    its users would."""

    def __init__(self, kind, make_tally):
        self.kind = kind
        self.make_tally = make_tally
        self.driver = None
        self.use_new_store()

    def use_new_store(self):
        if self.driver:
            self.driver.close()
        self.command = self.make_tally()
        self.command("init")
        self.driver = self.kind(self.command)

    def replace_in_store(self, old, new):
        self.driver.close()
        self.replace_in_file(self.command.url, old, new)
        self.driver = self.kind(self.command)

    def replace_in_file(self, file, old, new):
        content = Path(file).read_bytes()
        assert old.encode() in content
        Path(file).write_bytes(content.replace(old.encode(), new.encode()))

    def write_file(self, file, text):
        Path(file).write_text(text, encoding="utf-8")

    def cut_file(self, file, by):
        Path(file).write_bytes(Path(file).read_bytes()[:-by])

    def perform(self, operation, arguments):
        if hasattr(self, operation):
            return getattr(self, operation)(**arguments)
        driver = self.driver if self.driver.offers(operation) else CommandLine(self.command)
        if not driver.offers(operation):
            pytest.skip(f"it has no {operation}")
        return driver.perform(operation, arguments)

    def step(self, operation, arguments, expected=None):
        expected = expected or {}
        if "fails" not in expected:
            result = self.perform(operation, arguments)
            assert_matches(result, expected.get("gives", result), self.driver.unreported)
            return
        with pytest.raises(Failure) as caught:
            self.perform(operation, arguments)
        failure = caught.value
        assert expected.pop("fails") in failure.statuses, failure
        assert expected.pop("says", "") in str(failure)
        for part in expected.pop("problems", []):
            assert any(part in problem for problem in failure.details["problems"])
        assert_matches(failure.details, expected, frozenset())


@pytest.mark.parametrize("kind", DRIVERS)
@pytest.mark.parametrize("claim", CASES)
def test_case(claim, kind, make_tally, tmp_path):
    run = Run(kind, make_tally)
    try:
        for number, step in enumerate(CASES[claim], 1):
            print(f"step {number}: {step}")
            run.step(*expand(step, tmp_path))
    finally:
        run.driver.close()
