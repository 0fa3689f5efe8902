"""Runs the benchmarks, prints their tables, and leaves those and a chart in BUILD/bench."""

import argparse
import tempfile
from pathlib import Path

import peers
from chart import chart
from sections import Bench
from tables import figures, verdicts
from targets import against_peers, all_targets

SECTIONS = {
    "embedded": {peers.TEPHRA, peers.UMADB},
    "server": {peers.TEPHRA, peers.UMADB},
    "scale": {peers.TEPHRA, peers.UMADB},
    "delivery": set(),
    "postgres": {peers.DCB_ES},
    "simulated": set(),
    "startup": set(),
    "decisions": set(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--passes", type=int, default=4)
    arguments = parser.parse_args()
    sections = arguments.sections or list(SECTIONS)
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"there is no section named {unknown.pop()}")

    build = arguments.build.resolve()
    wanted = {peer for section in sections for peer in SECTIONS[section]}
    installed = peers.install(build / "peers", wanted)
    with tempfile.TemporaryDirectory(prefix="tally-bench.") as folder:
        bench = Bench(build, Path(folder), installed, arguments.passes)
        bench.fill(sections)
        for section in sections:
            getattr(bench, section)()

    missing = "".join(f"{peer} could not be installed.\n\n" for peer in sorted(wanted - installed))
    text = f"{missing}{figures(bench.results)}\n{verdicts(all_targets(bench.results))}"
    (build / "bench/results.md").write_text(text, encoding="utf-8")
    compared = [t for t in against_peers(bench.results) if t.work in bench.results.samples]
    (build / "bench/ratios.svg").write_text(chart(compared), encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    main()
