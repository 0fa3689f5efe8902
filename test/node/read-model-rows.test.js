// readModel of tally-store/pg, on store.sql and on the libraries that it serves.
import assert from "node:assert/strict";

import { sql as drizzleSql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { Kysely, PostgresDialect, sql as kyselySql } from "kysely";
import pg from "pg";
import { open } from "tally-store";
import { ConflictError, NotReadyError, readModel } from "tally-store/pg";

import { ADD_ONE, counting } from "./counting-rows.js";
import { freezeAndCount, killAndCount } from "./kills.js";
import { DEPOSITS, runExample } from "./read-model-page.js";
import { event, storeTest, times } from "./support.js";

const RUNNER = { checkpoint: "counts", untilCaughtUp: true };

const rowsTest = (name, body) =>
  storeTest(name, async (store, url) => {
    const schema = new URL(url).searchParams.get("schema");
    const settings = { connectionString: url, options: `-c search_path=${schema}` };
    const pool = new pg.Pool(settings);
    await pool.query(`CREATE TABLE counts (id bigint PRIMARY KEY, n int NOT NULL);
      CREATE TABLE read_model_positions (name text PRIMARY KEY, position bigint NOT NULL)`);
    const counts = async () =>
      Object.fromEntries((await pool.query("TABLE counts")).rows.map(({ id, n }) => [id, n]));
    const model = counting(store, "store.sql", () => {});
    const scene = { store, url, schema, settings, pool, counts, model };
    await body({ ...scene, module: "./counting-rows.js" }).finally(() => pool.end());
  });

rowsTest("rows count each event once, wherever a runner on a pool is killed", (scene) =>
  killAndCount({ ...scene, setting: JSON.stringify(scene.settings) }),
);

rowsTest("rows count each event once, wherever a runner on store.sql is killed", (scene) =>
  killAndCount({ ...scene, setting: "store.sql" }),
);

rowsTest("a runner that froze in its transaction changes no row after a takeover", (scene) => {
  const options = `${scene.settings.options} -c idle_in_transaction_session_timeout=2s`;
  return freezeAndCount({ ...scene, setting: JSON.stringify({ ...scene.settings, options }) });
});

rowsTest("the server ends a read model's transaction if it stalls", async ({ store, pool }) => {
  await store.append(event("Counted"));
  const limits = [];
  const show = "SELECT current_setting('idle_in_transaction_session_timeout') AS it";
  const handle = async (tx) => limits.push((await tx.query(show)).rows[0].it);
  await store.run({ ...RUNNER, ...readModel(pool, { handle }) });
  await store.run({ ...RUNNER, checkpoint: "other", ...readModel(store.sql, { handle }) });
  await handle(pool);
  assert.deepEqual(limits, ["20s", "20s", "0"]);
});

rowsTest("a batch is applied only where the position still is", async ({ model, pool, counts }) => {
  const apply = (position, after) => model.handleBatch([{ position }], { ...RUNNER, after });
  await assert.rejects(apply(2, 1), ConflictError);
  await apply(1, 0);
  await assert.rejects(apply(1, 0), ConflictError);
  await apply(2, 1);
  await assert.rejects(apply(2, 1), ConflictError);
  await pool.query("UPDATE read_model_positions SET position = 0");
  await apply(1, 0);
  assert.deepEqual(await counts(), { 1: 2, 2: 1 });
});

rowsTest("Drizzle, Kysely and DSQL's rules roll a failed batch back", async (scene) => {
  const { store, url, pool, counts } = scene;
  const dsql = await open(`${url}&dialect=dsql`);
  const libraries = [
    [drizzle(pool), (tx, text) => tx.execute(drizzleSql.raw(text))],
    [
      new Kysely({ dialect: new PostgresDialect({ pool }) }),
      (tx, text) => kyselySql.raw(text).execute(tx),
    ],
    [dsql.sql, (tx, text) => tx.query(text)],
  ];
  for (const [db, execute] of libraries) {
    await store.append(times(3, () => event("Counted")));
    let calls = 0;
    async function handleBatch(tx, events) {
      for (const { position } of events) await execute(tx, ADD_ONE(position));
      if (++calls === 1) throw new Error("once");
    }
    await store.run({ ...RUNNER, ...readModel(db, { handleBatch }) });
  }
  await dsql.close();
  assert.deepEqual(
    Object.values(await counts()),
    times(9, () => 1),
  );
});

rowsTest("a missing table of positions is named, with its statement", async (scene) => {
  const { store, pool, schema } = scene;
  await store.append(event("Counted"));
  await pool.query("DROP TABLE read_model_positions");
  for (const db of [pool, store.sql]) {
    const model = readModel(db, { handle() {}, schema });
    const error = await store.run({ ...RUNNER, maxAttempts: 1, ...model }).catch((error) => error);
    assert.ok(error instanceof NotReadyError);
    await pool.query(`${error.message.match(/CREATE TABLE.*/)}; DROP TABLE read_model_positions`);
  }
});

rowsTest("the page's example of rows adds up", async ({ store, pool }) => {
  await store.append(DEPOSITS);
  await pool.query("CREATE TABLE balances (wallet text PRIMARY KEY, balance bigint NOT NULL)");
  await runExample("tally-store/pg", { store, pool });
  assert.deepEqual((await pool.query("TABLE balances")).rows, [{ wallet: "ada", balance: "5" }]);
});
