// tally-store/pg, on the libraries that it serves.
import assert from "node:assert/strict";
import { test } from "node:test";

import { sql as drizzleSql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { CamelCasePlugin, Kysely, PostgresDialect, sql as kyselySql } from "kysely";
import pg from "pg";
import {
  BusyError,
  ConflictError,
  counter,
  counters,
  InvalidError,
  NotReadyError,
  OutcomeUnknownError,
  OverflowError,
  UnsupportedError,
  withRetry,
} from "tally-store/pg";

import { execute, startProxy, storeTest, times } from "./support.js";

const LIBRARIES = {
  "node-postgres": { wrap: (pool) => pool, run: (tx, text) => tx.query(text) },
  Drizzle: { wrap: (pool) => drizzle(pool), run: (tx, text) => tx.execute(drizzleSql.raw(text)) },
  Kysely: {
    wrap: (pool) =>
      new Kysely({ dialect: new PostgresDialect({ pool }), plugins: [new CamelCasePlugin()] }),
    run: (tx, text) => kyselySql.raw(text).execute(tx),
  },
};

const CONFLICT = "DO $$ BEGIN RAISE serialization_failure; END $$";

const schemaOf = (url) => new URL(url).searchParams.get("schema");

function poolAt(url) {
  const pool = new pg.Pool({ connectionString: url, options: `-c search_path=${schemaOf(url)}` });
  return pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

const poolTest = (name, body) =>
  storeTest(name, async (store, url) => {
    const pool = poolAt(url);
    await body(pool, store, url).finally(() => pool.end());
  });

const next = (tx) => counter(tx, "n").next();

for (const [library, { wrap, run }] of Object.entries(LIBRARIES)) {
  poolTest(`${library}: 25 writers with rollbacks leave no gap`, async (pool, store) => {
    const db = wrap(pool);
    await pool.query("CREATE TABLE notes (number INT PRIMARY KEY)");
    const write = (index) =>
      withRetry(db, async (tx) => {
        await run(tx, `INSERT INTO notes VALUES (${await next(tx)})`);
        if (index % 5 === 0) throw new Error("mine");
      }).catch((error) => assert.equal(error.message, "mine"));
    await Promise.all(times(25, write));
    const { rows } = await pool.query("SELECT array_agg(number ORDER BY number) AS all FROM notes");
    assert.deepEqual(
      rows[0].all,
      times(20, (index) => index + 1),
    );
    assert.equal(await store.counter("n").next(), 21n);
  });

  poolTest(`${library}: outside a transaction a counter is read, but not changed`, async (pool) => {
    const db = wrap(pool);
    const ended = await withRetry(db, async (tx) => (await next(tx), tx));
    for (const outside of [db, ended]) {
      await assert.rejects(next(outside), /inside a transaction|already committed/);
      await assert.rejects(
        counter(outside, "n").next({ key: "k" }),
        /inside a transaction|already committed/,
      );
      await assert.rejects(
        counter(outside, "n").delete(),
        /inside a transaction|already committed/,
      );
    }
    assert.equal(await counter(db, "n").current(), 1n);
  });

  poolTest(`${library}: a caught failure is no commit, and retries end`, async (pool) => {
    const db = wrap(pool);
    const swallow = (tx) => next(tx).then(() => run(tx, "SELECT 1 / 0").catch(() => {}));
    await assert.rejects(withRetry(db, swallow), /nothing was committed/);
    await assert.rejects(
      withRetry(db, (tx) => withRetry(tx, next)),
      InvalidError,
    );
    let runs = 0;
    const lose = (tx) => (runs++, run(tx, CONFLICT));
    await assert.rejects(withRetry(db, lose, { maxAttempts: 3 }), ConflictError);
    assert.equal(runs, 3);
    await assert.rejects(withRetry(db, lose, { timeoutMs: 20 }), BusyError);
  });

  poolTest(`${library}: a counter's call that is not awaited is no commit`, async (pool, store) => {
    let call;
    const work = (tx) => void (call = next(tx).catch((error) => error));
    await assert.rejects(withRetry(wrap(pool), work), /await/);
    assert.ok((await call) instanceof Error);
    assert.equal(await store.counter("n").current(), 0n);
  });

  storeTest(`${library}: a commit of unknown outcome is not retried`, async (_, url) => {
    const proxy = await startProxy(url);
    const pool = poolAt(proxy.url);
    let runs = 0;
    proxy
      .silenceFrom(library === "node-postgres" ? "COMMIT" : "commit")
      .then(proxy.dropConnections);
    await assert.rejects(
      withRetry(wrap(pool), (tx) => (runs++, next(tx))),
      OutcomeUnknownError,
    );
    assert.equal(runs, 1);
    proxy.close();
    await pool.end();
  });
}

poolTest("a call that its transaction's end overtakes changes nothing", async (pool, store) => {
  await store.counter("n").next({ key: "old" });
  const client = await pool.connect();
  const send = client.query.bind(client);
  const changes = [
    () => [counter(client, "n").next({ key: "new" })],
    () => [counter(client, "n").delete()],
    () => [next(client), next(client)],
  ];
  try {
    for (const change of changes) {
      for (let before = 2, isOvertaken = true; isOvertaken; before++) {
        // As when Promise.all rejects, and the pool then lends the client to another transaction.
        let sent = 0;
        client.query = async (...statement) => {
          if (sent++ === before) await send("ROLLBACK; BEGIN");
          return send(...statement);
        };
        await send("BEGIN");
        const outcomes = await Promise.allSettled(change());
        isOvertaken = sent > before;
        await send(isOvertaken ? "COMMIT" : "ROLLBACK");
        assert.equal(outcomes.at(-1).status, isOvertaken ? "rejected" : "fulfilled");
        const { rows } = await send(
          "SELECT value FROM _blocks_counters UNION ALL SELECT value FROM _tally_entries",
        );
        assert.deepEqual(rows, [{ value: "1" }, { value: "1" }]);
      }
    }
  } finally {
    client.release(true);
  }
});

poolTest("a function that rolls back by itself gives no number", async (pool) => {
  const work = async (client) => {
    const number = await next(client);
    await client.query("ROLLBACK");
    return number;
  };
  await assert.rejects(withRetry(pool, work), /its function may not/);
});

poolTest("a conflict at the commit keeps its connection", async (pool) => {
  await pool.query(`CREATE TABLE t (a INT);
    CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE serialization_failure; END';
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON t INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION lose()`);
  const clients = new Set();
  const work = (client) => (clients.add(client), client.query("INSERT INTO t VALUES (1)"));
  await assert.rejects(withRetry(pool, work, { maxAttempts: 8 }), ConflictError);
  assert.equal(clients.size, 1);
});

poolTest("a listing is in byte order, and names no collation on DSQL", async (pool, store) => {
  for (const name of ["a", "B"]) await store.counter(name).next();
  const client = await pool.connect();
  const names = async () => (await counters(client)).map(({ name }) => name);
  try {
    await client.query(
      `BEGIN; ALTER TABLE _blocks_counters ALTER name TYPE TEXT COLLATE "en-x-icu"`,
    );
    assert.deepEqual(await names(), ["B", "a"]);
    await client.query("CREATE SCHEMA sys; CREATE TABLE sys.jobs ()");
    assert.deepEqual(await names(), ["a", "B"]);
  } finally {
    client.release(true);
  }
});

poolTest("a connection lost before the commit is replaced", async (pool) => {
  let runs = 0;
  const number = await withRetry(pool, async (client) => {
    const taken = await next(client);
    if (runs++ === 0) await client.query("SELECT pg_terminate_backend(pg_backend_pid())");
    return taken;
  });
  assert.deepEqual([number, runs], [1n, 2]);
});

poolTest("keys and bounds hold among rivals under READ COMMITTED", async (pool, store) => {
  const db = drizzle(pool);
  const take = (index) =>
    db
      .transaction((tx) => counter(tx, "seats").next({ key: `k${index % 8}`, max: 5 }))
      .catch((error) => assert.ok(error instanceof ConflictError, error));
  const seats = await Promise.all(times(16, take));
  assert.deepEqual(seats.slice(0, 8), seats.slice(8));
  assert.deepEqual(seats.slice(8).filter(Boolean).sort(), [1n, 2n, 3n, 4n, 5n]);
  const key = `k${seats.indexOf(2n)}`;
  assert.equal(await store.counter("seats").next({ key }), 2n);
  await store.check();
});

poolTest("keys, bounds, deletion and listing agree with the library's", async (pool, store) => {
  await store.counter("a/1").next(5, { key: "k" });
  await store.counter("a0").reset(2n ** 63n - 1n);
  await withRetry(pool, async (client) => {
    const one = counter(client, "a/1");
    assert.equal(await one.next(5, { key: "k", max: 0 }), 5n);
    await assert.rejects(one.next({ key: "k" }), InvalidError);
    await assert.rejects(one.next({ min: 2, max: 1 }), InvalidError);
    assert.deepEqual(await Promise.all(times(2, () => one.next({ min: 0 }))), [6n, 7n]);
    await assert.rejects(counter(client, "a/2").next(-1, { min: 0 }), ConflictError);
    await assert.rejects(counter(client, "a0").next({ min: 0 }), OverflowError);
    assert.deepEqual(await counters(client, { prefix: "a/" }), [{ name: "a/1", value: 7n }]);
    await one.delete();
  });
  assert.equal(await store.counter("a/1").next({ key: "k" }), 1n);
  await assert.rejects(
    withRetry(pool, (client) => counter(client, "a0").next()),
    OverflowError,
  );
  assert.throws(() => counter(pool, "a\tb"), /control character/);
});

poolTest("each schema is a store of its own", async (_, store, url) => {
  const pool = new pg.Pool({ connectionString: url });
  await assert.rejects(withRetry(pool, next), NotReadyError);
  await withRetry(pool, (client) => counter(client, "n", { schema: schemaOf(url) }).next(7));
  await pool.end();
  assert.equal(await store.counter("n").current(), 7n);
});

poolTest(
  "an import, even one newer than the snapshot, and a newer format are refused",
  async (pool) => {
    let marked;
    const late = async (client) => {
      await client.query("SELECT 1");
      await (marked ??= pool.query("UPDATE _tally_log SET import_id = 7"));
      return next(client);
    };
    await assert.rejects(withRetry(pool, late), /unfinished import/);
    await pool.query("UPDATE _tally_log SET import_id = 0, format = 3");
    await assert.rejects(withRetry(pool, next), UnsupportedError);
    await pool.query("UPDATE _tally_log SET format = 1");
    await assert.rejects(
      withRetry(pool, (tx) => counter(tx, "n").next({ key: "k" })),
      NotReadyError,
    );
    assert.equal(await withRetry(pool, next), 1n);
  },
);

test("it loads no addon", async () => {
  const program = `process.dlopen = () => process.exit(1); await import("tally-store/pg");`;
  await execute(process.execPath, ["--input-type=module", "--eval", program]);
});

test("its types give each library's own transaction", async () => {
  const tsc = `${process.env.TALLY_SOURCE}/bindings/node/node_modules/.bin/tsc`;
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
  await execute(tsc, [...options, "--skipLibCheck", "usage-sql.ts"]).catch(({ stdout }) =>
    assert.fail(stdout),
  );
});
