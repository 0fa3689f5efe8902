import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { mock } from "node:test";

import {
  AbortError,
  ClosedError,
  ConflictError,
  InvalidError,
  open,
  OutcomeUnknownError,
  RawJson,
} from "tally-store";

import {
  bulky,
  engine,
  event,
  latch,
  startProxy,
  storeTest,
  tagged,
  times,
  typesIn,
  unless,
} from "./support.js";

storeTest("events come back as they were appended", async (store) => {
  const events = [
    { type: "Bare", tags: [] },
    { type: "Ünï 😀", tags: ["b", "a b"], data: { n: [1, null, "\0\ud800"] }, metadata: false },
    { type: "Null", tags: [], data: null, metadata: null },
    { type: "Bytes", tags: [], data: Buffer.from([0, 255, 10]) },
    { type: "NoBytes", tags: [], data: Buffer.alloc(0) },
    { type: "Digits", tags: [], data: [2n ** 64n + 1n, new RawJson("0.12345678901234567890")] },
  ];
  const { first, last, repeated } = await store.append(events);
  const stored = (await store.readAll()).events;

  const stamped = events.map((given, i) => ({
    ...given,
    position: stored[i].position,
    time: stored[i].time,
  }));
  assert.deepEqual(stored, stamped);
  assert.deepEqual([first, last, repeated], [stored[0].position, stored[5].position, false]);
  assert.match(stored[0].time, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/);
});

storeTest("a conflict names its command and a match, and stores nothing", async (store) => {
  const { last } = await store.append(event("Taken", "seat=1"));
  const commands = [
    { events: [event("A")], condition: unless("seat=1", last) },
    { events: [event("B")], condition: unless("seat=1") },
  ];
  const conflict = { name: "ConflictError", status: "conflict", commandIndex: 1, position: last };
  await assert.rejects(store.append(commands), conflict);
  await assert.rejects(store.append(event("C"), { condition: unless("seat=1") }), ConflictError);
  assert.deepEqual(await typesIn(store), ["Taken"]);
});

storeTest("conditions see earlier commands unless told to ignore them", async (store) => {
  const claim = { events: [event("Claimed", "name=ada")], condition: unless("name=ada") };
  await assert.rejects(store.append([claim, claim]), { commandIndex: 1 });
  await store.append([claim, claim], { ignoreOwnEvents: true });
  assert.deepEqual(await typesIn(store), ["Claimed", "Claimed"]);
});

storeTest("an append with a key is stored once", async (store) => {
  const receipt = await store.append(event("Paid"), { key: "k" });
  assert.deepEqual(await store.append(event("Paid"), { key: "k" }), { ...receipt, repeated: true });
  await assert.rejects(store.append(event("Other"), { key: "k" }), InvalidError);
  assert.deepEqual(await typesIn(store), ["Paid"]);
});

storeTest("of appends that race for one tag, one wins", async (store) => {
  const { signal } = new AbortController();
  const results = await Promise.allSettled(
    times(20, () => store.append(event("Won", "prize"), { condition: unless("prize"), signal })),
  );
  assert.equal(results.filter(({ reason }) => reason instanceof ConflictError).length, 19);
  assert.deepEqual(await typesIn(store), ["Won"]);
  assert.equal(getEventListeners(signal, "abort").length, 1);
});

storeTest("a transaction is unseen until it commits, and holds up no writer", async (store) => {
  const receipt = await store.transaction(async (transaction) => {
    await transaction.append({ events: [event("A", "t")], condition: unless("t") });
    await transaction.flush();
    await store.append(event("Outside", "other"));
    await transaction.append(bulky(20));
    await transaction.append(event("B", "t"));
    assert.deepEqual(await typesIn(store, tagged("t"), { noWait: true }), []);
  });
  const { events } = await store.readAll(tagged("t"));
  assert.deepEqual([receipt.first, receipt.last], [events[0].position, events[1].position]);
  assert.equal((await store.check()).events, 23);
});

storeTest("a transaction that throws, aborts or loses a piece stores nothing", async (store) => {
  const mistake = new Error("mine");
  let escaped;
  const throwing = store.transaction(async (transaction) => {
    escaped = transaction;
    await transaction.append(event("A", "a"));
    await transaction.flush();
    throw mistake;
  });
  await assert.rejects(throwing, (error) => error === mistake);
  await assert.rejects(escaped.append(event("Late")), ClosedError);

  for (const bad of [{ type: "B", tag: ["x"] }, { type: "" }]) {
    const careless = store.transaction((transaction) => {
      for (const each of [event("A"), bad, event("C")]) transaction.append(each);
    });
    await assert.rejects(careless, InvalidError);
  }

  const controller = new AbortController();
  const abort = async (transaction) => {
    await transaction.append(event("A"));
    controller.abort();
  };
  await assert.rejects(store.transaction(abort, { signal: controller.signal }), AbortError);
  assert.deepEqual(await typesIn(store), []);
});

storeTest("a transaction that cannot be released still reports its commit", async (store) => {
  const { Resource } = await import(new URL("session.js", import.meta.resolve("tally-store")));
  const { close } = Resource.prototype;
  const failing = mock.method(Resource.prototype, "close", async function () {
    await close.call(this);
    throw new Error("no thread");
  });
  const committed = store.transaction((transaction) => transaction.append(event("A")));
  const { last } = await committed.finally(() => failing.mock.restore());
  assert.equal(failing.mock.callCount(), 1);
  assert.equal((await store.readAll()).events[0].position, last);
});

storeTest("a transaction's conflict names its command, wherever it shows", async (store) => {
  const { last } = await store.append(event("Taken", "x"));
  for (const flushes of [false, true]) {
    const refused = store.transaction(async (transaction) => {
      await transaction.append({ events: [event("A")] });
      await transaction.append({ events: [event("B")], condition: unless("x") });
      if (flushes) await transaction.flush();
    });
    await assert.rejects(refused, { name: "ConflictError", commandIndex: 1, position: last });
  }
});

storeTest("steps that nobody awaits run in order, before the commit", async (store) => {
  const [done, finish] = latch();
  await store.transaction((transaction) => {
    transaction.append(bulky(15));
    transaction.append(event("Last")).then(finish);
  });
  await done;
  assert.deepEqual(await typesIn(store), [...times(15, () => "Bulky"), "Last"]);
});

const COMMIT = { dynamodb: "TransactWriteItems", postgres: "Unanswered" };

storeTest(
  "a write that is aborted with its commit unanswered ends, and never denies being stored",
  async (direct, url) => {
    const writes = [
      (store, event, signal) => store.append(event, { signal }),
      (store, event, signal) => store.transaction((each) => each.append(event), { signal }),
    ];
    for (const [index, write] of writes.entries()) {
      const proxy = await startProxy(url);
      const store = await open(proxy.url, { timeoutMs: 1e9 });
      const controller = new AbortController();
      const sent = proxy.silenceFrom(COMMIT[engine]);
      const writing = write(store, event("Unanswered", `t${index}`), controller.signal);
      await sent;
      controller.abort("enough");
      const error = await writing.then(assert.fail, (thrown) => thrown);
      assert.equal(error.cause, "enough");
      proxy.close();
      await store.close();
      if (!(error instanceof OutcomeUnknownError)) {
        assert.ok(error instanceof AbortError);
        assert.deepEqual(await typesIn(direct, tagged(`t${index}`)), []);
      }
    }
  },
  { skip: engine === "embedded" },
);
