// Snapshots, keys and retries, as JavaScript's states meet them.
import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { deserialize, serialize } from "node:v8";

import { AbortError, ClosedError, match, open } from "tally-store";

import { event, latch, storeTest, times } from "./support.js";

const query = match.tags("x");
const numbered = (count) => times(count, (data) => ({ type: "N", tags: ["x"], data }));

/** Sums the events' data, and counts its folds. */
function summing(options) {
  const folded = { count: 0 };
  const fold = async (sum, { data }) => (folded.count++, sum + data);
  return [{ query, initial: () => 0, fold, ...options }, folded];
}

/** Decides, and loses the first attempt to a rival. Gives what `look` made of each state. */
async function decideTwice(store, projection, look) {
  const seen = [];
  const { attempts } = await store.decide({ it: projection }, async ({ it }) => {
    if (seen.push(look(it)) === 1) await store.append({ type: "N", tags: ["x"], data: 100 });
    return event("Decided");
  });
  assert.equal(attempts, 2);
  return seen;
}

storeTest("fold gives the states, and a head that guards them", async (store) => {
  await store.append([...numbered(4), event("Other")]);
  const [sum] = summing();
  const [latest] = summing({ latestOnly: true });
  const none = { ...sum, query: match.types("None") };
  const other = { ...latest, query: match.types("Other"), fold: (_, { type }) => type };
  assert.deepEqual(await store.fold({ sum, latest, none, other }), {
    states: { sum: 6, latest: 3, none: 0, other: "Other" },
    head: 5,
  });
  await assert.rejects(store.fold({ sum: { ...sum, fold: () => assert.fail("mine") } }), /mine/);
  await assert.rejects(store.fold({ sum: { ...sum, snapshot: 1 } }), /"sum": snapshot must be/);
  await assert.rejects(store.fold({ sum: { ...sum, codec: {} } }), /codec needs a snapshot/);
});

storeTest("with a key, the first outcome stands", async (store) => {
  const count = { query, initial: () => 0, fold: (n) => n + 1 };
  const issue = (key) =>
    store.decide({ count }, ({ count }) => ({ type: "N", tags: ["x"], data: count }), { key });
  const [a, b, again] = [await issue("a"), await issue("b"), await issue("a")];
  assert.deepEqual([a.repeated, b.repeated, again.repeated], [false, false, true]);
  assert.deepEqual([again.first, again.last], [a.first, a.last]);
  assert.equal((await store.readAll()).events.length, 2);
});

storeTest("a snapshot spares the folds of this handle, and of a new one", async (store, url) => {
  await store.append(numbered(3000));
  const [sum, folded] = summing({ snapshot: "sum-v1" });
  await store.decide({ sum }, () => numbered(2));
  const cold = await open(url);
  for (const handle of [store, cold]) {
    folded.count = 0;
    assert.equal((await handle.fold({ sum })).states.sum, (2999 * 3000) / 2 + 1);
    assert.equal(folded.count, 2);
  }
  await cold.close();
});

storeTest("a retry folds only what is new, and keeps the state's own objects", async (store) => {
  await store.append(numbered(5));
  const GOLD = { name: "gold" };
  let folds = 0;
  const initial = () => ({ plan: GOLD, seen: new Set(), since: new Date(0) });
  const fold = (state, { data }) => (folds++, state.seen.add(data), state);
  const look = ({ plan, seen }) => plan === GOLD && seen.size;
  assert.deepEqual(await decideTwice(store, { query, initial, fold }, look), [5, 6]);
  assert.equal(folds, 6);
});

storeTest("what decide does to a state reaches no retry and no snapshot", async (store) => {
  class Hidden {
    #items = [];
    push = (item) => this.#items.push(item);
    count = () => this.#items.length;
  }
  const kinds = [
    [() => ({ deep: [[]] }), ({ deep }) => deep[0].push(0)],
    [() => new Map(), (map) => map.set(map.size, 0).size],
    [() => ({ at: new Date(0) }), ({ at }) => at.setTime(at.getTime() + 1)],
    [() => new Hidden(), (hidden) => hidden.push(0)],
  ];
  for (const [index, [initial, grow]] of kinds.entries()) {
    for (const snapshot of [undefined, `grown-${index}`]) {
      const { events } = await store.readAll(query);
      const projection = { query, initial, fold: (state) => (grow(state), state), snapshot };
      const sizes = [events.length + 1, events.length + 2];
      assert.deepEqual(await decideTwice(store, projection, grow), sizes);
    }
  }
});

