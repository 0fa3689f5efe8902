// PGlite is slow to start, so one database serves all the claims.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cp } from "node:fs/promises";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import pg from "pg";
import { ConflictError, open } from "tally-store";
import { counter, withRetry } from "tally-store/pg";
import { localDsql } from "tally-store/testing";

import { times } from "./support.js";

test("localDsql", async (context) => {
  await cp(`${process.env.TALLY_SOURCE}/examples`, "local", { recursive: true });
  const database = await localDsql({ directory: "local/migrations" });
  const store = await open(database.url);
  context.after(() => store.close().then(database.close));
  const query = (statement) => store.sql.transaction((tx) => tx.query(statement));

  await context.test("runs the notes example, while this thread is blocked", () => {
    const printed = execFileSync(process.execPath, ["local/notes.mjs", database.url]);
    assert.equal(String(printed), `${times(20, (index) => index + 1).join(" ")}\n`);
  });

  await context.test("keeps to DSQL's rules and limits", async () => {
    await assert.rejects(query("TRUNCATE notes"), /DSQL/);
    await assert.rejects(
      query("INSERT INTO notes SELECT 'b', generate_series(1, 3001), ''"),
      /3,?000/,
    );
    await assert.rejects(query("SELECT 1 / 0"), { sqlState: "22012" });
    await store.sql.simulateConflict();
    await assert.rejects(query("DELETE FROM notes"), ConflictError);
    assert.deepEqual((await query("SELECT count(*) FROM notes")).rows, [{ count: 20n }]);
  });

  await context.test("holds events", async () => {
    const subscription = store.subscribe();
    await Promise.all(times(5, () => store.append({ type: "A", tags: ["x"] })));
    assert.equal((await subscription.next()).value.position, 1);
    await subscription.close();
    assert.deepEqual(await store.check(), { events: 5, head: 5 });
  });

  await context.test("takes a large append without DSQL's rules too", async () => {
    const plain = await open(database.url.replace("?dialect=dsql", ""));
    await plain.append(times(3, () => ({ type: "B", data: "x".repeat(400_000) })));
    await plain.close();
    assert.deepEqual(await store.check(), { events: 8, head: 8 });
  });

  await context.test(
    "outlasts a client that leaves in a transaction, and one that pauses",
    async () => {
      const client = new pg.Client(database.url);
      await client.connect();
      await client.query("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 1");
      await sleep(50);
      await client.query("DELETE FROM notes");
      await client.end();
      assert.deepEqual((await query("SELECT count(*) FROM notes")).rows, [{ count: 20n }]);
    },
  );

  await context.test("serves node-postgres beside the store", async () => {
    const pool = new pg.Pool({ connectionString: database.url });
    const take = (index) =>
      index % 2
        ? store.counter("n").next({ key: `k${index}` })
        : withRetry(pool, (client) => counter(client, "n").next());
    const numbers = await Promise.all(times(20, take)).finally(() => pool.end());
    assert.deepEqual(
      numbers.map(Number).sort((a, b) => a - b),
      times(20, (index) => index + 1),
    );
  });
});
