"""The npm package with its binaries prebuilt: what `npm pack` gives, less the means to compile."""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from archives import File, Files, read_tarball, under
from binaries import ROOT, Binaries
from notices import licenses

FOR_COMPILING = (
    "CMakeLists.txt",
    "bindings/node/CMakeLists.txt",
    "bindings/node/addon/",
    "bindings/node/install.js",
    "cmake/",
    "include/",
    "scripts/",
    "src/",
)


@cache
def packed() -> Files:
    with tempfile.TemporaryDirectory() as folder:
        pack = ["npm", "pack", "--loglevel=error", "--pack-destination", folder]
        subprocess.run(pack, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
        (tarball,) = Path(folder).iterdir()
        files = {name.partition("/")[2]: file for name, file in read_tarball(tarball).items()}
    return {name: file for name, file in files.items() if not name.startswith(FOR_COMPILING)}


def manifest(has_command: bool) -> File:
    fields = json.loads(packed()["package.json"].content)
    del fields["dependencies"]["node-api-headers"]
    dropped = {"scripts", "files", "devDependencies"} | (set() if has_command else {"bin"})
    kept = {name: value for name, value in fields.items() if value and name not in dropped}
    return File(json.dumps(kept, indent=2).encode() + b"\n")


def package(builds: list[Binaries], has_command: bool) -> Files:
    files = packed() | {"package.json": manifest(has_command)} | licenses(has_command)
    for binaries in builds:
        files[f"bindings/node/tally-{binaries.target.node}.node"] = binaries.addon
        if has_command:
            files[f"bindings/node/tally-{binaries.target.node}"] = binaries.command
    return files


def npm_tarball(builds: list[Binaries]) -> Files:
    return under("package", package(builds, has_command=True))


def node_layer(binaries: Binaries) -> Files:
    return under("nodejs/node_modules/tally-store", package([binaries], has_command=False))
