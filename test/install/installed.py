"""Runs what a user would run."""

import json
import os
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
CONSUMER = HERE / "consumer/main.c"


def attempt(*command, cwd="/", **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    return result.stdout


def make(source, *arguments):
    launcher = HERE / "reuse-objects"
    return run("make", *arguments, cwd=source, CMAKE_C_COMPILER_LAUNCHER=launcher, MAKEFLAGS="")


def library_folder(prefix):
    return next(prefix.glob("lib*/libtally.a")).parent


def pkg_config(prefix, *arguments):
    path = library_folder(prefix) / "pkgconfig"
    return shlex.split(run("pkg-config", *arguments, PKG_CONFIG_PATH=path))


def compile_shared(prefix, source, program, *modules):
    flags = pkg_config(prefix, "--cflags", "--libs", "tally", *modules)
    run("cc", source, "-o", program, *flags, f"-Wl,-rpath,{library_folder(prefix)}")
    return program


def compile_static(prefix, source, program):
    flags = pkg_config(prefix, "--static", "--cflags", "--libs", "tally")
    run("cc", source, "-o", program, "-Wl,--as-needed", "-l:libtally.a", *flags)
    return program


def needed(binary):
    lines = (line.split() for line in run("objdump", "-p", binary).splitlines())
    return " ".join(words[1] for words in lines if words[:1] == ["NEEDED"])


def events(prefix, url):
    return json.loads(run(prefix / "bin/tally", "read", "--format=json", "--store", url))["events"]
