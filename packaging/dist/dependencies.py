"""Builds static libraries of what Tally links, each once for a target, a pin and a recipe."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cache import cached, key
from pins import PACKAGES, ZIG, Package
from sources import unpack
from toolchain import CFLAGS, Target, cmake_toolchain, tools

HERE = Path(__file__).resolve().parent
RECIPES = HERE / "recipes"


def run_recipe(package: Package, target: Target, needs: Path, out: Path) -> None:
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
        "JOBS": str(os.cpu_count()),
        "NEEDS": str(needs),
        "OUT": str(out),
    }
    for name in ("include", "lib"):
        (out / name).mkdir()
    source = Path(tempfile.mkdtemp(prefix=f"tally-{package.name}-")) / "source"
    unpack(package, source)
    with open(out / "build.log", "w") as log:
        recipe = ["bash", "-euxo", "pipefail", str(RECIPES / f"{package.name}.bash")]
        result = subprocess.run(recipe, cwd=source, env=environment, stdout=log, stderr=log)
    if result.returncode != 0:
        sys.exit(f"{package.name} did not build: see {log.name} and {source}")
    shutil.rmtree(source.parent)


def build(package: Package, target: Target) -> Path:
    needs = [PACKAGES[name] for name in package.needs]
    recipe = (RECIPES / f"{package.name}.bash").read_text()
    inputs = [ZIG, CFLAGS, package.sha256, recipe]
    inputs += [build(need, target).name for need in needs]
    if "helpers.bash" in recipe:
        inputs.append((RECIPES / "helpers.bash").read_text())
    return cached(
        f"{target.zig}/{package.name}-{key(*inputs)}",
        lambda out: run_recipe(package, target, gather(needs, target), out),
    )


def describe(package: Package, prefix: Path) -> None:
    """Writes pkg-config's files. Libs is complete, so nobody has to ask for --static."""
    version = package.version.split(":")[-1].split("-")[0]
    for module, flags in package.modules.items():
        (prefix / f"lib/pkgconfig/{module}.pc").write_text(
            f"Name: {module}\nDescription: Debian's {package.name}\nVersion: {version}\n"
            f"Cflags: -I{prefix}/include\nLibs: -L{prefix}/lib {flags}\n"
        )


def gather(packages: list[Package], target: Target) -> Path:
    """Builds the packages and what they need, and merges them under one prefix.

    That has include/, lib/ and a toolchain.cmake for building against them.
    """
    names = [name for package in packages for name in (*package.needs, package.name)]
    built = {name: build(PACKAGES[name], target) for name in names}

    def merge(prefix: Path) -> None:
        (prefix / "lib/pkgconfig").mkdir(parents=True)
        for name, folder in built.items():
            for part in ("include", "lib"):
                shutil.copytree(folder / part, prefix / part, dirs_exist_ok=True)
            describe(PACKAGES[name], prefix)
        (prefix / "toolchain.cmake").write_text(cmake_toolchain(target, prefix))

    inputs = [cmake_toolchain(target, Path()), *(f"{PACKAGES[n]} {f}" for n, f in built.items())]
    return cached(f"{target.zig}/prefix-{key(*inputs)}", merge)
