"""`make dist`: leaves the self-contained packages in build/dist. docs/install.md lists them."""

import argparse
import hashlib
import shutil

from archives import File, Files, read_folder, under, write_tarball, write_zip
from binaries import ROOT, VERSION, Binaries, build_binaries, library_name
from node_package import node_layer, npm_tarball
from notices import SOURCES, licenses, sources
from python_package import NAME, python_layer, wheel, wheel_tag
from toolchain import TARGETS

OUT = ROOT / "build/dist"


def command_and_library(binaries: Binaries) -> Files:
    files = {
        "bin/tally": binaries.command,
        f"lib/{library_name(binaries.target)}": binaries.library,
        "LICENSE": File.read(ROOT / "LICENSE"),
    }
    return files | under("include", read_folder(ROOT / "include")) | licenses(has_command=True)


def write_for_target(binaries: Binaries) -> None:
    target = binaries.target
    name = f"tally-{VERSION}-{target.name}"
    write_tarball(OUT / f"{name}.tar.gz", under(name, command_and_library(binaries)))
    write_zip(OUT / f"{NAME}-{wheel_tag(binaries)}.whl", wheel(binaries))
    if target.is_linux:
        for runtime, layer in ("node", node_layer), ("python", python_layer):
            name = f"tally-{VERSION}-layer-{runtime}-{target.architecture}.zip"
            write_zip(OUT / name, layer(binaries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    names = parser.parse_args().platforms or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no platform named {unknown.pop()}")

    shutil.rmtree(OUT, ignore_errors=True)
    builds = [build_binaries(TARGETS[name]) for name in names]
    OUT.mkdir()
    for binaries in builds:
        write_for_target(binaries)
    write_tarball(OUT / f"tally-store-{VERSION}.tgz", npm_tarball(builds))
    write_tarball(OUT / f"{SOURCES}.tar.gz", sources())

    sums = ""
    for name, file in read_folder(OUT).items():
        sums += f"{hashlib.sha256(file.content).hexdigest()}  {name}\n"
        print(f"{len(file.content) / 1e6:5.1f} MB  build/dist/{name}")
    (OUT / f"tally-{VERSION}-sha256.txt").write_text(sums)


if __name__ == "__main__":
    main()
