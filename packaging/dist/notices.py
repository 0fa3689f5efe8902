"""What the licences of the linked libraries ask of us: their texts, and for the LGPL the source."""

import re
import subprocess
from pathlib import Path

from archives import File, Files, read_tarball, under
from binaries import ROOT, VERSION
from pins import LIBRARY, SERVER, ZIG, Package
from sources import description
from toolchain import zig_folder

SOURCES = f"tally-{VERSION}-sources"
COMMON = Path("/usr/share/common-licenses")

LGPL = f"""
The tally command also holds these libraries, which are used under the GNU Lesser General Public
License (common/LGPL-2.1, common/LGPL-3 and common/GPL-3). No addon or library here holds them.

{{}}
{SOURCES}.tar.gz, which is offered with this package, has their source and Tally's. With it
you can change them and link the command again: docs/install.md there says how.
"""


def copyright_of(package: Package) -> File:
    (debian,) = description(package).parent.glob("*.debian.tar.*")
    return read_tarball(debian)["debian/copyright"]


def listing(packages: list[Package]) -> str:
    return "".join(f"  {package.name} {package.version}\n" for package in packages)


def licenses(has_command: bool) -> Files:
    """The folder `licenses` of a package."""
    packages = LIBRARY + SERVER if has_command else LIBRARY
    files = {f"{package.name}.txt": copyright_of(package) for package in packages}
    cited = b"".join(file.content for file in files.values()).decode()
    names = set(re.findall(rf"{COMMON}/([\w.-]*\w)", cited))
    if has_command:
        names |= {"LGPL-2.1", "LGPL-3", "GPL-3"}
    files |= under("common", {name: File.read(COMMON / name) for name in sorted(names)})
    files["zig.txt"] = File.read(zig_folder() / "LICENSE")
    summary = (
        "Tally is under the Apache License 2.0. Its binaries hold the compiler's support code of\n"
        f"zig {ZIG}, and parts of these source packages of Debian's. The files here give their\n"
        f"terms, and common/ stands for {COMMON}.\n\n{listing(LIBRARY)}"
    )
    lgpl = LGPL.format(listing(SERVER)) if has_command else ""
    return under("licenses", {"README.txt": File((summary + lgpl).encode())} | files)


def sources() -> Files:
    """All that it takes to link the command with a changed copy of a library under the LGPL."""
    ours = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(ours, cwd=ROOT, text=True).split("\0")
    files = {name: File.read(ROOT / name) for name in names if (ROOT / name).is_file()}
    for package in SERVER:
        for path in sorted(description(package).parent.glob(f"{package.name}_*")):
            files[f"lgpl/{path.name}"] = File.read(path)
    return under(SOURCES, files)
