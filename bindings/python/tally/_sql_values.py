"""Between Python's values and PostgreSQL's text. What a value could not hold exactly stays text."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID

from ._json import Decoder, Json
from ._typed import dumps

_Decode: TypeAlias = Callable[[str], Any]


def _encode_element(item: object) -> str:
    if item is None:
        return "NULL"
    if isinstance(item, (list, tuple)):
        return encode(item)
    return '"' + encode(item).replace("\\", "\\\\").replace('"', '\\"') + '"'


def encode(value: object) -> str:
    """The text of a parameter that is not None."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, Mapping, Json)):
        return dumps(value)
    if isinstance(value, float):
        return float.__repr__(value)
    if isinstance(value, (Decimal, UUID)):
        return str(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return "\\x" + value.hex()
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value.astimezone(timezone.utc).isoformat()  # a plain timestamp ignores the offset
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.days:+} days +{value.seconds}.{value.microseconds:06} seconds"
    if isinstance(value, (list, tuple)):
        # "{}" would pass for an empty object in a JSON column. Only an array takes \f as space.
        return "{" + (",".join(map(_encode_element, value)) or "\f") + "}"
    raise TypeError(f"SQL has no parameter of type {type(value).__name__}")


def _decode_bytes(text: str) -> bytes:
    """Takes either form of the setting bytea_output."""
    if text.startswith("\\x"):
        return bytes.fromhex(text[2:])
    return text.encode().decode("unicode_escape").encode("latin-1")


def _decode_time(kind: type[date] | type[time], text: str) -> date | time | str:
    # Python 3.10 takes only six decimals, and an offset with its minutes.
    padded = re.sub(r"(?<=:\d\d\.)\d+", lambda digits: digits[0].ljust(6, "0"), text)
    padded = re.sub(r"(:[\d.]+[+-]\d\d)$", r"\1:00", padded)
    try:
        return text if text.startswith("24:") else kind.fromisoformat(padded)
    except ValueError:  # infinity, or a year outside 1 to 9999
        return text


_ARRAY_TOKEN = re.compile(r'[{}]|"([^"\\]*(?:\\.[^"\\]*)*)"|[^{},]+', re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


def _decode_array(decode: _Decode, text: str) -> Any:
    if not text.startswith("{"):
        return text  # its first index is not 1
    unclosed: list[list[Any]] = [[]]
    for match in _ARRAY_TOKEN.finditer(text):
        token, quoted = match.group(0, 1)
        if token == "{":
            unclosed.append([])
        elif token == "}":
            closed = unclosed.pop()
            unclosed[-1].append(closed)
        elif token == "NULL":
            unclosed[-1].append(None)
        else:
            unclosed[-1].append(decode(token if quoted is None else _ESCAPE.sub(r"\1", quoted)))
    return unclosed[0][0]


# The OIDs in pg_type of a type and of its array. None stands for the store's JSON decoder.
_TYPES: list[tuple[int, int, _Decode | None]] = [
    (16, 1000, lambda text: text == "t"),  # boolean
    (17, 1001, _decode_bytes),  # bytea
    (18, 1002, str),  # "char"
    (19, 1003, str),  # name
    (20, 1016, int),  # bigint
    (21, 1005, int),  # smallint
    (23, 1007, int),  # integer
    (25, 1009, str),  # text
    (26, 1028, int),  # oid
    (114, 199, None),  # json
    (650, 651, str),  # cidr
    (700, 1021, float),  # real
    (701, 1022, float),  # double precision
    (869, 1041, str),  # inet
    (1042, 1014, str),  # character
    (1043, 1015, str),  # character varying
    (1082, 1182, partial(_decode_time, date)),  # date
    (1083, 1183, partial(_decode_time, time)),  # time
    (1114, 1115, partial(_decode_time, datetime)),  # timestamp
    (1184, 1185, partial(_decode_time, datetime)),  # timestamptz
    (1186, 1187, str),  # interval: a timedelta has no months
    (1266, 1270, partial(_decode_time, time)),  # timetz
    (1700, 1231, Decimal),  # numeric
    (2950, 2951, UUID),  # uuid
    (3802, 3807, None),  # jsonb
]
_SCALARS = {scalar: decode for scalar, _, decode in _TYPES}
_ELEMENTS = {array: scalar for scalar, array, _ in _TYPES}


def decoder_for(oid: int, json: Decoder) -> _Decode:
    if oid in _ELEMENTS:
        return partial(_decode_array, decoder_for(_ELEMENTS[oid], json))
    return _SCALARS.get(oid, str) or json.decode
