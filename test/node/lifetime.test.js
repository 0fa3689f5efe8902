// Closing, exiting and terminating, at the worst moments.
import assert from "node:assert/strict";
import { once } from "node:events";
import { Worker } from "node:worker_threads";

import { AbortError, ClosedError, open } from "tally-store";

import { bulky, event, latch, script, storeTest, times, typesIn, unless } from "./support.js";

/** Leaves one of everything under way on `store`. It runs in other processes and threads. */
async function keepBusy(store) {
  const never = new Promise(() => {});
  await store.append([1, 2, 3, 4].map(() => ({ type: "Big", data: "x".repeat(40_000) })));
  await store.read().next();
  const subscription = store.subscribe({ items: [{ types: ["Never"] }] });
  const projection = { query: { items: [{ types: ["Never"] }] }, initial: Number, fold: Number };
  const stuck = (start) => new Promise((reached) => start(() => reached() ?? never));
  subscription.next();
  store.checkpoint("never").wait(1);
  await stuck((stick) => store.decide({ projection }, stick));
  await stuck((stick) => store.run({ checkpoint: "stuck", handle: stick }));
  await stuck((stick) =>
    store.transaction(async (transaction) => {
      await transaction.append({ type: "Uncommitted", tags: ["locked"] });
      await transaction.flush();
      await stick();
    }),
  );
  for (let i = 0; i < 20; i++) store.counter("busy").next();
}

async function assertLeftClean(store) {
  await store.append(event("After", "locked"), { condition: unless("locked") });
  assert.deepEqual(await typesIn(store), ["Big", "Big", "Big", "Big", "After"]);
}

storeTest("close lets writes finish, and refuses all else", async (store, url) => {
  await store.append(bulky(8));
  const read = store.read();
  await read.next();
  const [staged, onStaged] = latch();
  const transaction = store.transaction(async (each) => {
    await each.append(event("Uncommitted"));
    onStaged();
    await store.close();
  });
  const failures = [transaction, store.checkpoint("c").wait(1)].map((each) =>
    assert.rejects(each, ClosedError),
  );
  const writes = [store.append(bulky(15)), ...times(10, () => store.append(event("A")))];
  await staged;
  await Promise.all([store.close(), store[Symbol.asyncDispose](), ...writes, ...failures]);

  await assert.rejects(async () => {
    while (!(await read.next()).done);
  }, ClosedError);
  const late = [store.append(bulky(15)), store.readAll(), store.subscribe().next(), store.head()];
  await Promise.all(late.map((call) => assert.rejects(call, ClosedError)));

  const again = await open(url);
  assert.equal((await again.check()).events, 8 + 15 + 10);
  await again.close();
});

storeTest("a callback may close its own store", async (store, url) => {
  await store.append([event("A"), event("B")]);
  let finished = 0;
  await store.run({ checkpoint: "c", handle: () => store.close().then(() => finished++) });
  assert.equal(finished, 1);

  const again = await open(url);
  const all = { query: { items: [] }, initial: Number, fold: Number };
  const decide = () => again.close().then(() => event("Late"));
  await assert.rejects(again.decide({ all }, decide), ClosedError);
});

storeTest("a process lives while a call is pending, and no longer", async (store, url) => {
  const { stdout } = await script(
    url,
    `process.on("exit", () => store.close());
     store.append({ type: "Unawaited" });
     const subscription = store.subscribe();
     console.log((await subscription.next()).value.type);
     setTimeout(() => store.append({ type: "Later" }), 20).unref();
     console.log((await subscription.next()).value.type);`,
  );
  assert.equal(stdout, "Unawaited\nLater\n");
});

storeTest("process.exit() ends whatever is under way", async (store, url) => {
  const { stderr } = await script(url, `await (${keepBusy})(store); process.exit(0);`);
  assert.equal(stderr, "");
  await assertLeftClean(store);
});

storeTest("terminating a worker thread ends whatever is under way", async (store, url) => {
  const worker = new Worker(
    `const { parentPort, workerData } = require("node:worker_threads");
     import("tally-store")
       .then(({ open }) => open(workerData))
       .then(${keepBusy})
       .then(() => parentPort.postMessage("busy"));`,
    { eval: true, workerData: url, execArgv: [] },
  );
  await once(worker, "message");
  await worker.terminate();
  await assertLeftClean(store);
});

storeTest("a step that comes too late for its transaction is never lost in silence", (_, url) =>
  assert.rejects(
    script(
      url,
      `let late;
      await store.transaction((transaction) => (late = transaction).append({ type: "InTime" }));
      late.append({ type: "Late" });`,
    ),
    /the transaction has ended/,
  ),
);

storeTest("an export that nobody finishes lets the process end", async (store, url) => {
  await store.append(bulky(20));
  const { stdout } = await script(url, `console.log((await store.export().next()).done);`);
  assert.equal(stdout, "false\n");
});

storeTest("an abort waits for no transaction's or decision's function", async (store) => {
  const none = { query: { items: [] }, initial: Number, fold: Number };
  const calls = [
    (stall, signal) =>
      store.transaction((each) => each.append(event("Lost")).then(stall), { signal }),
    (stall, signal) => store.decide({ none }, stall, { signal }),
  ];
  for (const call of calls) {
    const controller = new AbortController();
    const stall = () => new Promise(() => setImmediate(() => controller.abort()));
    await assert.rejects(call(stall, controller.signal), AbortError);
  }
  assert.deepEqual(await typesIn(store), []);
});
