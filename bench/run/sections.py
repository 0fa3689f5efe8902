"""What is run. Stores take turns within each round, so a drift of the machine falls on all."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from peers import DCB_ES, kept
from results import TALLY, Command, Results, run
from stores import Store, all_stores, copy_of, serving

MILLION = 1_000_000
RUN_MS = 1000
UNTIL_DONE_MS = 3_600_000
SCALE_SIZES = (200_000, MILLION, 2 * MILLION, 10 * MILLION)

DISK = "disk"
CACHED = "Tally, 512 MiB cache"

CREATE = {writers: f"Guarded appends, {writers} writing" for writers in (1, 16, 64)}
DECIDE = "Decisions, 16 writing"
BATCH = "512 events an append"
HOT = "Entity reads, hot"
WARM = "Entity reads, warm"
COLD = "Entity reads, cold"
OPEN = "Open and read an entity"
RARE = "Rare type under a common tag"
REPLAY = "Replay"
SERVED_CREATE = "Server: guarded appends"
SERVED_READ = "Server: entity reads"
SCALE_CREATE = "Scale: guarded appends"
SCALE_READ = "Scale: entity reads"
SCALE_OPEN = "Scale: open and read"
SCALE_IMPORT = "Scale: streamed import"
DELIVERY = "Subscription delivery"
SQL_CREATE = "PostgreSQL: guarded appends"
SQL_DECIDE = "PostgreSQL: decisions"
SQL_IMPORT = "PostgreSQL: import"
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
    def __init__(self, build: Path, folder: Path, installed: set[str], rounds: int) -> None:
        self.programs = build / "bench"
        self.peers = build / "peers"
        self.kept = kept(self.peers)
        self.postgres_url = os.environ["TALLY_TEST_POSTGRES"]
        self.folder = folder
        self.installed = installed
        self.rounds = range(rounds)
        self.stores = [s for s in all_stores(build, self.peers) if s.name in {TALLY, *installed}]
        self.results = Results()

    def drive(
        self, table: str, at: object, workload: str, threads: int = 1, events: int = MILLION
    ) -> Command:
        duration = UNTIL_DONE_MS if workload == "fill" else RUN_MS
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
        stores = [(self.stores[0], size) for size in SCALE_SIZES[::-1] if "scale" in sections]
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

    def embedded(self) -> None:
        reads = {OPEN: "open", HOT: "hot", WARM: "entity", RARE: "rare", REPLAY: "replay"}
        works = [(work, workload, 1) for work, workload in reads.items()]
        works += [(work, "create", writers) for writers, work in CREATE.items()]
        works += [(DECIDE, "decide", 16), (BATCH, "batch", 1)]
        for _ in self.rounds:
            for store in self.stores:
                with copy_of(self.filled(store), self.folder) as folder:
                    at = store.location(folder)
                    cold = [*self.drive(store.library, at, "entity"), folder]
                    self.results.measure(COLD, store.name, cold)
                    for file in filter(Path.is_file, folder.rglob("*")):
                        subprocess.run(["cat", file], stdout=subprocess.DEVNULL, check=True)
                    for work, workload, threads in works:
                        command = self.drive(store.library, at, workload, threads)
                        self.results.measure(work, store.name, command)
            at = self.stores[0].location(self.filled(self.stores[0]))
            cached = ["env", "TALLY_CACHE_MIB=512", *self.drive("tally_bytes", at, "swept")]
            self.results.measure(WARM, CACHED, cached)
            disk: Command = [self.programs / "disk", self.folder / "plain", RUN_MS]
            self.results.measure(CREATE[1], DISK, disk)

    def server(self) -> None:
        for _ in self.rounds:
            for store in self.stores:
                with (
                    copy_of(self.filled(store), self.folder) as folder,
                    serving(store, folder) as server,
                ):
                    for work, workload in (SERVED_READ, "entity"), (SERVED_CREATE, "create"):
                        sample = run(self.drive(store.client, server.port, workload, 64))[0]
                        sample["memory_mib"] = server.peak_memory_mib()
                        self.results.add(work, store.name, sample)

    def scale(self) -> None:
        tally = self.stores[0]
        works = [
            (SCALE_OPEN, "open", 1, SCALE_SIZES),
            (SCALE_READ, "entity", 1, (MILLION, 10 * MILLION)),
            (SCALE_CREATE, "create", 64, (MILLION, 10 * MILLION)),
        ]
        for work, workload, threads, sizes in works:
            places = {events: tally.location(self.filled(tally, events)) for events in sizes}
            os.sync()
            for _ in self.rounds:
                for events, at in places.items():
                    command = self.drive(tally.library, at, workload, threads, events)
                    self.results.measure(work, size_name(events), command)
        shutil.rmtree(self.filled(tally, 10 * MILLION))
        streamed: Command = [self.programs / "import", self.folder / "import.db", 2 * MILLION]
        self.results.measure(SCALE_IMPORT, size_name(2 * MILLION), streamed)

    def delivery(self) -> None:
        os.sync()
        for number in self.rounds:
            for writer in "thread", "process":
                store = self.folder / f"{writer}-{number}.db"
                self.results.measure(DELIVERY, writer, [self.programs / "delivery", store, writer])

    def on_postgres(self, schema: str, workload: str, threads: int) -> dict[str, Command]:
        url = self.postgres_url
        at = f"{url}?schema=tally_{schema}"
        own = self.drive("tally_json", at, workload, threads)
        duration = own[-1]
        if workload == "import":
            own, duration = [self.programs / "import", at, 100_000], 0
        script = self.peers / "dcb-es/driver.js"
        peer: Command = ["node", script, url, schema, MILLION, workload, threads, duration]
        return {TALLY: own, DCB_ES: peer} if DCB_ES in self.installed else {TALLY: own}

    def postgres(self) -> None:
        works = (SQL_CREATE, "create", 16), (SQL_DECIDE, "decide", 16), (SQL_IMPORT, "import", 1)
        for work, workload, threads in works:
            for number in self.rounds:
                schema = f"empty{number}" if workload == "import" else "filled"
                for name, command in self.on_postgres(schema, workload, threads).items():
                    self.results.measure(work, name, command)
        hot = f"{self.postgres_url}?schema=hot&dialect=dsql"
        for _ in self.rounds:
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
        program: Command = [sys.executable, here / "startup.py", build, 3 * len(self.rounds)]
        for sample in run([here.parents[1] / "scripts/with-ministack", *program]):
            self.results.add(STARTUP[sample["in"]], sample["name"], sample)

    def decisions(self) -> None:
        program = self.programs / "decisions"
        url = self.postgres_url
        for number in self.rounds:
            commands: list[Command] = [
                [program, self.folder / f"decisions-{number}.db"],
                [program, f"{url}?schema=decisions{number}"],
                [program, f"{url}?schema=dsql_decisions{number}&dialect=dsql"],
                [self.programs / "simulated_decisions"],
            ]
            for work, command in zip(NEW_PROCESSES.values(), commands, strict=True):
                for sample in run(command):
                    self.results.add(work, sample["name"], sample)
