"""The results as Markdown."""

import statistics

from results import Results
from targets import Target


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def spread(rates: list[float]) -> str:
    """From the slowest round to the fastest, as a part of the median."""
    return f"{(max(rates) - min(rates)) / statistics.median(rates):.0%}" if len(rates) > 1 else ""


def figures(results: Results) -> str:
    rows = []
    for work, stores in results.samples.items():
        for row, store in enumerate(stores):
            rate, *rest = (
                number(results.median(work, store, figure))
                for figure in ("rate", "p50_us", "p99_us", "memory_mib")
            )
            rows.append(
                ["" if row else work, store, rate, spread(results.values(work, store)), *rest]
            )
    return table(["Work", "Store", "A second", "Spread", "p50 µs", "p99 µs", "MiB"], rows)


def result(target: Target) -> str:
    """With more digits if rounding would make a miss look like the goal."""
    if target.value is None:
        return "peer not installed"
    misleads = not target.met and number(target.value) == number(target.goal)
    return (f"{target.value:,.6g}" if misleads else number(target.value)) + target.unit


def verdicts(targets: list[Target]) -> str:
    rows = [
        [
            target.work,
            target.measure,
            result(target),
            f"{'≤' if target.at_most else '≥'} {number(target.goal)}{target.unit}",
            "met" if target.met else "MISSED",
        ]
        for target in targets
    ]
    return table(["Work", "Measure", "Result", "Target", "Verdict"], rows)
