"""A ratio between two stores, taken round by round, and how far it can be trusted."""

import math
import random
import statistics
from dataclasses import dataclass

from results import Results

RESAMPLES = 4000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # the ends of a 95% interval
    high: float


def exactly(value: float | None) -> Estimate | None:
    return None if value is None else Estimate(value, value, value)


def paired(own: list[float], other: list[float]) -> Estimate:
    """The geometric mean of the rounds' ratios. A median would hide a store's rare long pauses.
    The interval holds the middle 95% of the means of random samples of those rounds."""
    logs = [math.log(a / b) for a, b in zip(own, other, strict=True)]
    chance = random.Random(0)
    means = [statistics.fmean(chance.choices(logs, k=len(logs))) for _ in range(RESAMPLES)]
    low, *_, high = statistics.quantiles(means, n=40)
    return Estimate(math.exp(statistics.fmean(logs)), math.exp(low), math.exp(high))


def ratio(results: Results, work: str, of: str, to: str, figure: str = "rate") -> Estimate | None:
    own, other = (results.values(work, store, figure) for store in (of, to))
    return paired(own, other) if own and other else None
