"""What is run. Each pass starts the programs anew, and has them take turns for several rounds."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from peers import DCB_ES, kept
from results import TALLY, Command, Results, run
from stores import Store, all_stores, copy_of, load_into_cache, serving
from turns import rotated, take_turns

MILLION = 1_000_000
ROUNDS = 5  # of a pass
ROUND_MS = 200
SQL_ROUND_MS = 500  # a call of the peer's takes up to 70 ms
UNTIL_DONE_MS = 3_600_000
LARGE = 10 * MILLION

DISK = "disk"

CREATE = {writers: f"Guarded appends, {writers} writing" for writers in (1, 16, 64)}
DECIDE = "Decisions, 16 writing"
BATCH = "512 events an append"
HOT = "Entity reads, hot"
WARM = "Entity reads, warm"
SWEPT = "Entity reads, each read before"
COLD = "Entity reads, cold"
OPEN = "Open and read an entity"
RARE = "Rare type under a common tag"
REPLAY = "Replay"
SERVED_CREATE = "Server: guarded appends"
SERVED_READ = "Server: entity reads"
LARGE_READ = "Entity reads, 10 million events"
SCALE_CREATE = "Scale: guarded appends"
SCALE_OPEN = "Scale: open and read"
SCALE_IMPORT = "Scale: streamed import"
DELIVERY = "Subscription delivery"
SQL_CREATE = "PostgreSQL: guarded appends"
SQL_DECIDE = "PostgreSQL: decisions"
SQL_IMPORT = "PostgreSQL: import"
SQL_TAG_READ = "PostgreSQL: read a million events"
HOT_COUNTER = "Hot counter, dialect=dsql"
SIMULATED = "DynamoDB, simulated"
STARTUP = {runtime: f"Start-up CPU, {runtime}" for runtime in ("Node", "Python")}
NEW_PROCESSES = {
    engine: f"Decisions from new processes: {engine}"
    for engine in ("embedded", "PostgreSQL", "dialect=dsql", "DynamoDB, simulated")
}


def size_name(events: int) -> str:
    return f"{events / MILLION:g} million"


class Bench:
    def __init__(self, build: Path, folder: Path, installed: set[str], passes: int) -> None:
        self.programs = build / "bench"
        self.peers = build / "peers"
        self.kept = kept(self.peers)
        self.postgres_url = os.environ["TALLY_TEST_POSTGRES"]
        self.folder = folder
        self.installed = installed
        self.passes = range(passes)
        self.stores = [s for s in all_stores(build, self.peers) if s.name in {TALLY, *installed}]
        self.results = Results()

    def drive(
        self, table: str, at: object, workload: str, threads: int = 1, events: int = MILLION
    ) -> Command:
        duration = UNTIL_DONE_MS if workload == "fill" else ROUND_MS
        return [self.programs / "driver", table, str(at), events, workload, threads, duration]

    def filled(self, store: Store, events: int = MILLION) -> Path:
        folder = (self.folder if store.name == TALLY else self.kept) / f"{store.name}-{events}"
        if not folder.exists():
            filling = folder.with_suffix(".filling")
            shutil.rmtree(filling, ignore_errors=True)
            filling.mkdir()
            # As JSON, or Tally's server would answer in base64.
            table = "tally_json" if store.name == TALLY else store.library
            run(self.drive(table, store.location(filling), "fill", events=events))
            filling.rename(folder)
        return folder

    def fill(self, sections: list[str]) -> None:
        """Filling is not measured, so it is all done first and side by side, the largest first."""
        stores = []
        if "scale" in sections:
            stores += [(store, LARGE) for store in self.stores[::-1]] + [(self.stores[0], MILLION)]
        if {"embedded", "server"} & set(sections):
            stores += [(store, MILLION) for store in self.stores]
        jobs: list[Callable[[], object]] = [
            partial(self.filled, store, events) for store, events in dict.fromkeys(stores)
        ]
        if "postgres" in sections:
            jobs[1:1] = [partial(run, c) for c in self.on_postgres("filled", "fill", 1).values()]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda job: job(), jobs))
        if "postgres" in sections:
            tidy = ["psql", "-q", self.postgres_url, "-c", "VACUUM ANALYZE", "-c", "CHECKPOINT"]
            subprocess.run(tidy, check=True)
        os.sync()

    @contextmanager
    def copies(self) -> Iterator[dict[Store, Path]]:
        with ExitStack() as stack:
            yield {
                s: stack.enter_context(copy_of(self.filled(s), self.folder)) for s in self.stores
            }

    def in_process(
        self, folders: dict[Store, Path], workload: str, threads: int = 1, events: int = MILLION
    ) -> dict[str, Command]:
        return {
            store.name: self.drive(store.library, store.location(folder), workload, threads, events)
            for store, folder in folders.items()
        }

    def embedded(self) -> None:
        reads = {OPEN: "open", HOT: "hot", WARM: "entity", RARE: "rare", REPLAY: "replay"}
        works = [(work, workload, 1) for work, workload in reads.items()]
        works += [(work, "create", writers) for writers, work in CREATE.items()]
        works += [(DECIDE, "decide", 16), (BATCH, "batch", 1)]
        disk: Command = [self.programs / "disk", self.folder / "plain", ROUND_MS]
        for number in self.passes:
            with self.copies() as folders:
                cold = self.in_process(folders, "entity")
                for store, folder in folders.items():
                    cold[store.name].append(folder)
                take_turns(self.results, COLD, cold, ROUNDS)
                for folder in folders.values():
                    load_into_cache(folder)
                if number == 0:  # it takes long to prepare, and then does not change
                    swept = self.in_process(folders, "swept")
                    take_turns(self.results, SWEPT, swept, ROUNDS * len(self.passes))
                for work, workload, threads in works:
                    commands = self.in_process(folders, workload, threads)
                    commands |= {DISK: disk} if work == CREATE[1] else {}
                    take_turns(self.results, work, commands, ROUNDS)

    def server(self) -> None:
        for _ in self.passes:
            with self.copies() as folders, ExitStack() as stack:
                servers = {s.name: stack.enter_context(serving(s, at)) for s, at in folders.items()}
                for work, workload in (SERVED_READ, "entity"), (SERVED_CREATE, "create"):
                    commands = {
                        store.name: self.drive(store.client, servers[store.name].port, workload, 64)
                        for store in self.stores
                    }
                    take_turns(self.results, work, commands, ROUNDS, servers)

    def scale(self) -> None:
        folders = {store: self.filled(store, LARGE) for store in self.stores}
        for folder in folders.values():
            load_into_cache(folder)
        reads = self.in_process(folders, "entity", events=LARGE)
        take_turns(self.results, LARGE_READ, reads, ROUNDS * len(self.passes))

        tally = self.stores[0]
        with copy_of(self.filled(tally), self.folder) as small:
            for work, workload, threads in (SCALE_OPEN, "open", 1), (SCALE_CREATE, "create", 64):
                commands = {
                    size_name(n): self.drive(
                        tally.library, tally.location(at), workload, threads, n
                    )
                    for n, at in ((MILLION, small), (LARGE, folders[tally]))
                }
                for _ in self.passes:
                    take_turns(self.results, work, commands, ROUNDS)
        shutil.rmtree(folders[tally])
        streamed: Command = [self.programs / "import", self.folder / "import.db", 2 * MILLION]
        self.results.measure(SCALE_IMPORT, size_name(2 * MILLION), streamed)

    def delivery(self) -> None:
        os.sync()
        for number in range(ROUNDS * len(self.passes)):
            for writer in rotated(["commit", "thread", "process"], number):
                store = self.folder / f"{writer}-{number}.db"
                self.results.measure(DELIVERY, writer, [self.programs / "delivery", store, writer])

    def on_postgres(self, schema: str, workload: str, threads: int) -> dict[str, Command]:
        url = self.postgres_url
        at = f"{url}?schema=tally_{schema}"
        own = self.drive("tally_json", at, workload, threads)
        if workload == "import":
            own, duration = [self.programs / "import", at, 100_000], 0
        else:
            own[-1] = duration = UNTIL_DONE_MS if workload == "fill" else SQL_ROUND_MS
        script = self.peers / "dcb-es/driver.js"
        peer: Command = ["node", script, url, schema, MILLION, workload, threads, duration]
        return {TALLY: own, DCB_ES: peer} if DCB_ES in self.installed else {TALLY: own}

    def postgres(self) -> None:
        for work, workload in (SQL_CREATE, "create"), (SQL_DECIDE, "decide"):
            for _ in self.passes:
                take_turns(self.results, work, self.on_postgres("filled", workload, 16), ROUNDS)
        long_rounds = 2 * len(self.passes)
        for number in range(long_rounds):
            imports = self.on_postgres(f"empty{number}", "import", 1)
            for name in rotated(list(imports), number):
                self.results.measure(SQL_IMPORT, name, imports[name])
        tagged = f"{self.postgres_url}?schema=tagged"
        for sample in run([self.programs / "tag_read", tagged, long_rounds]):
            self.results.add(SQL_TAG_READ, sample["name"], sample)
        hot = f"{self.postgres_url}?schema=hot&dialect=dsql"
        for _ in self.passes:
            for sample in run([self.programs / "hot_counter", hot]):
                self.results.add(HOT_COUNTER, sample["name"], sample)

    def simulated(self) -> None:
        for sample in run([self.programs / "simulated"]):
            self.results.add(SIMULATED, sample["name"], sample)
        self.results.measure(SIMULATED, "permits", [self.programs / "simulated_load"])

    def startup(self) -> None:
        build, here = self.programs.parent, Path(__file__).resolve().parent
        if not (build / "dist").exists():
            print("bench: start-up is left out, for it needs `make dist`", file=sys.stderr)
            return
        program: Command = [sys.executable, here / "startup.py", build, ROUNDS * len(self.passes)]
        for sample in run([here.parents[1] / "scripts/with-ministack", *program]):
            self.results.add(STARTUP[sample["in"]], sample["name"], sample)

    def decisions(self) -> None:
        program = self.programs / "decisions"
        url = self.postgres_url
        for number in self.passes:
            commands: list[Command] = [
                [program, self.folder / f"decisions-{number}.db"],
                [program, f"{url}?schema=decisions{number}"],
                [program, f"{url}?schema=dsql_decisions{number}&dialect=dsql"],
                [self.programs / "simulated_decisions"],
            ]
            for work, command in zip(NEW_PROCESSES.values(), commands, strict=True):
                for sample in run(command):
                    self.results.add(work, sample["name"], sample)
