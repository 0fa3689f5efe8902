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
    zig: str
    autoconf: str
    system: str  # as CMake names it
    processor: str


TARGETS = {
    "linux-x86_64": Target("x86_64-linux-gnu.2.28", "x86_64-unknown-linux-gnu", "Linux", "x86_64"),
    "linux-arm64": Target(
        "aarch64-linux-gnu.2.28", "aarch64-unknown-linux-gnu", "Linux", "aarch64"
    ),
    "macos-arm64": Target("aarch64-macos.13.0", "aarch64-apple-darwin", "Darwin", "arm64"),
    "macos-x86_64": Target("x86_64-macos.13.0", "x86_64-apple-darwin", "Darwin", "x86_64"),
}


def install_zig(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--target", folder, f"ziglang=={ZIG}"], check=True, stdout=sys.stderr)


def tools(target: Target) -> Path:
    """A folder with cc, ar and ranlib, since build systems want each to be a single word."""
    zig = shlex.quote(str(cached(f"zig-{ZIG}", install_zig) / "ziglang/zig"))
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
    drop_unused = "-Wl,--gc-sections" if target.system == "Linux" else "-Wl,-dead_strip"
    return f"""\
set(CMAKE_SYSTEM_NAME {target.system})
set(CMAKE_SYSTEM_PROCESSOR {target.processor})
set(CMAKE_C_COMPILER "{folder}/cc")
set(CMAKE_AR "{folder}/ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "{folder}/ranlib" CACHE FILEPATH "")
set(CMAKE_C_FLAGS_INIT "{CFLAGS}")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${{kind}}_LINKER_FLAGS_INIT "-L{prefix}/lib {drop_unused} -s")
endforeach()
set(CMAKE_SKIP_RPATH ON)

set(CMAKE_FIND_ROOT_PATH "{prefix}")
set(CMAKE_PREFIX_PATH "{prefix}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${{kind}} ONLY)
endforeach()
set(ENV{{PKG_CONFIG_LIBDIR}} "{prefix}/lib/pkgconfig")
set(ENV{{PKG_CONFIG_PATH}} "")
"""
