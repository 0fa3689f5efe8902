"""Programs that stay alive and take short turns, so that a drift of the machine falls on all."""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from results import Command, Results, Sample
from stores import Server

T = TypeVar("T")


def rotated(items: list[T], by: int) -> list[T]:
    start = by % len(items)
    return items[start:] + items[:start]


class Program:
    """It is frozen between its turns, and so is its server. What a store does in the background
    therefore takes its own time, and none of another's."""

    def __init__(self, process: subprocess.Popen[str], server: Server | None) -> None:
        self.process = process
        self.server = server
        self.line("ready")
        self.send(signal.SIGSTOP)

    def send(self, number: signal.Signals) -> None:
        if self.server:
            self.server.process.send_signal(number)
        self.process.send_signal(number)

    def line(self, start: str) -> str:
        """The next that starts so. A peer prints lines of its own."""
        for line in self.process.stdout or ():
            if line.startswith(start):
                return line
        sys.exit("bench: a program ended before its time")

    def turn(self) -> Sample:
        self.send(signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        sample: Sample = json.loads(self.line("{"))
        self.send(signal.SIGSTOP)
        if self.server:
            sample["memory_mib"] = self.server.peak_memory_mib()
        return sample


@contextmanager
def started(command: Command, server: Server | None) -> Iterator[Program]:
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as process:
        program = Program(process, server)
        try:
            yield program
        finally:
            program.send(signal.SIGCONT)
    if process.returncode != 0:  # it checks what it stored when its input ends
        sys.exit(f"bench: {words[0]} failed with status {process.returncode}")


def take_turns(
    results: Results,
    work: str,
    commands: Mapping[str, Command],
    rounds: int,
    servers: Mapping[str, Server] | None = None,
) -> None:
    with ExitStack() as stack:
        programs = {
            name: stack.enter_context(started(command, (servers or {}).get(name)))
            for name, command in commands.items()
        }
        for number in range(rounds):
            for name in rotated(list(programs), number):
                results.add(work, name, programs[name].turn())
