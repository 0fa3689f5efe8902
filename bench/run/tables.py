"""The results as Markdown."""

from results import Results
from targets import Target


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figures(results: Results) -> str:
    rows = []
    for work, stores in results.samples.items():
        for row, store in enumerate(stores):
            names = "rate", "p50_us", "p99_us", "memory_mib"
            medians = [number(results.median(work, store, figure)) for figure in names]
            rows.append(["" if row else work, store, *medians])
    return table(["Work", "Store", "A second", "p50 µs", "p99 µs", "MiB"], rows)


def verdicts(targets: list[Target]) -> str:
    rows = []
    for target in targets:
        result = interval = ""
        if estimate := target.estimate:
            result = number(estimate.value) + target.unit
            if estimate.low < estimate.high:
                interval = f"{number(estimate.low)} to {number(estimate.high)}"
        goal = f"{'≤' if target.at_most else '≥'} {number(target.goal)}{target.unit}"
        rows.append([target.work, target.measure, result, interval, goal, target.verdict])
    return table(["Work", "Measure", "Result", "95% interval", "Target", "Verdict"], rows)
