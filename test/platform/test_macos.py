"""Configures the project for macOS, and compiles every C file that a Mac would, without linking."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "packaging" / "dist"))

import toolchain  # noqa: E402

# The libraries' headers are this machine's. They are named, so that none of Linux's is found.
HEADERS = [
    "cmocka.h", "curl", "expat.h", "expat_external.h", "microhttpd.h", "openssl", "pg_query.h",
    "sqlite3.h", "xxhash.h", "yajl", "zconf.h", "zlib.h",
]  # fmt: skip


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, "\n".join(re.findall(r".*error:.*", done.stdout)) + done.stderr
    return done.stdout


def gather_headers(folder):
    include = Path("/usr/include")
    for source in (include, include / run("cc", "-print-multiarch").strip()):
        for name in HEADERS:
            for path in [*source.glob(name), *source.glob(f"{name}/*")]:
                if path.is_file():
                    link = folder / path.relative_to(source)
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)


def test_every_source_compiles_for_macos():
    build = Path(os.environ["TALLY_BUILD"]) / "macos"  # kept, so that the next run is short
    headers = build / "headers"
    if not headers.exists():
        gather_headers(headers)
    tools = toolchain.tools(toolchain.TARGETS["macos-arm64"])
    settings = {
        "CMAKE_SYSTEM_NAME": "Darwin",
        "CMAKE_C_COMPILER": tools / "cc",
        "CMAKE_AR": tools / "ar",
        "CMAKE_RANLIB": tools / "ranlib",
        "CMAKE_INSTALL_NAME_TOOL": "true",
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_C_FLAGS": f"-O0 -g0 -fno-sanitize=all -isystem {headers}",
        "PG_QUERY_INCLUDE": headers,
        "PG_QUERY_LIBRARY": "pg_query",
        "TALLY_CCACHE": "",
        "TALLY_DEVELOP": "ON",
    }
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", *(f"-D{k}={v}" for k, v in settings.items()))
    targets = [
        line.split(":")[0]
        for line in run("ninja", "-C", build, "-t", "targets", "all").splitlines()
    ]
    objects = [target for target in targets if target.endswith(".c.o")]
    assert any("platform/posix/files" in name for name in objects)
    assert any("addon" in name for name in objects)
    run("ninja", "-C", build, "-k0", f"-j{os.cpu_count()}", *objects)
    assert (build / objects[0]).read_bytes()[:4] == bytes.fromhex("cffaedfe")  # Mach-O
