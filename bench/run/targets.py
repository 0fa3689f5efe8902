"""What Tally aims for, as figures worked out from one run's results."""

from dataclasses import dataclass

import sections as work
from peers import DCB_ES, TEPHRA, UMADB
from ratios import Estimate, exactly, ratio
from results import TALLY, Results


@dataclass(frozen=True)
class Target:
    work: str
    measure: str
    estimate: Estimate | None  # None if a store that it needs was not measured
    goal: float
    at_most: bool = False
    unit: str = "×"

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "not measured"
        ends = self.estimate.low, self.estimate.high
        met = [end <= self.goal if self.at_most else end >= self.goal for end in ends]
        return "met" if all(met) else "undecided" if any(met) else "MISSED"


def against_peers(results: Results) -> list[Target]:
    def against(name: str, goal: float, *peers: str) -> Target:
        """The faster peer is that of the whole run. The faster of each round would be luck."""
        found = {
            peer: estimate for peer in peers if (estimate := ratio(results, name, TALLY, peer))
        }
        if len(found) < len(peers):
            return Target(name, f"to {' and '.join(peers)}", None, goal)
        faster = min(found, key=lambda peer: found[peer].value)
        return Target(name, f"to {faster}", found[faster], goal)

    writes = *work.CREATE.values(), work.DECIDE, work.BATCH
    reads = work.HOT, work.WARM, work.SWEPT, work.COLD, work.LARGE_READ, work.RARE, work.REPLAY
    names = *writes, *reads, work.OPEN, work.SERVED_CREATE, work.SERVED_READ
    on_postgres = (work.SQL_CREATE, 10), (work.SQL_DECIDE, 10), (work.SQL_IMPORT, 5)
    return [against(name, 1.2, TEPHRA, UMADB) for name in names] + [
        against(name, goal, DCB_ES) for name, goal in on_postgres
    ]


def at_scale(results: Results) -> list[Target]:
    small, large = work.size_name(work.MILLION), work.size_name(work.LARGE)
    appends = ratio(results, work.SCALE_CREATE, large, small)
    opening = ratio(results, work.SCALE_OPEN, large, small, "p50_us")
    imported = results.median(work.SCALE_IMPORT, work.size_name(2 * work.MILLION), "memory_mib")
    return [
        Target(work.SCALE_CREATE, f"rate at {large} to {small}", appends, 0.75),
        Target(work.SCALE_OPEN, f"time at {large} to {small}", opening, 1.25, True),
        Target(work.SCALE_IMPORT, "memory for 2 million", exactly(imported), 128, True, " MiB"),
    ]


def the_rest(results: Results) -> list[Target]:
    def delivery(writer: str, goal: float) -> Target:
        value = ratio(results, work.DELIVERY, writer, "commit", "p50_us")
        return Target(work.DELIVERY, f"time from another {writer}, to a commit", value, goal, True)

    disk = ratio(results, work.CREATE[1], TALLY, work.DISK)
    by_tag = ratio(results, work.SQL_TAG_READ, "no query", "by the tag")
    hot = work.HOT_COUNTER
    failed = max(results.values(hot, "tally", "failed"), default=None)
    return [
        Target(work.CREATE[1], "to the disk's sync rate", disk, 0.6),
        delivery("thread", 1.5),
        delivery("process", 2),
        Target(work.SQL_TAG_READ, "time by one tag, to no query", by_tag, 2, True),
        Target(hot, "to the plain upsert", ratio(results, hot, "tally", "upsert"), 10),
        Target(hot, "calls that failed", exactly(failed), 0, True, ""),
    ]


def in_simulation(results: Results) -> list[Target]:
    def figure(load: str, name: str = "rate") -> Estimate | None:
        return exactly(results.median(simulated, load, name))

    simulated = work.SIMULATED
    return [
        Target(simulated, "256 threads", figure("shared"), 2000, unit="/s"),
        Target(simulated, "write units an append", figure("shared", "write_units"), 6, True, ""),
        Target(simulated, "requests to load", figure("permits", "requests"), 600, True, ""),
        Target(simulated, "units to load", figure("permits", "units"), 6000, True, ""),
        Target(simulated, "separate processes", figure("peak"), 900, unit="/s"),
        Target(simulated, "overload to peak", ratio(results, simulated, "overload", "peak"), 0.8),
        Target(simulated, "32 namespaces", figure("namespaces"), 10000, unit="/s"),
    ]


def at_startup(results: Results) -> list[Target]:
    def against(runtime: str, rival: str) -> Target:
        value = ratio(results, work.STARTUP[runtime], TALLY, rival, "p50_us")
        return Target(work.STARTUP[runtime], f"to the {rival}", value, 1, at_most=True)

    sdk = "AWS SDK"
    return [against("Node", sdk), against("Node", f"{sdk}, bundled"), against("Python", sdk)]


def from_new_processes(results: Results) -> list[Target]:
    targets = []
    for name in work.NEW_PROCESSES.values():
        value = ratio(results, name, "long", "short", "mean_us")
        targets.append(Target(name, "time at 50,000 events to 10", value, 2, True))
    dynamodb = work.NEW_PROCESSES[work.SIMULATED]
    for measure, row, figure, goal in (
        ("most read units at 50,000 events", "long", "most_read_units", 30),
        ("attempts of 50 at once", "crowd", "attempts", 300),
        ("requests of 50 at once", "crowd", "requests", 2500),
    ):
        value = exactly(results.median(dynamodb, row, figure))
        targets.append(Target(dynamodb, measure, value, goal, True, ""))
    return targets


def all_targets(results: Results) -> list[Target]:
    """Those of the work that was run."""
    groups = against_peers, at_scale, the_rest, in_simulation, at_startup, from_new_processes
    return [t for group in groups for t in group(results) if t.work in results.samples]
