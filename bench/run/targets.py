"""What Tally aims for, as figures worked out from one run's results."""

from dataclasses import dataclass

import sections as work
from peers import DCB_ES, TEPHRA, UMADB
from results import TALLY, Results


@dataclass(frozen=True)
class Target:
    work: str
    measure: str
    value: float | None  # None if a store that it needs was not measured
    goal: float
    at_most: bool = False
    unit: str = "×"

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        return self.value <= self.goal if self.at_most else self.value >= self.goal


def ratio(
    results: Results, name: str, of: str, to: list[str], figure: str = "rate"
) -> float | None:
    """The median of one store over the greatest of the others'."""
    own = results.median(name, of, figure)
    others = [value for store in to if (value := results.median(name, store, figure)) is not None]
    return own / max(others) if own is not None and len(others) == len(to) else None


def against_peers(results: Results) -> list[Target]:
    def against(name: str, goal: float, *peers: str) -> Target:
        rival = peers[0] if len(peers) == 1 else "the faster peer"
        return Target(name, f"to {rival}", ratio(results, name, TALLY, list(peers)), goal)

    targets = []
    for name in *work.CREATE.values(), work.DECIDE, work.BATCH:
        targets += [against(name, 1, TEPHRA), against(name, 3 if name == work.BATCH else 2, UMADB)]
    reads = work.HOT, work.WARM, work.COLD, work.RARE, work.REPLAY
    for name in *reads, work.SERVED_CREATE, work.SERVED_READ:
        targets.append(against(name, 1, TEPHRA, UMADB))
    cached = ratio(results, work.WARM, work.CACHED, [TEPHRA, UMADB])
    targets.append(Target(work.WARM, "with a 512 MiB cache, to the faster peer", cached, 1))
    for name, goal in (work.SQL_CREATE, 10), (work.SQL_DECIDE, 10), (work.SQL_IMPORT, 5):
        targets.append(against(name, goal, DCB_ES))
    return targets


def on_the_disk(results: Results) -> list[Target]:
    disk = results.median(work.CREATE[1], work.DISK)
    targets = []
    for writers, goal in (1, 0.6), (64, 3):
        own = results.median(work.CREATE[writers], TALLY)
        value = own / disk if own and disk else None
        targets.append(Target(work.CREATE[writers], "to the disk's sync rate", value, goal))
    return targets


def at_scale(results: Results) -> list[Target]:
    def growth(name: str, figure: str, goal: float, sizes: tuple[float, float] = (1, 10)) -> Target:
        small, large = (work.size_name(int(size * work.MILLION)) for size in sizes)
        value = ratio(results, name, large, [small], figure)
        what = {"rate": "rate", "p50_us": "time", "memory_mib": "memory"}[figure]
        return Target(name, f"{what} at {large} to {small}", value, goal, figure != "rate")

    imported = results.median(work.SCALE_IMPORT, work.size_name(2 * work.MILLION), "memory_mib")
    return [
        growth(work.SCALE_CREATE, "rate", 0.75),
        growth(work.SCALE_READ, "rate", 0.75),
        growth(work.SCALE_READ, "memory_mib", 1.25),
        growth(work.SCALE_OPEN, "p50_us", 1.25),
        growth(work.SCALE_OPEN, "p50_us", 1.25, (0.2, 2)),
        Target(work.SCALE_IMPORT, "memory for 2 million", imported, 128, True, " MiB"),
    ]


def the_rest(results: Results) -> list[Target]:
    median = results.median
    delivery, hot, simulated = work.DELIVERY, work.HOT_COUNTER, work.SIMULATED
    units = median(simulated, "shared", "write_units")
    failed = max(results.values(hot, "tally", "failed"), default=None)
    return [
        Target(
            delivery, "p50, one process", median(delivery, "thread", "p50_us"), 1e3, True, " µs"
        ),
        Target(delivery, "p50, two", median(delivery, "process", "p50_us"), 1e4, True, " µs"),
        Target(hot, "to the plain upsert", ratio(results, hot, "tally", ["upsert"]), 10),
        Target(hot, "calls that failed", failed, 0, True, ""),
        Target(simulated, "256 threads", median(simulated, "shared"), 2000, unit="/s"),
        Target(simulated, "write units an append", units, 6, True, ""),
        Target(
            simulated, "requests to load", median(simulated, "permits", "requests"), 600, True, ""
        ),
        Target(simulated, "units to load", median(simulated, "permits", "units"), 6000, True, ""),
        Target(simulated, "overload to peak", ratio(results, simulated, "overload", ["peak"]), 0.8),
        Target(simulated, "32 namespaces", median(simulated, "namespaces"), 10000, unit="/s"),
    ]


def at_startup(results: Results) -> list[Target]:
    def against(runtime: str, rival: str) -> Target:
        value = ratio(results, work.STARTUP[runtime], TALLY, [rival], "p50_us")
        return Target(work.STARTUP[runtime], f"to the {rival}", value, 1, at_most=True)

    sdk = "AWS SDK"
    return [against("Node", sdk), against("Node", f"{sdk}, bundled"), against("Python", sdk)]


def from_new_processes(results: Results) -> list[Target]:
    targets = []
    for name in work.NEW_PROCESSES.values():
        value = ratio(results, name, "long", ["short"], "mean_us")
        targets.append(Target(name, "time at 50,000 events to 10", value, 2, True))
    dynamodb = work.NEW_PROCESSES[work.SIMULATED]
    for measure, row, figure, goal in (
        ("most read units at 50,000 events", "long", "most_read_units", 30),
        ("attempts of 50 at once", "crowd", "attempts", 300),
        ("requests of 50 at once", "crowd", "requests", 2500),
    ):
        value = results.median(dynamodb, row, figure)
        targets.append(Target(dynamodb, measure, value, goal, True, ""))
    return targets


def all_targets(results: Results) -> list[Target]:
    """Those of the work that was run."""
    groups = against_peers, on_the_disk, at_scale, the_rest, at_startup, from_new_processes
    return [t for group in groups for t in group(results) if t.work in results.samples]
