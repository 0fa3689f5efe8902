// A program that must compile against the installed types. It is not run.
import { drizzle } from "drizzle-orm/node-postgres";
import type { Kysely } from "kysely";
import pg from "pg";
import { match, migrate, open } from "tally-store";
import { counter, readModel, withRetry } from "tally-store/pg";
import { localDsql } from "tally-store/testing";

await using database = await localDsql();
export const { applied } = await migrate(database.url, { directory: "migrations", dryRun: true });

await using store = await open(database.url);
export const body: string = await store.sql.transaction(async (tx) => {
  const number = await tx.counter("notes").next({ key: "k", max: 9n });
  return (await tx.query<{ body: string }>("SELECT $1, $2", [number, new Date()])).rows[0].body;
});

const pool = new pg.Pool();
export const number: bigint = await withRetry(pool, (client) => {
  const pooled: pg.PoolClient = client;
  return counter(pooled, "invoice").next();
});
await withRetry(new pg.Client(), (client) => client.query("SELECT 1"));
await withRetry(drizzle(pool), (tx) => tx.rollback());

declare const kysely: Kysely<{ notes: { number: bigint } }>;
await withRetry(kysely, (trx) => trx.insertInto("notes").values({ number }).execute());
// @ts-expect-error: there is no such table
await withRetry(kysely, (trx) => trx.insertInto("nodes"));

type Noted = { type: "Noted"; data: { number: bigint } } | { type: "Cleared" };
const typed = await open<Noted>(database.url);
await typed.run(
  readModel(kysely, {
    checkpoint: "notes",
    query: match.types("Noted"),
    handle: (trx, event) => trx.insertInto("notes").values(event.data).execute(),
  }),
);
await typed.run({
  ...readModel(typed.sql, {
    checkpoint: "notes",
    handleBatch: (tx, [event]) =>
      event.type === "Noted" && tx.query("SELECT $1", [event.data.number]),
  }),
  untilCaughtUp: true,
});
const misspelt = { checkpoint: "notes", query: match.types("Nodded"), handle() {} };
// @ts-expect-error: there is no such type
await typed.run(readModel(pool, misspelt));
