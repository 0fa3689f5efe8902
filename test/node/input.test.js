import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import * as tally from "tally-store";

import { event, freshUrl, storeTest, tagged, times, typesIn, unless } from "./support.js";

const refused = (call, message) => assert.rejects(call, { name: "InvalidError", message });
const nested = (depth) => new tally.RawJson("[".repeat(depth) + "]".repeat(depth));
const tags = (count) => times(count, (index) => `t${index}`);

storeTest(
  "a bad event is refused with its place and cause, and nothing is stored",
  async (store) => {
    const cases = [
      [{ type: "A", tag: ["x"] }, /unknown field "tag"/],
      [{ type: "A", tags: "x" }, /tags must be an array/],
      [{ type: "A", tags: [1] }, /a tag must be a string, but is 1/],
      [{ tags: [] }, /type must be a string, but is undefined/],
      [null, /an event must be an object/],
      [event("A\0B"), /control character/],
      [event("A", "x\n"), /control character/],
      [event("A", "\ud800"), /lone surrogate/],
      [event("é".repeat(257)), /longer than 512 bytes/],
      [event("A", ...tags(65)), /at most 64 tags/],
      [{ type: "A", data: "x".repeat(999_999) }, /1000000 bytes/],
      [{ type: "A", data: nested(101) }, /nested more than 100/],
      [{ type: "A", data: { price: NaN } }, /data: "price" must be a JSON value/],
      [{ type: "A", data: new Float32Array(1) }, /data must be a JSON value/],
      [{ type: "A", metadata: Buffer.from("x") }, /metadata must be a JSON value/],
      [{ type: "A", data_base64: "a?b" }, /not base64/],
      [{ type: "A", data: 1, data_base64: "" }, /not both/],
    ];
    for (const [bad, cause] of cases) {
      await refused(store.append([event("Good"), bad]), new RegExp(`event 2: .*${cause.source}`));
    }
    assert.deepEqual(await typesIn(store), []);
  },
);

storeTest("events at the limits are stored", async (store) => {
  await store.append([
    event("é".repeat(256), ...tags(64), "t0"),
    { type: "A", data: "x".repeat(999_998) },
    { type: "A", data: nested(100) },
    { type: "A", data_base64: "AP8=" },
  ]);
  const [named, large, , bytes] = (await store.readAll()).events;
  assert.deepEqual([named.tags, large.data.length, [...bytes.data]], [tags(64), 999_998, [0, 255]]);
});

storeTest("a slip in a query, condition or option cannot lose a boundary", async (store) => {
  const one = event("A");
  const append = (options) => store.append(one, options);
  await refused(append({ conditon: unless("x") }), /unknown field "conditon"/);
  await refused(append(unless("x")), /unknown field "failIfEventsMatch"/);
  await refused(append({ condition: tagged("x") }), /unknown field "items"/);
  await refused(append({ condition: { after: 1 } }), /failIfEventsMatch must be an object/);
  await refused(append({ condition: Promise.resolve(unless("x")) }), /of type Promise/);
  await refused(append({ key: null }), /key must be a string/);
  await refused(append({ signal: {} }), /must be an AbortSignal/);
  for (const after of [-1, 1.5, "1", NaN, 2 ** 53, null]) {
    await refused(append({ condition: unless("x", after) }), /after must be a whole number/);
  }
  await refused(store.append({ events: [one], after: 1 }), /unknown field "after"/);
  await refused(store.append([one, { events: [one] }]), /unknown field "events"/);
  await refused(store.append([]), /at least one event/);
  await refused(store.append({ events: [] }), /no events/);
  const misplaced = (transaction) => transaction.append(one, { condition: unless("x") });
  await refused(store.transaction(misplaced), /takes no options/);
  await refused(store.readAll({ items: [{ tag: ["x"] }] }), /unknown field "tag"/);
  await refused(store.readAll({ items: times(100_001, () => ({ tags: ["x"] })) }), /100000/);
  await refused(store.readAll(undefined, { backwards: "no" }), /must be a boolean/);
  await refused(store.decide({ seats: { query: tagged("x") } }, Number), /"seats": initial/);
  await refused(store.decide({}, Number), /needs a projection/);
  assert.deepEqual(await typesIn(store), []);
});

storeTest("a counter refuses a number that may have lost digits", async (store) => {
  for (const bad of [2 ** 53, 0.5, "1", 2n ** 63n, null]) {
    await refused(store.counter("n").next(bad), /64 bits/);
    await refused(store.counter("n").reset(bad), /64 bits/);
  }
  await refused(store.counter("").next(), /must not be empty/);
  assert.deepEqual(await store.counters(), []);
});

test("open takes a file URL, and says why it refuses a store", async () => {
  const path = freshUrl();
  await assert.rejects(tally.open(path, { mustExist: true }), tally.NotReadyError);
  await (await tally.open(pathToFileURL(path))).close();
  await (await tally.open(path, { mustExist: true })).close();
  await writeFile(path, "not a store".repeat(100));
  await assert.rejects(tally.open(path), (error) => error instanceof tally.TallyError);
  await refused(tally.open(undefined), /URL must be a string/);
  await refused(tally.open("dynamo://table"), /unknown kind of store/);
});

storeTest("an inherited option counts like any other", async (store) => {
  await store.append(event("Taken", "x"));
  const options = Object.create({ condition: unless("x") });
  await assert.rejects(store.append(event("Again", "x"), options), tally.ConflictError);
});
