"""The release's files, and the Linux machines that run them: this one, and arm64 under qemu."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from binaries import ROOT, VERSION
from cache import cached
from toolchain import TARGETS, Target

DIST = ROOT / "build/dist"
TARBALL = DIST / f"tally-store-{VERSION}.tgz"
BUILD_TOOLS = re.compile(
    r"(.*-)?(cc|gcc|c89|c99|[cg]\+\+|clang.*|as|ld(\..*)?|g?make|cmake|ninja|pkg-?conf.*)(-\d+)?"
)


def archive_of(target):
    return DIST / f"tally-{VERSION}-{target.name}.tar.gz"


def layer_of(target, runtime):
    return DIST / f"tally-{VERSION}-layer-{runtime}-{target.architecture}.zip"


def wheel_of(target):
    (wheel,) = DIST.glob(f"*-{target.wheel}.whl")
    return wheel


BUILT = [target for target in TARGETS.values() if archive_of(target).exists()]
LINUX = [target for target in BUILT if target.is_linux]
assert BUILT, "run `make dist` first"


def run(*words, status=0, **options):
    """Gives what the program printed, on both streams."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run([str(word) for word in words], timeout=1800, **pipes, **options)
    assert result.returncode == status, result.stdout[-8000:]
    return result.stdout


def link_all_but_build_tools(folder):
    for directory in filter(Path.is_dir, map(Path, os.get_exec_path())):
        for program in directory.iterdir():
            link = folder / program.name
            if not BUILD_TOOLS.fullmatch(program.name) and not link.is_symlink():
                link.symlink_to(program)
    assert not shutil.which("cc", path=folder) and not shutil.which("cmake", path=folder)


def unpack_arm64_system(root):
    """Node and Python from this distribution's arm64 packages, without installing them."""
    with tempfile.TemporaryDirectory() as state:
        for folder in "lists", "archives":
            Path(state, folder, "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]
        apt += [f"-oDir::State::Lists={state}/lists", "-oDir::State::status=/dev/null"]
        apt += [f"-oDir::Cache={state}", "-oDebug::NoLocking=1"]
        run(*apt, "update")
        run(*apt, "install", "--download-only", "--no-install-recommends", "nodejs", "python3")
        for package in Path(state).glob("archives/*.deb"):
            run("dpkg-deb", "--extract", package, root)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")


@dataclass(frozen=True)
class Machine:
    target: Target
    emulator: tuple = ()
    node: str = "node"
    python: str = sys.executable

    @staticmethod
    def of(target):
        if target.architecture == "x86_64":
            return Machine(target)
        root = cached("arm64-system", unpack_arm64_system)
        emulator = "qemu-aarch64", "-cpu", "neoverse-n1", "-L", root  # Lambda's Graviton2
        return Machine(target, emulator, root / "usr/bin/node", root / "usr/bin/python3")

    def run(self, *words, **options):
        return run(*self.emulator, *words, **options)
