// A program that must compile against the installed types. It is not run.
import { drizzle } from "drizzle-orm/node-postgres";
import type { Kysely } from "kysely";
import pg from "pg";
import { migrate, open } from "tally-store";
import { counter, withRetry } from "tally-store/pg";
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