storeTest("a state that JSON cannot carry is folded afresh, with one warning", async (store) => {
  await store.append(numbered(2));
  const warnings = [];
  const note = ({ message }) => warnings.push(message);
  process.on("warning", note);
  const shared = [];
  const values = [
    ...[new Map([[1, 2]]), new Set([1]), new Date(0), 1n, undefined, NaN, Infinity, -0],
    ...[new (class Money {})(), Object.create(null), Array(1), Object.assign([], { a: 1 })],
    ...[[shared, shared], Buffer.from("a"), () => {}, { [Symbol()]: 1 }, { toJSON: () => 1 }],
    Object.defineProperty({}, "a", { get: () => 1, enumerable: true }),
  ];
  for (const [index, value] of values.entries()) {
    const it = { query, initial: () => null, fold: () => ({ value }), snapshot: `odd-${index}` };
    for (let round = 0; round < 2; round++) {
      assert.ok(Object.is((await store.fold({ it })).states.it.value, value), `value ${index}`);
    }
  }
  await setImmediate();
  process.off("warning", note);
  assert.equal(warnings.length, values.length);
  assert.match(warnings[0], /"odd-0" was not kept: JSON cannot carry an instance of Map.*codec/);
});

storeTest("a codec carries any state, and a faulty one costs only time", async (store) => {
  await store.append(numbered(3));
  const codecs = [
    [0, { encode: (set) => [...set], decode: async (items) => new Set(items) }],
    [0, { encode: serialize, decode: deserialize }],
    [3, { encode: JSON.stringify, decode: JSON.parse }],
    [3, { encode: () => assert.fail(), decode: () => new Set() }],
    [3, { encode: (set) => [...set], decode: () => assert.fail() }],
  ];
  for (const [index, [foldsAgain, codec]] of codecs.entries()) {
    let folds = 0;
    const fold = (set, { data }) => (folds++, set.add(data));
    const it = { query, initial: () => new Set(), fold, snapshot: `set-${index}`, codec };
    (await store.fold({ it })).states.it.clear();
    assert.deepEqual((await store.fold({ it })).states.it, new Set([0, 1, 2]));
    assert.equal(folds, 3 + foldsAgain);
  }
  const codec = { encode: String, decode: () => assert.fail("another version's") };
  const [it] = summing({ snapshot: "set-0", codec });
  assert.equal((await store.fold({ it })).states.it, 3);
});

storeTest("a codec that loses an order or a shared object changes no result", async (store) => {
  await store.append(numbered(3).reverse());
  const ordered = {
    query,
    initial: () => new Map(),
    fold: (map, { data }) => map.set(String(data), true),
    snapshot: "ordered",
    codec: { encode: Object.fromEntries, decode: (object) => new Map(Object.entries(object)) },
  };
  const shared = {
    query,
    initial: () => Array(2).fill([]),
    fold: (lists) => lists,
    snapshot: "shared",
    codec: { encode: JSON.stringify, decode: JSON.parse },
  };
  await store.fold({ ordered, shared });
  const { states } = await store.fold({ ordered, shared });
  assert.deepEqual([...states.ordered.keys()], ["2", "1", "0"]);
  assert.equal(states.shared[0], states.shared[1]);
});

storeTest("a decision that throws still leaves a snapshot to clear", async (store, url) => {
  await store.append(numbered(20));
  const [sum, folded] = summing({ snapshot: "sum-v1" });
  await assert.rejects(
    store.decide({ sum }, () => assert.fail("declined")),
    /declined/,
  );
  const cold = await open(url);
  assert.equal((await cold.fold({ sum })).states.sum, 190);
  assert.equal(folded.count, 20);
  assert.deepEqual([await cold.clearSnapshots(), await cold.clearSnapshots()], [1, 0]);
  await cold.close();
});

storeTest("the deciders of a hot entity take few threads, and hold up no other", async (store) => {
  const threadCount = async () => (await readdir("/proc/self/task")).length;
  const before = await threadCount();
  const [sum] = summing({ snapshot: "hot" });
  const hot = [];
  let decided = 0;
  const add = async () => {
    await store.fold({ sum });
    decided++;
    return { type: "N", tags: ["x"], data: 1 };
  };
  const [released, release] = latch();
  // Each in a turn of its own, as a server's requests come.
  while (hot.length < 300) {
    hot.push(store.decide({ sum }, () => released.then(add)));
    if (hot.length % 2) await setImmediate();
  }
  assert.ok((await threadCount()) < before + 64);
  await store.decide({ cold: { ...sum, query: match.tags("y") } }, () => event("Cold", "y"));
  assert.equal(decided, 0);
  release();
  await Promise.all(hot);
  assert.equal((await store.fold({ sum })).states.sum, 300);
});

storeTest("deciders that wait can be aborted, and end with the store", async (store) => {
  const [sum] = summing();
  const controller = new AbortController();
  const start = (options) => store.decide({ sum }, () => released, options);
  const [released, release] = latch();
  const open = times(40, () => assert.rejects(start(), ClosedError));
  const aborted = times(40, () => assert.rejects(start({ signal: controller.signal }), AbortError));
  controller.abort();
  await Promise.all(aborted);
  await store.close();
  release();
  await Promise.all(open);
});

storeTest("a decision may decide on its own entity", async (store) => {
  const [sum] = summing();
  await store.decide({ sum }, async () => {
    await store.decide({ sum }, () => event("Inner"));
    return event("Outer");
  });
  assert.equal(await store.head(), 2);
});
