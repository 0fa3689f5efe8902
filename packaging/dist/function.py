"""`make function`: the zip of a Lambda function in C, for the provided.al2023 runtime."""

import argparse
import subprocess
from pathlib import Path

from archives import File, write_zip
from binaries import ROOT, build, library_name
from notices import licenses
from toolchain import CFLAGS, TARGETS, tools


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=["x86_64", "arm64"])
    parser.add_argument("zip", type=Path)
    parser.add_argument("sources", nargs="+", help="C files, which may also use libcurl")
    arguments = parser.parse_args()
    target = TARGETS[f"linux-{arguments.architecture}"]
    folder = build(target, "tally_shared")
    library = library_name(target)

    flags = [*CFLAGS.split(), f"-I{ROOT}/include", f"-I{folder}/prefix/include"]
    flags += [f"-L{folder}", f"-L{folder}/prefix/lib", "-ltally", "-lcurl", "-lssl", "-lcrypto"]
    flags += ["-pie", "-s", "-Wl,--gc-sections", "-Wl,-rpath,$ORIGIN/lib"]
    bootstrap = folder / "bootstrap"
    subprocess.run([tools(target) / "cc", *arguments.sources, *flags, "-o", bootstrap], check=True)
    files = {"bootstrap": File.read(bootstrap), f"lib/{library}": File.read(folder / library)}
    write_zip(arguments.zip, files | licenses(has_command=False))


if __name__ == "__main__":
    main()
