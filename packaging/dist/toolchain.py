"""The cross compiler: zig, which brings the C library's headers and symbols for every target."""

import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from cache import ROOT, cached, key
from pins import ZIG

# With a section for each function and variable, the linker drops those that Tally never reaches.
CFLAGS = (
    "-O2 -g0 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -fstack-protector-strong"
)


@dataclass(frozen=True)
class Target:
    name: str
    zig: str
    autoconf: str
    node: str  # process.platform and process.arch
    wheel: str  # the platform tag

    @property
    def is_linux(self) -> bool:
        return self.name.startswith("linux-")

    @property
    def architecture(self) -> str:
        """As Lambda names it."""
        return self.name.partition("-")[2]


TARGETS = {
    target.name: target
    for target in [
        Target(
            name="linux-x86_64",
            zig="x86_64-linux-gnu.2.28",
            autoconf="x86_64-unknown-linux-gnu",
            node="linux-x64",
            wheel="manylinux_2_28_x86_64",
        ),
        Target(
            name="linux-arm64",
            zig="aarch64-linux-gnu.2.28",
            autoconf="aarch64-unknown-linux-gnu",
            node="linux-arm64",
            wheel="manylinux_2_28_aarch64",
        ),
        Target(
            name="macos-arm64",
            zig="aarch64-macos.13.0",
            autoconf="aarch64-apple-darwin",
            node="darwin-arm64",
            wheel="macosx_13_0_arm64",
        ),
    ]
}


def install_zig(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--target", folder, f"ziglang=={ZIG}"], check=True, stdout=sys.stderr)


def zig_folder() -> Path:
    return cached(f"zig-{ZIG}", install_zig) / "ziglang"


def tools(target: Target) -> Path:
    """A folder with cc, ar and ranlib, since build systems want each to be a single word."""
    zig = shlex.quote(str(zig_folder() / "zig"))
    commands = {"cc": f"cc -target {target.zig}", "ar": "ar", "ranlib": "ranlib"}

    def write(folder: Path) -> None:
        zig_cache = shlex.quote(str(ROOT / "zig-cache"))
        for name, command in commands.items():
            (folder / name).write_text(
                "#!/bin/sh\n"
                f"export ZIG_GLOBAL_CACHE_DIR={zig_cache} ZIG_LOCAL_CACHE_DIR={zig_cache}\n"
                f'exec {zig} {command} "$@"\n'
            )
            (folder / name).chmod(0o755)

    return cached(f"{target.zig}/tools-{key(zig, *commands.values())}", write)


def cmake_toolchain(target: Target, prefix: Path) -> str:
    """With this file CMake finds the libraries under `prefix`, and none of the machine's."""
    folder = tools(target)
    drop_unused = "-Wl,--gc-sections" if target.is_linux else "-Wl,-dead_strip"
    processor = target.zig.partition("-")[0] if target.is_linux else target.architecture
    return f"""\
set(CMAKE_SYSTEM_NAME {"Linux" if target.is_linux else "Darwin"})
set(CMAKE_SYSTEM_PROCESSOR {processor})
set(CMAKE_C_COMPILER "{folder}/cc")
set(CMAKE_AR "{folder}/ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "{folder}/ranlib" CACHE FILEPATH "")
set(CMAKE_C_FLAGS_INIT "{CFLAGS}")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${{kind}}_LINKER_FLAGS_INIT "-L{prefix}/lib {drop_unused} -s")
endforeach()
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -pie")
set(CMAKE_SKIP_RPATH ON)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF) # zig's has no --dependency-file

set(CMAKE_FIND_ROOT_PATH "{prefix}")
set(CMAKE_PREFIX_PATH "{prefix}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${{kind}} ONLY)
endforeach()
set(ENV{{PKG_CONFIG_LIBDIR}} "{prefix}/lib/pkgconfig")
set(ENV{{PKG_CONFIG_PATH}} "")
"""
