import assert from "node:assert/strict";

import { InvalidError, RawJson } from "tally-store";

import { storeTest } from "./support.js";

const echo = async (tx, type, value) =>
  (await tx.query(`SELECT $1::${type} AS value`, [value])).rows[0].value;

const AWKWARD = ["", "NULL", null, 'a"b\\', "{x,y}", " é\n😀"];

const UNCHANGED = [
  ["boolean", true, false, null],
  ["integer", -2147483648],
  ["bigint", 2n ** 63n - 1n, 1n],
  ["float8", 0.1, -0, NaN, -Infinity, 2 ** 60, 5e-324],
  ["numeric", "12345678901234567890.10"],
  ["text", "'; DROP TABLE t; --", ...AWKWARD],
  ["bytea", Buffer.from([0, 92, 255]), Buffer.alloc(0)],
  ["jsonb", { big: 2n ** 64n, exact: new RawJson("0.12345678901234567890"), list: [] }],
  ["date", "2026-02-28"],
  ["timestamp", "2026-02-28T23:59:59.000001"],
  ["timestamptz", "2026-02-28T23:59:59.999999Z", "1800-01-01T00:00:00.000000Z", "infinity"],
  ["text[]", AWKWARD, [], "[0:1]={a,b}"],
  [
    "bigint[]",
    [
      [1n, null],
      [3n, 2n ** 62n],
    ],
  ],
  ["bytea[]", [Buffer.from([34, 92])]],
  ["jsonb[]", [{ a: '"' }]],
];

storeTest("values come back as they went, whatever the session's zone", async (store) => {
  for (const setting of ["timezone = 'America/St_Johns'", "bytea_output = escape"]) {
    await store.sql.transaction(async (tx) => {
      await tx.query(`SET LOCAL ${setting}`);
      for (const [type, ...values] of UNCHANGED) {
        for (const value of values) assert.deepEqual(await echo(tx, type, value), value, type);
      }
      assert.equal(await echo(tx, "timestamptz", new Date(1)), "1970-01-01T00:00:00.001000Z");
      assert.deepEqual(await echo(tx, "jsonb", new RawJson("[1]")), [1]);
    });
  }
});

storeTest("a value that would be stored as another is refused", async (store) => {
  const refused = [
    ["bigint", 2 ** 60],
    ["jsonb", []],
    ["jsonb", ["a"]],
    ["jsonb", new Map([[1, 2]])],
    ["text", "a\0b"],
    ["text", "\ud800"],
    ["text[]", [undefined]],
    ["timestamptz", new Date(NaN)],
    ["bytea", new Uint16Array(1)],
  ];
  for (const [type, value] of refused) {
    await assert.rejects(
      store.sql.transaction((tx) => echo(tx, type, value)),
      InvalidError,
      type,
    );
  }
});
