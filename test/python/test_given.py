import pytest

import tally
from tally import Event, Projection, match
from tally.testing import given

BALANCE = Projection(match.tags(account="a"), 0, lambda total, event: total + event.data)
TEN = given(Event("Moved", ["account=a"], 10), [Event("Moved", ["account=b"], 99)])


def moved(amount):
    return Event("Moved", ["account=a"], amount)


def withdraw(amount):
    def decide(balance):
        if balance < amount:
            raise tally.DeclinedError("too little")
        return Event("Moved", ["account=a"], -amount, {"at": "now"}) if amount else None

    return lambda store: store.decide(BALANCE, decide)


def test_right_expectations_pass():
    async def later(store):
        await withdraw(4)(store)

    TEN.when(withdraw(10)).then(moved(-10.0))
    TEN.when(withdraw(0)).then()
    TEN.when(withdraw(11)).then_raises(tally.DeclinedError, "little")
    TEN.when(later).then([moved(-4)])
    given().when(withdraw(1), aio=True).then_raises(tally.DeclinedError)


@pytest.mark.parametrize(
    "check",
    [
        lambda: TEN.when(withdraw(1)).then(),
        lambda: TEN.when(withdraw(1)).then(moved(-2)),
        lambda: TEN.when(withdraw(-1)).then(moved(True)),
        lambda: TEN.when(withdraw(1)).then(Event("Moved", [], -1)),
        lambda: TEN.when(withdraw(1)).then(Event("Moved", ["account=a"], -1, {"at": "then"})),
        lambda: TEN.when(withdraw(1)).then_raises(tally.DeclinedError),
        lambda: TEN.when(withdraw(11)).then_raises(KeyError),
        lambda: TEN.when(withdraw(11)).then_raises(tally.DeclinedError, "much"),
        lambda: TEN.when(lambda s: (s.append(moved(1)), 1 / 0)).then_raises(ZeroDivisionError),
    ],
)
def test_wrong_expectations_fail(check):
    with pytest.raises(AssertionError, match=r"expected|first appended"):
        check()


def test_an_unexpected_exception_is_raised_as_it_is():
    with pytest.raises(tally.DeclinedError):
        TEN.when(withdraw(11)).then()
