#!/usr/bin/env python3
"""Builds static libraries of what Tally links, and prints a folder that holds them.

The folder has include/, lib/, licenses/ and a toolchain.cmake for building Tally against them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cache import cached, key
from pins import LIBRARY, PACKAGES, ZIG, Package
from sources import unpack
from toolchain import CFLAGS, TARGETS, Target, cmake_toolchain, tools

HERE = Path(__file__).resolve().parent
RECIPES = HERE / "recipes"


def run_recipe(package: Package, target: Target, needs: Path, out: Path, jobs: int) -> None:
    print(f"building {package.name} {package.version} for {target.zig}", file=sys.stderr)
    compiler = tools(target)
    environment = {
        "PATH": os.environ["PATH"],
        "CC": f"{compiler}/cc",
        "AR": f"{compiler}/ar",
        "RANLIB": f"{compiler}/ranlib",
        "CFLAGS": CFLAGS,
        "CPPFLAGS": f"-I{needs}/include",
        "LDFLAGS": f"-L{needs}/lib",
        "PKG_CONFIG_LIBDIR": f"{needs}/lib/pkgconfig",
        "SOURCE_DATE_EPOCH": "0",
        "HOST": target.autoconf,
        "JOBS": str(jobs),
        "NEEDS": str(needs),
        "OUT": str(out),
    }
    for name in ("include", "lib", "licenses"):
        (out / name).mkdir()
    source = Path(tempfile.mkdtemp(prefix=f"tally-{package.name}-")) / "source"
    unpack(package, source)
    shutil.copy(source / "debian/copyright", out / "licenses/copyright")
    with open(out / "build.log", "w") as log:
        recipe = ["bash", "-euxo", "pipefail", str(RECIPES / f"{package.name}.bash")]
        result = subprocess.run(recipe, cwd=source, env=environment, stdout=log, stderr=log)
    if result.returncode != 0:
        sys.exit(f"{package.name} did not build: see {log.name} and {source}")
    shutil.rmtree(source.parent)


def build(package: Package, target: Target, jobs: int) -> Path:
    needs = [PACKAGES[name] for name in package.needs]
    recipe = (RECIPES / f"{package.name}.bash").read_text()
    inputs = [ZIG, CFLAGS, package.sha256, recipe]
    inputs += [build(need, target, jobs).name for need in needs]
    if "helpers.bash" in recipe:
        inputs.append((RECIPES / "helpers.bash").read_text())
    return cached(
        f"{target.zig}/{package.name}-{key(*inputs)}",
        lambda out: run_recipe(package, target, gather(needs, target, jobs), out, jobs),
    )


def describe(package: Package, prefix: Path) -> None:
    """Writes pkg-config's files. Libs is complete, so nobody has to ask for --static."""
    version = package.version.split(":")[-1].split("-")[0]
    for module, flags in package.modules.items():
        (prefix / f"lib/pkgconfig/{module}.pc").write_text(
            f"Name: {module}\nDescription: Debian's {package.name}\nVersion: {version}\n"
            f"Cflags: -I{prefix}/include\nLibs: -L{prefix}/lib {flags}\n"
        )


def gather(packages: list[Package], target: Target, jobs: int) -> Path:
    """Builds the packages and what they need, and merges them under one prefix."""
    names = [name for package in packages for name in (*package.needs, package.name)]
    built = {name: build(PACKAGES[name], target, jobs) for name in names}

    def merge(prefix: Path) -> None:
        (prefix / "lib/pkgconfig").mkdir(parents=True)
        for name, folder in built.items():
            for part in ("include", "lib"):
                shutil.copytree(folder / part, prefix / part, dirs_exist_ok=True)
            shutil.copytree(folder / "licenses", prefix / "licenses" / name)
            describe(PACKAGES[name], prefix)
        shutil.copytree("/usr/share/common-licenses", prefix / "licenses/common-licenses")
        (prefix / "toolchain.cmake").write_text(cmake_toolchain(target, prefix))

    scripts = [path.read_text() for path in sorted(HERE.glob("*.py"))]
    return cached(f"{target.zig}/prefix-{key(*scripts, *map(str, built.values()))}", merge)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--no-server", action="store_true", help="only what libtally links")
    which.add_argument("--only", nargs="+", choices=PACKAGES, metavar="PACKAGE")
    arguments = parser.parse_args()
    packages = [PACKAGES[name] for name in arguments.only or PACKAGES]
    target = TARGETS[arguments.target]
    print(gather(LIBRARY if arguments.no_server else packages, target, arguments.jobs))


if __name__ == "__main__":
    main()
