import assert from "node:assert/strict";
import { cp, readFile } from "node:fs/promises";
import { test } from "node:test";

import {
  AbortError,
  ClosedError,
  ConflictError,
  InvalidError,
  migrate,
  open,
  OutcomeUnknownError,
} from "tally-store";

import { execute, freshUrl, latch, startProxy, storeTest, times } from "./support.js";

const query = (store, ...statement) => store.sql.transaction((tx) => tx.query(...statement));
const next = (tx) => tx.counter("n").next();

test("the notes example leaves no gap, on PostgreSQL and under DSQL's rules", async () => {
  await cp(`${process.env.TALLY_SOURCE}/examples`, "examples", { recursive: true });
  for (const url of [freshUrl(), `${freshUrl()}&dialect=dsql`]) {
    const { stdout } = await execute(process.execPath, ["examples/notes.mjs", url]);
    assert.equal(stdout, `${times(20, (index) => index + 1).join(" ")}\n`);
  }
});

test("the examples of docs/sql.md run as they are printed", async () => {
  const page = await readFile(`${process.env.TALLY_SOURCE}/docs/sql.md`, "utf8");
  const url = new URL(freshUrl());
  await migrate(url, { directory: `${process.env.TALLY_SOURCE}/examples/migrations` });
  const env = {
    ...process.env,
    TALLY_STORE: url.href,
    PGHOST: url.hostname,
    PGPORT: url.port,
    PGUSER: url.username,
    PGPASSWORD: url.password,
    PGOPTIONS: `-c search_path=${url.searchParams.get("schema")}`,
  };
  for (const [, code] of page.matchAll(/^```js\n([^]*?)^```/gm)) {
    await execute(process.execPath, ["--input-type=module", "--eval", code], { env });
  }
  const store = await open(url);
  const { rows } = await query(store, "SELECT number FROM notes ORDER BY 1");
  await store.close();
  assert.deepEqual(rows, [{ number: 1n }, { number: 2n }]);
});

storeTest("a transaction that throws gives its error and its number back", async (store) => {
  const mine = new Error("mine");
  const work = async (tx) => {
    await next(tx);
    throw mine;
  };
  await assert.rejects(store.sql.transaction(work, { retryOnConflict: true }), (e) => e === mine);
  assert.equal(await store.sql.transaction(next), 1n);
});

storeTest("a failed step commits nothing, be it caught or never awaited", async (store) => {
  const failures = [
    [(tx) => tx.query("SELECT 1 / 0"), { name: "InvalidError", sqlState: "22012" }],
    [(tx) => tx.query("SELECT $1", [undefined]), /\$1 must be a value or null/],
    [(tx) => tx.query("SELECT 1 AS a, 2 AS a"), /two columns are named "a"/],
    [(tx) => tx.query("COMMIT"), /begins and ends/],
    [(tx) => tx.counter("n").next({ max: 1 }), ConflictError],
  ];
  for (const [fail, expected] of failures) {
    const caught = (tx) => next(tx).then(() => fail(tx).catch(() => {}));
    const unawaited = (tx) => void [next(tx), fail(tx), next(tx)];
    for (const work of [caught, unawaited]) {
      await assert.rejects(store.sql.transaction(work, { retryOnConflict: true }), expected);
    }
  }
  assert.equal(await store.counter("n").current(), 0n);
});

storeTest("a function that returns before its steps end commits nothing", async (store) => {
  let insert;
  const work = (tx) => {
    insert = next(tx).then((number) => tx.query("SELECT $1::bigint", [number]));
    insert.catch(() => {});
  };
  await assert.rejects(store.sql.transaction(work), /await/);
  await assert.rejects(insert, ClosedError);
  assert.equal(await store.counter("n").current(), 0n);
});

