#!/usr/bin/env python3
"""Holds the includes under src/ to the layers of docs/architecture.md.

A folder may include only the folders that LAYERS gives it, the modules (a .c file with its header)
of the whole tree may form no cycle, and no folder may be crowded.
"""

import graphlib
import re
import sys
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
MOST_MODULES = 20

PLUMBING = ["platform", "base"]
CORE = [*PLUMBING, "format", "query", "core"]
CALLER = [*PLUMBING, "json", "internal"]
LAYERS = {
    "platform": [],
    "base": ["platform"],
    "format": PLUMBING,
    "query": [*PLUMBING, "format"],
    "json": [*PLUMBING, "format"],
    "core": CORE,
    "features": [*CORE, "json"],
    "internal": [*CORE, "json"],
    "aws": [*PLUMBING, "json"],
    "engines/embedded": CORE,
    "engines/dynamodb": [*CORE, "json", "aws"],
    "engines/postgres": [*CORE, "aws"],
    "sqltools": [*CORE, "engines/postgres"],
    "server": CALLER,
    "cli": [*CALLER, "server"],
}


def layer_of(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(f"{layer}/")), None)


def find_problems(source: Path) -> list[str]:
    problems = []
    modules: dict[str, set[str]] = {}
    for file in sorted(source.rglob("*.[ch]")):
        path = file.relative_to(source).as_posix()
        layer = layer_of(path)
        if layer is None:
            problems.append(f"src/{path} is in no layer")
            continue
        used = modules.setdefault(path[:-2], set())
        for header in re.findall(r'^#include "(.+/.+)\.h"', file.read_text(), re.MULTILINE):
            if layer_of(header) not in (layer, *LAYERS[layer]):
                problems.append(f"src/{path} includes {header}.h, which {layer} may not use")
            if header != path[:-2]:
                used.add(header)
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as cycle:
        problems.append(f"modules include each other: {' <- '.join(cycle.args[1])}")
    for folder, count in Counter(module.rpartition("/")[0] for module in modules).items():
        if count > MOST_MODULES:
            problems.append(f"src/{folder} has {count} modules; split it at {MOST_MODULES}")
    return problems


if __name__ == "__main__":
    sys.exit("\n".join(find_problems(Path(sys.argv[1]) if sys.argv[1:] else SOURCE)) or None)
