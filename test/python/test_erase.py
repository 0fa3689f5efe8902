"""What Python adds to an erasure. The conformance cases have the rest."""

from dataclasses import dataclass

import pytest

import tally

ADA = tally.match.tags(user="ada")


@dataclass
class SignedUp:
    email: str
    plan: str


def test_an_event_that_no_longer_fits_its_class_gives_what_is_left():
    with tally.open("memory:", types=[SignedUp]) as store:
        store.append(
            tally.Event("SignedUp", tags=["user=ada"], data=SignedUp("ada@example.org", "gold"))
        )
        assert [event.erased for event in store.read(ADA)] == [False]
        assert store.erase(ADA, fields=["/data/email"], yes=True) == tally.ErasureReport(1, 1)
        [event] = store.read(ADA)
        assert (event.data, event.erased, dict(event)["erased"]) == ({"plan": "gold"}, True, True)


@pytest.mark.parametrize(
    "options", [{"fields": []}, {"untag": iter([])}, {"fields": "/data"}, {"yes": "no"}]
)
def test_what_could_erase_more_than_was_meant_is_refused(memory, options):
    memory.append(tally.Event("SignedUp", tags=["user=ada"], data=1))
    with pytest.raises((tally.InvalidError, TypeError)):
        memory.erase(ADA, **{"yes": True, **options})
    assert [event.data for event in memory.read()] == [1]