storeTest("steps run in the order of their calls, and none after the end", async (store) => {
  let leaked;
  const numbers = await store.sql.transaction((tx) => {
    leaked = tx;
    return Promise.all(times(3, () => next(tx)));
  });
  assert.deepEqual(numbers, [1n, 2n, 3n]);
  await assert.rejects(next(leaked), ClosedError);
});

storeTest("a conflict is retried only on request, and as often as allowed", async (store) => {
  let runs = 0;
  const work = (tx) => (runs++, next(tx));
  await store.sql.simulateConflict();
  await assert.rejects(store.sql.transaction(work), { name: "ConflictError", sqlState: "40001" });
  await Promise.all(times(3, () => store.sql.simulateConflict()));
  const twice = { retryOnConflict: true, maxAttempts: 2 };
  await assert.rejects(store.sql.transaction(work, twice), ConflictError);
  let report;
  const onReport = (given) => (report = given);
  assert.equal(await store.sql.transaction(work, { retryOnConflict: true, onReport }), 1n);
  assert.equal(runs, 5);
  assert.deepEqual([report.operation, report.attempts], ["sql.transaction", 2]);
});

storeTest("a constraint that fails at the commit has its SQLSTATE", async (store) => {
  await query(store, "CREATE TABLE t (a INT UNIQUE DEFERRABLE INITIALLY DEFERRED)");
  await assert.rejects(query(store, "INSERT INTO t VALUES (1), (1)"), { sqlState: "23505" });
  assert.equal((await query(store, "INSERT INTO t VALUES (1), (2)")).rowCount, 2);
});

storeTest("keys, deletions and listings belong to the transaction", async (store) => {
  const keyed = (tx) => tx.counter("a/1").next(2, { key: "k", min: 0 });
  await assert.rejects(store.sql.transaction((tx) => keyed(tx).then(assert.fail)));
  assert.equal(await store.counter("a/1").next(), 1n);
  assert.equal(await store.sql.transaction(keyed), 3n);
  assert.equal(await store.counter("a/1").next(2, { key: "k" }), 3n);
  await store.sql.transaction(async (tx) => {
    await tx.counter("a0").next();
    assert.deepEqual(await tx.counters({ prefix: "a/" }), [{ name: "a/1", value: 3n }]);
    await tx.counter("a/1").delete();
    assert.equal(await tx.counter("a/1").current(), 0n);
    assert.deepEqual(await tx.counters(), [{ name: "a0", value: 1n }]);
  });
  assert.equal(await store.sql.transaction(keyed), 2n);
});

storeTest("an abort rolls back at once, and fails the steps that follow", async (store) => {
  const controller = new AbortController();
  const [resumed, resume] = latch();
  const [late, report] = latch();
  const work = async (tx) => {
    await next(tx);
    controller.abort();
    await resumed;
    report(await next(tx).catch((error) => error));
  };
  await assert.rejects(store.sql.transaction(work, { signal: controller.signal }), AbortError);
  assert.equal(await store.counter("n").next(), 1n);
  resume();
  assert.ok((await late) instanceof AbortError);
});

storeTest("closing the store rolls back an open transaction", async (store, url) => {
  const other = await open(url);
  const work = async (tx) => {
    await next(tx);
    await other.close();
    await next(tx);
  };
  await assert.rejects(other.sql.transaction(work), ClosedError);
  assert.equal(await store.counter("n").current(), 0n);
});

storeTest("a commit of unknown outcome is not retried", async (_, url) => {
  const proxy = await startProxy(url);
  const store = await open(proxy.url);
  let runs = 0;
  const work = async (tx) => {
    runs++;
    await next(tx);
    proxy.silenceFrom("COMMIT").then(proxy.dropConnections);
  };
  await assert.rejects(store.sql.transaction(work, { retryOnConflict: true }), OutcomeUnknownError);
  assert.equal(runs, 1);
  proxy.close();
  await store.close();
});

test("another engine has no SQL", async () => {
  const store = await open("memory:");
  await assert.rejects(store.sql.transaction(assert.fail), InvalidError);
  await store.close();
});
