import assert from "node:assert/strict";
import { test } from "node:test";

import { InvalidError, match, tags } from "tally-store";

import { event, storeTest, times, typesIn } from "./support.js";

test("the builder gives the plain queries of the command line", () => {
  const money = match.types("In", ["Out"]);
  assert.deepEqual(money, { items: [{ types: ["In", "Out"] }] });
  assert.deepEqual(match.anyOf(money.tags({ account: "a=1" }), [match.tags("vip", { n: 0 })]), {
    items: [{ types: ["In", "Out"], tags: ["account=a=1"] }, { tags: ["vip", "n=0"] }],
  });
  assert.deepEqual(tags({ id: 2n ** 64n, paid: false, name: "null" }, ["a", "b=c"]), [
    "id=18446744073709551616",
    "paid=false",
    "name=null",
    "a",
    "b=c",
  ]);
  assert.equal(match.anyOf(times(100_000, (id) => match.tags({ id }))).items.length, 100_000);
});

test("nothing that is missing or empty makes a query, or a tag", () => {
  const lostValues = [undefined, null, "", NaN, Infinity, 2 ** 53, {}, [], ["a"], new Date(0)];
  const badTags = [
    [],
    ...[[], {}, "", undefined, null, 1, new Map([["a", "b"]]), Array(1)].flatMap((bad) => [
      [bad],
      ["tenant=t1", bad],
    ]),
    ...lostValues.map((account) => [{ tenant: "t1", account }]),
    ...[undefined, null, "", NaN, {}, Promise.resolve()].map((account) => [`account=${account}`]),
    [{ "": "a" }],
    [{ "a=b": "c" }],
  ];
  for (const build of [tags, match.tags, match.types("A").tags]) {
    for (const given of badTags) assert.throws(() => build(...given), InvalidError);
  }
  for (const given of [[], [[]], [""], [undefined], ["A", []], [Array(1)]]) {
    assert.throws(() => match.types(...given), InvalidError);
  }
  const items = [{}, { tags: [] }, { types: ["A"], tags: undefined }, { tags: ["a=undefined"] }];
  for (const bad of [[], undefined, { items: [] }, ...items.map((item) => ({ items: [item] }))]) {
    assert.throws(() => match.anyOf(bad), InvalidError);
    assert.throws(() => match.anyOf(match.tags("a"), bad), InvalidError);
  }
  assert.throws(() => match.anyOf(), /list of queries is empty.*match\.everything\(\)/);
  assert.throws(() => match.tags({ account: undefined }), /tag "account".*but is undefined/);
});

test("a query cannot be widened once it is built", () => {
  const given = ["a"];
  const query = match.anyOf({ items: [{ tags: given }] }, match.tags(given));
  given.pop();
  assert.deepEqual(query, { items: [{ tags: ["a"] }, { tags: ["a"] }] });
  assert.throws(() => query.items.pop(), TypeError);
  for (const item of query.items) assert.throws(() => item.tags.pop(), TypeError);
});

storeTest("built queries select what they say", async (store) => {
  await store.append([event("A", "t=1"), event("B", "t=1", "x"), event("C", "t=2")]);
  assert.deepEqual(await typesIn(store, match.types("A", "C").tags({ t: 1 })), ["A"]);
  assert.deepEqual(await typesIn(store, match.anyOf(match.tags("x"), match.types("C"))), [
    "B",
    "C",
  ]);
  const all = match.anyOf(match.tags("x"), match.everything());
  assert.deepEqual(await typesIn(store, all), ["A", "B", "C"]);
});
