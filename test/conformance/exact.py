"""JSON whose numbers are compared digit for digit, and without any of Tally's own code."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Digits:
    """A number with a fraction or an exponent."""

    text: str


def loads(text):
    return json.loads(text, parse_float=Digits)


def load_lines(text):
    return [loads(line) for line in text.split("\n") if line]


def dumps(value, digits=lambda number: number.text):
    if isinstance(value, Digits):
        return digits(value)
    if isinstance(value, list):
        return "[" + ",".join(dumps(item, digits) for item in value) + "]"
    if isinstance(value, dict):
        members = (f"{json.dumps(key)}:{dumps(item, digits)}" for key, item in value.items())
        return "{" + ",".join(members) + "}"
    return json.dumps(value)
