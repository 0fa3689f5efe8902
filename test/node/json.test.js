import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";

import { InvalidError, parseJson, RawJson, stringifyJson } from "tally-store";

import { storeTest } from "./support.js";

test("a number is parsed as the first type that keeps its value", () => {
  const numbers = ["0", "-1.50", "1e3", "0.1", "9007199254740991", "0.30000000000000004", "0e999"];
  for (const text of [...numbers, "1.0000000000000000", "5e-324", "1.7976931348623157e308"]) {
    assert.deepEqual(parseJson(`[${text}]`), [Number(text)]);
  }
  for (const text of ["9007199254740992", "-9007199254740993", "1000000000000000000000000"]) {
    assert.deepEqual(parseJson(`{"n": ${text}}`), { n: BigInt(text) });
  }
  for (const text of ["0.10000000000000001", "1e400", "-1E-400", "4e-324", "9".repeat(900_000)]) {
    assert.deepEqual(parseJson(text), new RawJson(text));
  }
});

test("values survive the round trip", () => {
  const values = [
    [2 ** 60, 1e21, -1e300, 2n ** 60n],
    { '12345678901234567890"': '\\",12345678901234567890', $: new RawJson("1e999") },
    JSON.parse('{"__proto__": [1.5e300]}'),
    ["\\".repeat(400_000), 10n ** 30n],
  ];
  for (const value of values) assert.deepEqual(parseJson(stringifyJson(value)), value);
  assert.equal(stringifyJson({ a: undefined, b: new Date(0) }), '{"b":"1970-01-01T00:00:00.000Z"}');
});

test("what JSON would lose is refused", () => {
  const circle = {};
  circle.self = circle;
  const lossy = [NaN, -Infinity, new Map(), new Set(), Promise.resolve(), () => {}, Symbol()];
  for (const price of lossy) assert.throws(() => stringifyJson({ price }), /"price" must be/);
  assert.throws(() => stringifyJson([1, undefined]), /item 1 must be/);
  assert.throws(() => stringifyJson(new Array(2)), /item 0 must be/);
  assert.throws(() => stringifyJson(circle), InvalidError);
  assert.throws(() => new RawJson('1,"admin":true'), InvalidError);
  assert.throws(() => parseJson("[012345678901234567890]"), SyntaxError);
});

test("an object whose content JSON would lose is refused, wherever it stands", () => {
  class Secret {
    #amount = 1;
    get amount() {
      return this.#amount;
    }
  }
  const lossy = [
    ...[new Error("x"), Object.assign(new Error("x"), { code: 1 }), new DOMException("x")],
    ...[new Blob(["x"]), new Headers({ a: "1" }), new URLSearchParams("a=1"), new FormData()],
    ...[new Response("x"), new ReadableStream(), new AbortController(), /x/, new WeakRef({})],
    ...[new WeakMap(), new Uint8Array(1), new DataView(new ArrayBuffer(1)), [1].values()],
    ...[new Date(NaN), { toJSON: () => null, valueOf: () => NaN }, { toJSON: () => new Map() }],
    ...[new Secret(), Object.create({ a: 1 }), { [Symbol()]: 1 }, Object.assign([], { a: 1 })],
    ...[Object(NaN), Object(Symbol()), (function* () {})(), runInNewContext("new Error('x')")],
  ];
  for (const value of lossy) {
    for (const data of [value, [value], { deep: { value } }]) {
      assert.throws(() => stringifyJson(data), InvalidError, inspect(value));
    }
  }
});

test("objects that JSON keeps whole are taken", () => {
  class Opened {}
  class Price {
    cents = 5;
    get euros() {
      return this.cents / 100;
    }
  }
  const explained = Object.assign(new Error("x"), { toJSON: () => "x" });
  const kept = [
    ...[{}, [], Object.create(null), new Opened(), new Price(), runInNewContext("({ a: {} })")],
    ...[new URL("https://example.com/"), explained, Object("x"), Object(1), { toJSON: () => null }],
  ];
  for (const value of kept) assert.equal(stringifyJson([value]), JSON.stringify([value]));
});

storeTest("a raw read gives the very digits, and can be appended again", async (store) => {
  const text = '{"a":1.10,"a":-0,"b":1E+2,"c":"\\u00e9"}';
  await store.append({ type: "A", data: new RawJson(text), metadata: new RawJson(" 1.0 ") });
  await store.append((await store.readAll(undefined, { raw: true })).events);
  const { value } = await store.subscribe(undefined, { after: 1, raw: true }).next();
  assert.deepEqual([value.data.text, value.metadata.text], [text, "1.0"]);
});
