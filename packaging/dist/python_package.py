"""The Python package with its binaries prebuilt, and the metadata of pyproject.toml."""

import base64
import hashlib
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from archives import File, Files, read_folder, under
from binaries import ROOT, VERSION, Binaries
from notices import licenses

NAME = f"tally_store-{VERSION}"
INFO = f"{NAME}.dist-info"


def wheel_tag(binaries: Binaries) -> str:
    return f"cp310-abi3-{binaries.target.wheel}"


@cache
def metadata() -> Files:
    hook = (
        "import sys, scikit_build_core.build as b; b.prepare_metadata_for_build_wheel(sys.argv[1])"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", hook, folder]
        subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
        return read_folder(Path(folder))


def record(files: Files) -> File:
    lines = []
    for name, file in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.content).digest()).rstrip(b"=")
        lines.append(f"{name},sha256={digest.decode()},{len(file.content)}\n")
    return File("".join([*lines, f"{INFO}/RECORD,,\n"]).encode())


def package(binaries: Binaries, has_command: bool) -> Files:
    files = under("tally", read_folder(ROOT / "bindings/python/tally"))
    files["tally/_native.abi3.so"] = binaries.extension
    if has_command:
        files[f"{NAME}.data/scripts/tally"] = binaries.command
    files |= metadata() | under(INFO, licenses(has_command))
    fields = "Wheel-Version: 1.0\nGenerator: make dist\nRoot-Is-Purelib: false\n"
    files[f"{INFO}/WHEEL"] = File(f"{fields}Tag: {wheel_tag(binaries)}\n".encode())
    return files | {f"{INFO}/RECORD": record(files)}


def wheel(binaries: Binaries) -> Files:
    return package(binaries, has_command=True)


def python_layer(binaries: Binaries) -> Files:
    return under("python", package(binaries, has_command=False))
