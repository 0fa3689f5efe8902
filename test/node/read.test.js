import assert from "node:assert/strict";

import { AbortError } from "tally-store";

import { bulky, event, storeTest, tagged, times, typesIn } from "./support.js";

storeTest("a read keeps to its query, bounds, direction and limit", async (store) => {
  await store.append([event("A", "x"), event("B", "x", "y"), event("C", "y"), event("D")]);
  const [a, b, , d] = (await store.readAll()).events.map(({ position }) => position);
  const read = async (query, options) => (await typesIn(store, query, options)).join("");

  assert.equal(await read({ items: [] }), "ABCD");
  assert.equal(await read(tagged("x", "y")), "B");
  assert.equal(
    await read({ items: [{ types: ["D", "A"] }, { types: ["C"], tags: ["y"] }] }),
    "ACD",
  );
  assert.equal(await read(undefined, { after: a, before: d }), "BC");
  assert.equal(await read(undefined, { after: a, backwards: true, limit: 2 }), "DC");
  assert.equal(await read(undefined, { limit: 0 }), "");
  assert.equal(await read(undefined, { before: 0 }), "");
  assert.equal((await store.readAll(undefined, { limit: 2 })).head, b);
  assert.ok((await store.readAll(tagged("x"))).head >= d);
  assert.ok((await store.head()) >= d);
});

storeTest("a read of many pages is a snapshot, and can be left", async (store) => {
  const { last } = await store.append(bulky(12));
  const read = store.read();
  const indexes = [];
  for await (const { data } of read) {
    assert.equal(read.head, undefined);
    if (indexes.push(data.index) === 1) await store.append(event("Later"));
  }
  assert.deepEqual(indexes, times(12, Number));
  assert.ok(read.head >= last);

  const left = store.read();
  await left.next();
  await left.return();
  assert.deepEqual([(await left.next()).done, left.head], [true, undefined]);

  const controller = new AbortController();
  const aborted = store.read(undefined, { signal: controller.signal });
  await aborted.next();
  controller.abort();
  await assert.rejects(aborted.next(), AbortError);
});

storeTest("since and until are dates or text", async (store) => {
  await store.append(event("A"));
  const [{ time }] = (await store.readAll()).events;
  assert.equal(await store.count(undefined, { since: new Date(time) }), 1);
  assert.deepEqual(await typesIn(store, undefined, { until: time }), []);
  for (const since of [new Date("Tuesday"), Date.now(), null]) {
    await assert.rejects(store.count(undefined, { since }), /since must be a valid Date/);
  }
});
