"""Fetches Debian's source packages through apt, from the mirrors that the machine already uses."""

import getpass
import hashlib
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from cache import cached
from pins import DEBIAN, Package


@cache
def apt_state() -> tempfile.TemporaryDirectory[str]:
    """A configuration and lists of our own, which need no root and last as long as the process."""
    mirrors = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Origin: Debian"],
        text=True,
    )
    lines = set()
    for uri, codename in map(str.split, mirrors.splitlines()):
        suite = f"{DEBIAN}-security" if codename.endswith("-security") else DEBIAN
        lines.add(f"deb-src {uri} {suite} main\n")
    if not lines:
        sys.exit("apt knows no Debian mirror: this needs Debian, after `apt-get update`")
    state = tempfile.TemporaryDirectory()
    folder = Path(state.name)
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text("".join(sorted(lines)))
    apt(folder, "update", into=folder).check_returncode()
    return state


def apt(state: Path, *arguments: str, into: Path) -> subprocess.CompletedProcess[bytes]:
    options = [
        f"-oDir::Etc::SourceList={state}/sources.list",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={state}/lists",
        f"-oDir::Cache={state}",
        f"-oAPT::Sandbox::User={getpass.getuser()}",
    ]
    return subprocess.run(["apt-get", "-qq", *options, *arguments], cwd=into, stdout=sys.stderr)


def download(package: Package, into: Path) -> None:
    pin = f"{package.name}={package.version}"
    state = Path(apt_state().name)
    if apt(state, "source", "--download-only", "--only-source", pin, into=into).returncode != 0:
        sys.exit(f"cannot fetch {pin}; if Debian has replaced that version, update pins.py")


def description(package: Package) -> Path:
    """The package's .dsc file, beside the files that it lists."""
    files = cached(f"sources/{package.name}-{package.sha256[:12]}", lambda f: download(package, f))
    (dsc,) = files.glob("*.dsc")
    digest = hashlib.sha256(dsc.read_bytes()).hexdigest()
    if digest != package.sha256:
        sys.exit(f"{dsc} has the SHA-256 {digest}, but pins.py says {package.sha256}")
    return dsc


def unpack(package: Package, into: Path) -> None:
    """Leaves the source, with Debian's patches applied, in a folder that does not exist yet."""
    dsc = description(package)
    extract = ["dpkg-source", "--no-copy", "--require-strong-checksums", "--extract"]
    # The pin vouches for the file, so warnings that its signer is unknown are left unsaid.
    result = subprocess.run([*extract, dsc, into], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)

    # Patched files would look newer than what autoconf made from them, and make would rerun it.
    moment = dsc.stat().st_mtime
    for path in into.rglob("*"):
        os.utime(path, (moment, moment), follow_symlinks=False)
