// What runs on which thread.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdir, readFile, stat } from "node:fs/promises";
import { setImmediate, setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";

import { AbortError, BusyError, open } from "tally-store";
import { TallyEventStore } from "tally-store/dcb-es";

import { bulky, event, execute, latch, storeTest, tagged, times, typesIn } from "./support.js";

async function threadCount() {
  if (process.platform === "linux") return (await readdir("/proc/self/task")).length;
  return (await execute("ps", ["-M", `${process.pid}`])).stdout.split("\n").length;
}

/** Holds the store's write lock from another process, while `work` runs. */
async function whileLocked(path, work) {
  const program = `import sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=60)
db.execute("BEGIN IMMEDIATE")
print(flush=True)
sys.stdin.read()`;
  const locker = execute("python3", ["-c", program, path]);
  await once(locker.child.stdout, "data");
  try {
    return await work();
  } finally {
    locker.child.stdin.end();
    await locker;
  }
}

/** Frames of SQLite's write-ahead log that end a commit. */
async function commitCount(path) {
  const wal = await readFile(`${path}-wal`);
  let commits = 0;
  for (let at = 32; at + 24 <= wal.length; at += 24 + wal.readUInt32BE(8)) {
    const isCurrent = wal.subarray(at + 8, at + 16).equals(wal.subarray(16, 24));
    if (isCurrent && wal.readUInt32BE(at + 4) > 0) commits++;
  }
  return commits;
}

storeTest("hundreds of subscriptions hold no thread, and all are woken", async (store) => {
  const before = await threadCount();
  const latches = times(500, latch);
  const firsts = latches.map(([, onCaughtUp]) => store.subscribe(undefined, { onCaughtUp }).next());
  await Promise.all(latches.map(([caughtUp]) => caughtUp));
  assert.ok((await threadCount()) < before + 30);
  await store.append(event("News"));
  for (const { value } of await Promise.all(firsts)) assert.equal(value.type, "News");
});

storeTest("100 appends at once share commits", async (store, path) => {
  await store.append(event("First"));
  const before = await commitCount(path);
  const appends = await whileLocked(path, () => times(100, () => store.append(event("A"))));
  const receipts = await Promise.all(appends);
  assert.equal(new Set(receipts.map(({ last }) => last)).size, 100);
  const commits = (await commitCount(path)) - before;
  assert.ok(commits >= 1 && commits <= 25, `${commits} commits`);
});

storeTest("appends behind a lock block nothing, and can time out or abort", async (store, path) => {
  const controller = new AbortController();
  const { signal } = controller;
  const patient = await whileLocked(path, async () => {
    const aborted = times(200, () => store.append(event("Aborted"), { signal }));
    const rejections = aborted.map((append) => assert.rejects(append, AbortError));
    assert.ok((await stat(path)).isFile());
    assert.deepEqual(await typesIn(store), []);
    await assert.rejects(store.append(event("Queued"), { timeoutMs: 20 }), BusyError);
    controller.abort();
    await Promise.all(rejections);
    await assert.rejects(store.append(event("Locked out"), { timeoutMs: 20 }), BusyError);
    return [...times(300, () => store.append(event("Patient"))), store.close()];
  });
  await Promise.all(patient);
  const again = await open(path);
  assert.deepEqual(
    await typesIn(again),
    times(300, () => "Patient"),
  );
  await again.close();
});

storeTest("a large append stores its input as it was at the call", async (store, path) => {
  const eventStore = new TallyEventStore(path);
  const appends = [
    (events) => store.append(events),
    (events, spoil) => store.transaction((each) => spoil(each.append(events))),
    (events) => eventStore.append({ events: events.map((each) => ({ ...each, tags: undefined })) }),
  ];
  for (const append of appends) {
    const after = await store.head();
    const bytes = Buffer.from("kept");
    const events = times(20_000, (n) => ({ type: "A", data: n % 2 ? bytes : { text: "kept" } }));
    const spoil = (result) => {
      for (const { data } of events) if (data !== bytes) data.text = "lost";
      bytes.write("lost");
      return result;
    };
    const appending = append(events, spoil);
    await (append.length === 1 ? spoil(appending) : appending);
    const stored = (await store.readAll(undefined, { after })).events;
    assert.equal(stored.filter(({ data }) => (data.text ?? `${data}`) === "kept").length, 20_000);
  }
  await eventStore.close();
});

storeTest("a call does not queue behind the whole of another caller's backlog", async (store) => {
  const greedy = times(10_000, () => store.counter("n").next());
  await setImmediate();
  assert.ok((await store.counter("n").next()) < 5000n);
  await Promise.all(greedy);
});

storeTest("checkpoint waits hold no thread, and delay no other", async (store) => {
  await store.append([event("A"), event("B")]);
  const before = await threadCount();
  const waits = times(1000, (index) => store.checkpoint(`c${index % 2}`).wait(2));
  const soon = store.checkpoint("c0").wait(1);
  await store.checkpoint("c0").advance(1);
  await soon;
  assert.ok((await threadCount()) < before + 50);
  await Promise.all(["c0", "c1"].map((name) => store.checkpoint(name).advance(2)));
  await Promise.all(waits);
});

storeTest("decisions that are stuck in their callbacks hold up no other", async (store) => {
  const none = { query: tagged("none"), initial: Number, fold: Number };
  const [released, release] = latch();
  const stuck = times(200, () => store.decide({ none }, () => released));
  await setImmediate();
  assert.equal((await store.decide({ none }, () => event("Other"))).last, 1);
  release();
  await Promise.all(stuck);
});

storeTest("transactions behind a lock take a bounded number of threads", async (store, path) => {
  const before = await threadCount();
  const latches = times(1000, latch);
  const [mayCommit, commit] = latch();
  const transactions = await whileLocked(path, async () => {
    const all = latches.map(([, onStaged]) =>
      store.transaction((each) =>
        each
          .append(event("A"))
          .then(onStaged)
          .then(() => mayCommit),
      ),
    );
    await Promise.all(latches.map(([staged]) => staged));
    commit();
    await setTimeout(200);
    assert.ok((await threadCount()) < before + 150);
    return all;
  });
  await Promise.all(transactions);
  assert.equal(await store.head(), 1000);
});

storeTest("more decisions than threads can all use the store", async (store) => {
  const decideOn = (tag) =>
    store.decide({ none: { query: tagged(tag), initial: Number, fold: Number } }, async () => ({
      ...event("Numbered", tag),
      data: await store.counter("n").next(),
    }));
  await Promise.all(times(300, (index) => decideOn(`t${index}`)));
  assert.equal(new Set((await store.readAll()).events.map(({ data }) => data)).size, 300);
});

storeTest("worker threads share a store", async (store, path) => {
  const work = `import("tally-store").then(async ({ open }) => {
    const store = await open(require("node:worker_threads").workerData);
    for (let i = 0; i < 50; i++) await store.counter("n").next();
  });`;
  const workers = times(3, () => new Worker(work, { eval: true, workerData: path, execArgv: [] }));
  await Promise.all(workers.map((worker) => once(worker, "exit")));
  assert.equal(await store.counter("n").current(), 150n);
});

storeTest("iterators that were dropped unfinished are collected", async (store) => {
  await store.append(bulky(8));
  const { signal } = new AbortController();
  const starts = [
    () => store.read(undefined, { signal }),
    () => store.subscribe(undefined, { signal }),
  ];
  const references = await Promise.all(
    starts.map(async (start) => {
      const iterator = start();
      await iterator.next();
      return new WeakRef(iterator);
    }),
  );
  for (let round = 0; round < 3; round++) {
    await setImmediate();
    globalThis.gc();
  }
  assert.deepEqual(
    references.map((each) => each.deref()),
    [undefined, undefined],
  );
});
