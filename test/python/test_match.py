from datetime import date
from uuid import UUID

import pytest

import tally
from tally import Query, match, tags


def test_it_builds_what_was_said():
    assert tags("urgent", {"a-b": 1}, id=UUID(int=0), paid=True, day=date.min, given="x") == (
        *("urgent", "a-b=1", f"id={UUID(int=0)}", "paid=true", "day=0001-01-01", "given=x"),
    )
    assert match.types("A", [date]).tags(n=0) == Query(types=["A", "date"], tags=["n=0"])
    assert match.any_of(match.tags(n=n) for n in (1, 2)) == Query(tags=["n=1"]) | Query(
        tags=["n=2"]
    )
    assert match.everything() == Query()


@pytest.mark.parametrize(
    "build",
    [
        match.types,
        match.tags,
        match.any_of,
        lambda: match.types([]),
        lambda: match.types("A", iter([])),
        lambda: match.types(None),
        lambda: match.types(""),
        lambda: match.types("A").tags(),
        lambda: match.types("A").tags([]),
        lambda: match.tags({}, a=1),
        lambda: match.tags(None),
        lambda: match.tags(tenant=None),
        lambda: match.tags(tenant=""),
        lambda: match.tags(tenant=[]),
        lambda: match.tags(tenant=float("nan")),
        lambda: match.tags({"a=b": "c"}),
        lambda: match.tags(f"tenant={None}"),
        lambda: match.tags(f"tenant={object()}"),
        lambda: match.tags("tenant="),
        lambda: match.any_of(match.tags(n=n) for n in []),
        lambda: match.any_of(match.types("A"), Query(tags=[])),
    ],
)
def test_a_slip_never_widens_a_query(build):
    with pytest.raises(tally.InvalidError):
        build()
