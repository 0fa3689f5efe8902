"""Tarballs and zips, whose bytes depend on their files alone."""

import gzip
import io
import stat
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

MOMENT = 946684800  # 2000-01-01


@dataclass(frozen=True)
class File:
    content: bytes
    is_executable: bool = False

    @staticmethod
    def read(path: Path) -> "File":
        return File(path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))

    @property
    def mode(self) -> int:
        return 0o755 if self.is_executable else 0o644


Files = dict[str, File]


def under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": file for name, file in files.items()}


def read_folder(folder: Path) -> Files:
    paths = [p for p in sorted(folder.rglob("*")) if p.is_file() and "__pycache__" not in p.parts]
    return {str(path.relative_to(folder)): File.read(path) for path in paths}


def read_tarball(path: Path) -> Files:
    with tarfile.open(path) as archive:
        return {
            member.name: File(content.read(), bool(member.mode & stat.S_IXUSR))
            for member in archive
            if member.isfile() and (content := archive.extractfile(member))
        }


def write_tarball(path: Path, files: Files) -> None:
    with (
        gzip.GzipFile(path, "wb", compresslevel=6, mtime=MOMENT) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name, file in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(file.content), file.mode, MOMENT
            archive.addfile(member, io.BytesIO(file.content))


def write_zip(path: Path, files: Files) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            member = zipfile.ZipInfo(name, (2000, 1, 1, 0, 0, 0))
            member.external_attr = (stat.S_IFREG | file.mode) << 16
            archive.writestr(member, file.content, zipfile.ZIP_DEFLATED)
