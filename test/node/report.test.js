import assert from "node:assert/strict";
import { once } from "node:events";

import { ConflictError, match, open } from "tally-store";

import { engine, event, storeTest, unless } from "./support.js";

const count = { query: match.tags("x"), initial: () => 0, fold: (n) => n + 1 };

storeTest("each call reports once, and the reports add up to the store's cost", async (_, url) => {
  const reports = [];
  const store = await open(url, { onReport: (report) => reports.push(report) });
  const results = await Promise.all([
    store.append(event("A", "y")),
    store.transaction((each) => each.append(event("B", "z"))),
  ]);
  results.push(await store.readAll(), await store.fold({ count }));
  for await (const each of store.read()) if (each) break;
  for await (const piece of store.export()) assert.ok(piece.length > 0);
  await store.counter("n").next();
  await store.checkpoint("c").lag();
  assert.deepEqual(
    reports.map(({ operation }) => operation).sort(),
    "append checkpoint.lag counter.next export fold open read readAll transaction".split(" "),
  );
  for (const unit of ["requests", "readUnits", "writeUnits"]) {
    assert.equal(
      reports.reduce((sum, { cost }) => sum + cost[unit], 0),
      store.cost[unit],
    );
  }
  const named = (name) => reports.find(({ operation }) => operation === name);
  assert.deepEqual(
    results.map(({ cost }) => cost),
    ["append", "transaction", "readAll", "fold"].map((name) => named(name).cost),
  );
  assert.equal(named("readAll").cost.requests > 0, engine !== "embedded");
  assert.equal(named("counter.next").cost.writeUnits > 0, engine === "dynamodb");
  assert.ok(reports.every((each) => each.attempts === 1 && each.durationMs > 0 && !each.error));
  await store.close();
});

storeTest("a failure is reported with its attempts; a listener's is no failure", async (store) => {
  const reports = [];
  const onReport = (report) => reports.push(report);
  const lose = async () => (await store.append(event("Rival", "x"))) && event("Lost");
  await assert.rejects(store.decide({ count }, lose, { maxAttempts: 3, onReport }), ConflictError);
  await assert.rejects(store.append(event("A"), { condition: unless("x"), onReport }));
  await assert.rejects(store.append({}, { onReport }));
  assert.deepEqual(
    reports.map(({ attempts, error }) => `${attempts} ${error.status}`),
    ["3 conflict", "1 conflict", "0 invalid"],
  );

  const warned = once(process, "warning");
  await store.append(event("A"), { onReport: () => assert.fail("mine") });
  assert.match((await warned)[0].message, /onReport failed.*mine/);
});
