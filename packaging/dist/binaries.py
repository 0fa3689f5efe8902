"""Cross-compiles Tally against the static libraries. A second run compiles only what changed."""

import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from archives import File
from dependencies import gather
from pins import PACKAGES
from toolchain import CFLAGS, Target

ROOT = Path(__file__).resolve().parents[2]
HEADER = (ROOT / "include/tally/tally.h").read_text()
VERSION: str = re.findall(r'#define TALLY_VERSION "(.*)"', HEADER)[0]


@dataclass(frozen=True)
class Binaries:
    target: Target
    command: File
    library: File
    addon: File
    extension: File


def copy_python_headers(into: Path) -> None:
    """This Python's serve every target: the extension keeps to the stable ABI, and all are LP64."""
    headers = Path(sysconfig.get_path("include"))
    shutil.copytree(headers, into)
    # Debian's pyconfig.h only includes the real one, which it chooses by the target.
    real = headers.parent / str(sysconfig.get_config_var("MULTIARCH")) / headers.name / "pyconfig.h"
    if real.exists():
        shutil.copy(real, into)


def configure(target: Target) -> Path:
    """Gives the build folder. Its link `prefix` leads to the static libraries."""
    prefix = gather(list(PACKAGES.values()), target)
    folder = ROOT / "build/cross" / target.name
    if (folder / "prefix").resolve() != prefix.resolve():
        shutil.rmtree(folder, ignore_errors=True)
        copy_python_headers(folder / "python")
        options = [
            f"-DCMAKE_C_FLAGS={CFLAGS} -ffile-prefix-map={ROOT}/=",
            "-DTALLY_SELF_CONTAINED=ON",
            "-DTALLY_INSTALL=OFF",
            f"-DTALLY_NODE_HEADERS={ROOT}/bindings/node/node_modules/node-api-headers/include",
            f"-DPython_INCLUDE_DIR={folder}/python",
            f"-DPython_EXECUTABLE={ROOT}/.venv/bin/python",
        ]
        command = ["cmake", f"-S{ROOT}", f"-B{folder}", "-GNinja", "--log-level=WARNING"]
        toolchain = f"--toolchain={prefix}/toolchain.cmake"
        subprocess.run([*command, toolchain, *options], stdout=subprocess.DEVNULL, check=True)
        (folder / "prefix").symlink_to(prefix)
    return folder


def build(target: Target, *names: str) -> Path:
    """Builds these targets of CMake's, and gives the build folder."""
    folder = configure(target)
    subprocess.run(["cmake", "--build", folder, "--target", *names], check=True)
    return folder


def library_name(target: Target) -> str:
    return "libtally.so.0" if target.is_linux else "libtally.0.dylib"


def build_binaries(target: Target) -> Binaries:
    folder = build(target, "tally", "tally_shared", "tally_node", "tally_python")
    return Binaries(
        target,
        command=File.read(folder / "tally"),
        library=File.read(folder / library_name(target)),
        addon=File.read(folder / "bindings/node/tally.node"),
        extension=File.read(folder / "bindings/python/_native.abi3.so"),
    )
