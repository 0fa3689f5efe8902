"""Installs the peers at pinned versions. The crates' and npm's pins are in bench/peers."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

TEPHRA = "Tephra"
UMADB = "UmaDB"
DCB_ES = "@dcb-es"

BENCH = Path(__file__).resolve().parent.parent
SOURCES = BENCH / "peers"


def kept(folder: Path) -> Path:
    """Where installing and filling leave what holds until the peers or the data change."""
    inputs = [Path(__file__), *SOURCES.rglob("*"), *BENCH.glob("support/data.*")]
    place = folder / "kept"
    born = place / "born"
    if not born.exists() or any(path.stat().st_mtime > born.stat().st_mtime for path in inputs):
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        born.touch()
    return place


class Installer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "install.log"
        shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
        self.log.write_text("")

    def run(self, command: str, inside: str = ".") -> None:
        environment = {
            **os.environ,
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "CARGO_TARGET_DIR": str(self.folder / "target"),
        }
        with self.log.open("a") as log:
            subprocess.run(
                command.split(),
                cwd=self.folder / inside,
                env=environment,
                stdout=log,
                stderr=log,
                check=True,
            )

    def protoc(self) -> None:
        """Tephra builds with this version alone, which Google publishes as a Maven artifact."""
        program = self.folder / "bin/protoc"
        if not program.exists():
            system = f"linux-{platform.machine().replace('aarch64', 'aarch_64')}"
            artifact = f"com.google.protobuf:protoc:4.36.2:exe:{system}"
            self.run(f"mvn -B dependency:copy -Dartifact={artifact} -DoutputDirectory=bin")
            program.with_name(f"protoc-4.36.2-{system}.exe").rename(program)
            program.chmod(0o755)

    def adapter(self, feature: str) -> None:
        self.protoc()
        self.run(f"cargo build --release --features {feature}", "rust")
        shutil.copy(self.folder / "target/release/libpeers.so", self.folder / f"{feature}.so")

    def tephra(self) -> None:
        self.adapter("tephra")
        self.run("cargo install tephra-server --version 0.4.4 --locked --root .")

    def umadb(self) -> None:
        self.adapter("umadb")
        self.run("python3 -m venv umadb")
        self.run("umadb/bin/pip install umadb==0.7.8")

    def dcb_es(self) -> None:
        self.run("npm install --no-audit --no-fund", "dcb-es")


def install(folder: Path, wanted: set[str]) -> set[str]:
    """Gives those of the wanted peers that could be installed."""
    installer = Installer(folder)
    steps: dict[str, Callable[[], None]] = {
        TEPHRA: installer.tephra,
        UMADB: installer.umadb,
        DCB_ES: installer.dcb_es,
    }
    marks = kept(folder)
    installed = set()
    for peer in sorted(wanted):
        mark = marks / f"{peer}.installed"
        try:
            if not mark.exists():
                print(f"bench: installing {peer}", file=sys.stderr)
                steps[peer]()
                mark.touch()
            installed.add(peer)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"bench: cannot install {peer}: {error}; see {installer.log}", file=sys.stderr)
    return installed
