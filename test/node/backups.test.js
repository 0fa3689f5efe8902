// Continuations, and histories from @dcb-es, with the examples of docs/export.md as they stand there.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";

import {
  AppendConditionError,
  MemoryEventStore,
  Query,
  SequencePosition,
  streamAllEventsToArray,
  Tags,
} from "@dcb-es/event-store";
import {
  ensureHandlersInstalled,
  PostgresEventStore,
  runHandler,
  waitUntilProcessed,
} from "@dcb-es/event-store-postgres";
import pg from "pg";
import { InvalidError, open } from "tally-store";
import { copyEventStore, TallyEventStore } from "tally-store/dcb-es";

import { engine, execute, storeTest, times, typesIn } from "./support.js";

const page = await readFile(`${process.env.TALLY_SOURCE}/docs/export.md`, "utf8");

async function runExample(file, env) {
  const [, code] = page.match(new RegExp("```js\n(// " + file + "\n[^]*?)```"));
  const cwd = await mkdtemp("example-");
  await writeFile(`${cwd}/${file}`, code);
  const { stdout } = await execute(process.execPath, [file], {
    cwd,
    env: { ...process.env, ...env },
  });
  return { cwd, stdout };
}

const numbered = (n, ...tags) => ({ type: "N", tags: Tags.from(tags), data: { n }, metadata: {} });

async function everything(eventStore) {
  const all = await streamAllEventsToArray(eventStore.read(Query.all()));
  return all.map(({ position, event }) => [`${position}`, { ...event, tags: event.tags.values }]);
}

storeTest("the example of a continuation restores both days", async (store, url) => {
  await store.append({ type: "Earlier" });
  const { cwd } = await runExample("backup.mjs", { TALLY_STORE: url });
  const restored = await open(`${cwd}/restored.db`);
  assert.deepEqual(await typesIn(restored), ["Earlier", "Opened"]);
  await restored.close();
});

storeTest("an export has its totals once it has ended", async (store) => {
  const { last } = await store.append({ type: "A" });
  const backup = store.export();
  assert.throws(() => backup.totals, InvalidError);
  await buffer(backup);
  assert.deepEqual(backup.totals, { events: 1, counters: 0, checkpoints: 0, head: last });
  await assert.rejects(buffer(store.export({ after: -1 })), /after must be a whole number/);
});

storeTest("any EventStore is copied, with times and a head if they are given", async (store) => {
  const source = new MemoryEventStore();
  await source.append({ events: times(1500, (n) => numbered(n, "a=1")) });
  const totals = await copyEventStore(source, store, {
    head: SequencePosition.fromString("2000"),
    timeOf: ({ event }) => new Date(event.data.n * 1000),
  });
  assert.deepEqual([totals.events, totals.head], [1500, 2000]);
  assert.deepEqual(await everything(new TallyEventStore(store)), await everything(source));
  const [last] = (await store.readAll(undefined, { after: 1499 })).events;
  assert.equal(new Date(last.time).getTime(), 1_499_000);
  await assert.rejects(copyEventStore(source, store), /not empty/);
});

storeTest("a source that fails leaves the store empty", async (store) => {
  const first = { position: SequencePosition.fromString("5"), event: numbered(1) };
  const failure = new Error("the source went away");
  async function* read() {
    yield first;
    throw failure;
  }
  await assert.rejects(copyEventStore({ read }, store), failure);
  const unfit = { read: () => [{ ...first, event: numbered(NaN) }] };
  await assert.rejects(copyEventStore(unfit, store), /the event at position 5/);
  assert.equal((await store.append({ type: "A" })).last, 1);
});

storeTest("a source that is written to during the copy is refused", async (store) => {
  const source = new MemoryEventStore();
  await source.append({ events: numbered(1) });
  async function* read(query, options) {
    yield* source.read(query, options);
    await source.append({ events: numbered(2) });
  }
  await assert.rejects(copyEventStore({ read }, store), /position 2 .* stop its writers/);
  assert.equal((await copyEventStore(source, store)).events, 2);
});

/** Runs a handler until its bookmark reaches `position`, and gives the numbers that it saw. */
async function handleThrough(pool, eventStore, handlerName, position) {
  const seen = [];
  const stop = new AbortController();
  const handlerFactory = () => ({ when: { N: ({ event }) => seen.push(event.data.n) } });
  const { promise } = runHandler({
    pool,
    eventStore,
    handlerName,
    handlerFactory,
    signal: stop.signal,
  });
  await Promise.race([
    promise,
    waitUntilProcessed(pool, handlerName, position, { timeoutMs: 120_000 }),
  ]);
  stop.abort();
  await promise;
  return seen;
}

storeTest(
  "handlers of a PostgresEventStore with gaps carry on from their bookmarks",
  async (store, url) => {
    const schema = `old${randomBytes(6).toString("hex")}`;
    const DATABASE_URL = `${process.env.TALLY_TEST_POSTGRES}?options=-csearch_path%3D${schema}`;
    const pool = new pg.Pool({ connectionString: DATABASE_URL });
    try {
      await pool.query(`CREATE SCHEMA ${schema}`);
      // Above this threshold it copies events in before it checks, so a refusal uses positions up.
      const old = new PostgresEventStore({ pool, copyThreshold: 2 });
      await old.ensureInstalled();
      await ensureHandlersInstalled(pool, ["behind", "above"], "_handler_bookmarks");
      const failIfEventsMatch = Query.fromItems([{ types: ["N"], tags: Tags.from(["a=1"]) }]);
      const leaveGap = () =>
        assert.rejects(
          old.append({ events: times(10, () => numbered(0)), condition: { failIfEventsMatch } }),
          AppendConditionError,
        );
      await old.append({ events: numbered(1, "a=1") });
      await leaveGap();
      const second = await old.append({ events: numbered(2) });
      assert.deepEqual(await handleThrough(pool, old, "behind", second), [1, 2]);
      await old.append({ events: numbered(3) });
      await leaveGap();
      await pool.query(
        "UPDATE _handler_bookmarks SET last_sequence_position = 23 WHERE handler_id = 'above'",
      );

      const { stdout } = await runExample("copy.mjs", { DATABASE_URL, TALLY_STORE: url });
      assert.equal(stdout, "3 events, up to position 23\n");
      const moved = new TallyEventStore(store);
      assert.deepEqual(await everything(moved), await everything(old));

      const fresh = times(10, (n) => 4 + n);
      const last = await moved.append({ events: fresh.map((n) => numbered(n)) });
      assert.deepEqual(await handleThrough(pool, moved, "behind", last), [3, ...fresh]);
      assert.deepEqual(await handleThrough(pool, moved, "above", last), fresh);
    } finally {
      await pool.end();
    }
  },
  { skip: engine !== "postgres" },
);
