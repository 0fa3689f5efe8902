"""JSON whose numbers keep their digits. The json module alone cannot write a Decimal, rounds what
it reads to a float, and turns keys that are not strings into strings."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from json.encoder import encode_basestring
from typing import Any

from ._errors import InvalidError
from ._native import MAX_JSON_DEPTH


@dataclass(frozen=True)
class Json:
    """Data or metadata that is JSON text already. It is checked and stored as written."""

    text: str


class Number(float):
    """A number read from JSON that a float holds, but would print differently, such as 19.90.

    It computes as that float. It prints, and is stored again, with its own digits, so
    Decimal(str(number)) is exact.
    """

    _digits: str

    def __new__(cls, digits: str) -> Number:
        number = super().__new__(cls, digits)
        number._digits = str(digits)
        return number

    def __repr__(self) -> str:
        return self._digits


def _read_float(digits: str) -> float | Decimal:
    """Gives a Decimal where a float would change the value, so that nothing rounds it unasked."""
    number = float(digits)
    if repr(number) == digits:
        return number
    try:
        exact = Decimal(digits)
    except InvalidOperation:
        raise InvalidError("a number's exponent is beyond Decimal's: use the raw text") from None
    return Number(digits) if Decimal(repr(number)) == exact else exact


class Decoder(json.JSONDecoder):
    """Gives `parse_float` every number that an int cannot hold as written. `types` has the
    classes of events' data, by the events' type."""

    def __init__(
        self, parse_float: Callable[[str], Any] | None, types: Mapping[str, type] | None = None
    ) -> None:
        self.types = types or {}
        super().__init__(parse_float=parse_float or _read_float, parse_int=self._read_int)

    def _read_int(self, digits: str) -> Any:
        try:
            return self.parse_float(digits) if digits == "-0" else int(digits)
        except ValueError:  # more digits than sys.get_int_max_str_digits()
            return self.parse_float(digits)

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoder, (self.parse_float, self.types)


def _write_number(number: int | float | Decimal) -> str:
    if isinstance(number, Number):
        return repr(number)
    if isinstance(number, int):
        # An int of thousands of digits refuses to be printed.
        return int.__repr__(number) if number.bit_length() < 2000 else str(Decimal(number))
    if not (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)):
        raise InvalidError(f"JSON has no number {number}")
    return str(number) if isinstance(number, Decimal) else float.__repr__(number)


def _refuse_repeated_keys(mapping: Mapping[Any, Any]) -> None:
    """Headers and query strings may have several values for a key, of which JSON would keep one."""
    values_of = getattr(type(mapping), "getlist", None) or getattr(type(mapping), "get_list", None)
    seen = set()
    for key, _ in mapping.items():
        if key in seen or (values_of is not None and len(values_of(mapping, key)) > 1):
            raise InvalidError(f"a {type(mapping).__name__} has several values for the key {key!r}")
        seen.add(key)


class Writer:
    """Writes JSON's own values. _typed.py adds the others."""

    def key(self, key: object) -> str:
        if not isinstance(key, str):
            raise TypeError(f"the keys of a JSON object must be str, not {type(key).__name__}")
        return encode_basestring(key)

    def other(self, value: Any, depth: int) -> str:
        raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}")

    def write(self, value: object, depth: int) -> str:
        if isinstance(value, str):
            return encode_basestring(value)
        if value is None:
            return "null"
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, (int, float, Decimal)):
            return _write_number(value)
        if not isinstance(value, (list, tuple, dict, Mapping)):
            return self.other(value, depth)
        if depth >= MAX_JSON_DEPTH:
            raise InvalidError(f"the value is nested more than {MAX_JSON_DEPTH} deep")
        if isinstance(value, (list, tuple)):
            return "[" + ",".join([self.write(item, depth + 1) for item in value]) + "]"
        if type(value) is not dict:
            _refuse_repeated_keys(value)
        members = [f"{self.key(key)}:{self.write(item, depth + 1)}" for key, item in value.items()]
        return "{" + ",".join(members) + "}"

    def dumps(self, value: object) -> str:
        if isinstance(value, Json):
            if not isinstance(value.text, str):
                raise TypeError(f"Json takes a str, not {type(value.text).__name__}")
            return value.text
        text = self.write(value, 0)
        # Half of a surrogate pair has no UTF-8, but Python's escape for it is also JSON's.
        return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
