"""Running a benchmark program, and keeping what it measured."""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

Sample = dict[str, Any]
Command = list[str | int | Path]

TALLY = "Tally"


def run(command: Command) -> list[Sample]:
    """The JSON lines of a program's one round. One that finds a wrong result ends the whole run."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input="\n", stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"bench: {Path(words[0]).name} failed with status {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


class Results:
    """Samples by work and store, in the order that they were first taken."""

    def __init__(self) -> None:
        self.samples: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))

    def add(self, work: str, store: str, sample: Sample) -> None:
        if not self.samples[work][store]:
            print(f"{work}: {store}: {sample['rate']:,.0f}/s", file=sys.stderr)
        self.samples[work][store].append(sample)

    def measure(self, work: str, store: str, command: Command) -> None:
        self.add(work, store, run(command)[0])

    def values(self, work: str, store: str, figure: str = "rate") -> list[float]:
        samples = self.samples.get(work, {}).get(store, [])
        return [sample[figure] for sample in samples if figure in sample]

    def median(self, work: str, store: str, figure: str = "rate") -> float | None:
        values = self.values(work, store, figure)
        return statistics.median(values) if values else None
