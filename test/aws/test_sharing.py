"""Handles share credentials only if every variable that could change them is the same."""

import re
from pathlib import Path

AWS = Path(__file__).resolve().parents[2] / "src" / "aws"


def variables_in(files):
    return {name for file in files for name in re.findall(r'"(AWS_[A-Z0-9_]+)"', file.read_text())}


def test_the_digest_covers_every_variable_that_is_read():
    read = variables_in(AWS.rglob("*.c"))
    assert "AWS_SECRET_ACCESS_KEY" in read
    assert read == variables_in([AWS / "sharing.c"])
