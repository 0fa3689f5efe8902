"""The simulator can fail: it catches each fault of faults.toml in a copy of the library.

A copy is just the patched file, linked ahead of the real archive. The search starts at the recorded
seed and goes on through those of its kind, because any change to the engine reshuffles what a
seed does.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import tomllib

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[2] / "src"
BUILD = Path(os.environ["TALLY_BUILD"])
SIMULATOR = BUILD / "test" / "sim" / "simulator"
FAULTS_FILE = HERE / "faults.toml"
FAULTS = tomllib.loads(FAULTS_FILE.read_text())
MOST_SEEDS = 20_000


@pytest.fixture(scope="module")
def compile_commands():
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): shlex.split(entry["command"]) for entry in entries}


@pytest.fixture(scope="module")
def link_command():
    ninja = ["ninja", "-C", BUILD, "-t", "commands", "-s", SIMULATOR.relative_to(BUILD)]
    line = subprocess.run(ninja, check=True, capture_output=True, text=True).stdout
    return shlex.split(line.split("&&")[1])


def patched(fault):
    text = (SOURCE / fault["file"]).read_text()
    for old, new in fault["edits"]:
        pattern = r"\s+".join(map(re.escape, old.split()))
        text, count = re.subn(pattern, new.replace("\\", r"\\"), text)
        assert count == 1, f"{fault['file']} has changed: {count} places read {old!r}"
    return text


def compile_patched(fault, folder, compile_commands):
    source = folder / Path(fault["file"]).name
    source.write_text(patched(fault))
    command = compile_commands[SOURCE / fault["file"]]
    flags = command[: command.index("-o")]
    subprocess.run([*flags, "-O0", "-w", "-c", source], check=True, cwd=folder)
    return source.with_suffix(".o")


def link(objects, program, link_command):
    linker, *arguments = link_command
    arguments[arguments.index("-o") + 1] = program
    subprocess.run([linker, *objects, *arguments], check=True, cwd=BUILD)
    return program


def simulate(program, seed, runs):
    return subprocess.run([program, str(seed), str(runs), "alike"], capture_output=True, text=True)


def record(name, seed):
    entry = rf"(\[{name}\].*?\nseed = )\d+"
    text = re.sub(entry, rf"\g<1>{seed}", FAULTS_FILE.read_text(), count=1, flags=re.DOTALL)
    FAULTS_FILE.write_text(text)


@pytest.mark.parametrize("name", [name for name in FAULTS if "seed" in FAULTS[name]])
def test_the_simulator_catches(name, tmp_path, compile_commands, link_command):
    fault = FAULTS[name]
    planted = [fault, FAULTS[fault["with"]]] if "with" in fault else [fault]
    objects = [compile_patched(each, tmp_path, compile_commands) for each in planted]
    program = link(objects, tmp_path / "simulator", link_command)
    broken = simulate(program, fault["seed"], MOST_SEEDS)
    caught = re.fullmatch(r"seed (\d+): (.*)\n", broken.stdout)
    assert caught, broken.stdout
    print(f"{name}: {caught[0]}", end="")
    assert not re.match("crashed|an invalid request", caught[2]), "the patch itself is at fault"

    sound = simulate(SIMULATOR, caught[1], 1)
    assert sound.returncode == 0, sound.stdout
    if os.environ.get("TALLY_RECORD_SEEDS"):
        record(name, caught[1])
