"""Data comes back as the same value, numbers digit for digit."""

import enum
import json
import pickle
from collections import UserDict
from datetime import timedelta
from decimal import Decimal
from email.message import Message
from io import BytesIO

import pytest

import tally
from tally import Event, Json

NUMBERS = ["0.1", "19.90", "1E+3", "-0", "-0.0", "1E+400", "0." + "3" * 40, "9" * 30, "7" * 5000]


def stored(store, data):
    store.append(Event("A", data=data))
    return next(store.read(backwards=True))


@pytest.mark.parametrize("digits", NUMBERS, ids=lambda digits: digits[:12])
def test_a_number_keeps_its_digits_through_python(memory, digits):
    [number] = stored(memory, Json(f"[ {digits} ]")).data
    assert str(number) == f"{number}" == digits
    assert stored(memory, {"copy": number}).raw_data == f'{{"copy":{digits}}}'


def test_ints_and_floats_come_back_as_they_went(memory):
    values = [0, -(2**70), 0.1, 1.0, 1e22, 5e-324, True, False]
    read = stored(memory, values).data
    assert [(type(value), value) for value in read] == [(type(value), value) for value in values]


def test_a_decimal_is_stored_exactly_and_computes_as_a_float(memory):
    price = stored(memory, Decimal("19.90")).data
    assert (price, price + 0.5, Decimal(str(price))) == (19.9, 20.4, Decimal("19.90"))


@pytest.mark.parametrize("digits", ["0.12345678901234567890", "1e400", "1e-400"])
def test_a_number_that_a_float_would_change_is_never_rounded_unasked(memory, digits):
    number = stored(memory, Json(digits)).data
    assert (type(number), number) == (Decimal, Decimal(digits))
    with pytest.raises(TypeError):
        json.dumps(number)


def test_an_int_of_any_length_is_stored(memory):
    assert stored(memory, -(10**5000)).raw_data == "-1" + "0" * 5000


def test_parse_float_chooses_the_type_of_fractions():
    with tally.open("memory:", parse_float=Decimal) as store:
        assert repr(stored(store, [Decimal("19.90"), 2]).data) == "[Decimal('19.90'), 2]"


def test_enums_are_stored_as_their_values(memory):
    number = enum.IntEnum("Size", {"LARGE": 3}).LARGE
    text = enum.Enum("Colour", {"RED": "red"}, type=str).RED
    assert stored(memory, (number, {text: text})).raw_data == '[3,{"red":"red"}]'


def test_null_differs_from_no_data_and_a_copy_keeps_that(memory):
    memory.append([Event("A", ["x"], Json("null"), Json('{"a":1,"a":2}')), Event("B")])
    memory.append(memory.read())
    null, none, null_copy, none_copy = ((e.data, e.raw_data, e.raw_metadata) for e in memory.read())
    assert null == null_copy == (None, "null", '{"a":1,"a":2}')
    assert none == none_copy == (None, None, None)


def test_half_a_surrogate_pair_survives(memory):
    assert stored(memory, {"\ud800": "é\udfff"}).data == {"\ud800": "é\udfff"}


def test_nesting_stops_at_the_limit(memory):
    value = 1
    for _ in range(100):
        value = [value]
    assert stored(memory, value).data == value
    cycle = []
    cycle.append(cycle)
    for deeper in [value], cycle:
        with pytest.raises(tally.InvalidError, match="100 deep"):
            stored(memory, deeper)


@pytest.mark.parametrize("number", [float("nan"), float("-inf"), Decimal("NaN"), Decimal("Inf")])
def test_what_is_no_json_number_is_refused(memory, number):
    with pytest.raises(tally.InvalidError, match="no number"):
        stored(memory, [number])


@pytest.mark.parametrize("value", [{1: "a"}, {1, 2}, [b"bytes"], [Json("1")], Json(b"1"), object()])
def test_what_would_come_back_changed_is_refused(memory, value):
    with pytest.raises(TypeError):
        stored(memory, value)


@pytest.mark.parametrize(
    "value", [OSError("x"), BytesIO(b"x"), Message(), timedelta(), iter([1]), id]
)
def test_an_object_with_no_json_form_is_refused(memory, value):
    with pytest.raises(TypeError, match=type(value).__name__):
        stored(memory, {"deep": [value]})


def test_a_mapping_with_several_values_for_a_key_is_refused(memory):
    class Form(dict):
        def items(self):
            return [(key, self[key][-1]) for key in self]

        def getlist(self, key):
            return self[key]

    class Headers(UserDict):
        def items(self):
            return [(key, value) for key in self for value in self[key]]

    for kind in Form, Headers:
        assert stored(memory, kind(a=[1])).data == {"a": 1}
        with pytest.raises(tally.InvalidError, match="several values for the key 'a'"):
            stored(memory, kind(a=[1, 2]))


def test_an_event_can_go_to_another_process(memory):
    event = stored(memory, Json("[19.90]"))
    copy = pickle.loads(pickle.dumps(event))
    assert {copy} == {event}
    assert tally.dumps(pickle.loads(pickle.dumps(copy.data))) == "[19.90]"
    assert "data=[19.90]" in repr(copy)
