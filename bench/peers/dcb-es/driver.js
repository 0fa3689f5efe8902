// @dcb-es/event-store-postgres under the workloads of bench/driver and bench/import.c.
//
//     node driver.js URL SCHEMA EVENTS fill|create|decide|import WRITERS MILLISECONDS
//
// It says when it is ready, and then runs one round for each line of its input.
import assert from "node:assert/strict";
import { randomBytes, randomInt } from "node:crypto";
import process from "node:process";
import { createInterface } from "node:readline";

import { AppendConditionError, Query, Tags } from "@dcb-es/event-store";
import { PostgresEventStore } from "@dcb-es/event-store-postgres";
import pg from "pg";

const ENTITY_EVENTS = 10;
const FILL_EVENTS = 20_000;
const IMPORT_ENTITIES = 10_000;
const WARM_UP_MS = 500;

const [url, schema, filled, workload, writers, milliseconds] = process.argv.slice(2);
const entities = Number(filled) / ENTITY_EVENTS;

// On a big table the server's own plans pass over this store's index of tags, at many times the cost.
const plans = "-c enable_seqscan=off -c enable_indexscan=off -c plan_cache_mode=force_custom_plan";
const options = `-c search_path=${schema} -c jit=off ${plans}`;
const pool = new pg.Pool({ connectionString: url, max: 32, options });

// With its cache of heads, a read may miss the caller's own last append.
const store = new PostgresEventStore({ pool, hwmCacheTtlMs: 0 });

const payloads = Array.from({ length: 4096 }, () => {
  const text = (size) => randomBytes(size).toString("base64url").slice(0, size);
  const fields = { id: text(36), customer: text(12), name: text(17), address: text(22) };
  const data = { ...fields, sku: text(10), quantity: 3, amount: 1249.5, paid: true, note: "" };
  return { ...data, note: text(256 - JSON.stringify(data).length) };
});

let newestEntity = Date.now() * 1000;
let appended = 0;

const entityTag = (entity) => `entity=${entity.toString(16).padStart(16, "0")}`;
const queryOf = (entity) =>
  Query.fromItems([{ types: ["Changed"], tags: Tags.from([entityTag(entity)]) }]);
const eventOf = (entity) => ({
  type: "Changed",
  tags: Tags.from([entityTag(entity), `region=${Math.floor(entity / 1000) % 16}`]),
  data: payloads[randomInt(payloads.length)],
  metadata: {},
});

function newEntity(length) {
  const entity = (newestEntity += 1001); // in the next region, since the store locks each tag
  const events = Array.from({ length }, () => eventOf(entity));
  return { events, condition: { failIfEventsMatch: queryOf(entity) } };
}

async function append(commands) {
  await store.append(commands);
  const count = commands.reduce((sum, command) => sum + command.events.length, 0);
  appended += count;
  return count;
}

const workloads = {
  async fill() {
    const length = Math.min(FILL_EVENTS, Number(filled) - appended);
    const events = Array.from({ length }, (_, i) => eventOf(((appended + i) * 48271) % entities));
    return length && append([{ events }]);
  },

  create: () => append([newEntity(1)]),

  import: () => append(Array.from({ length: IMPORT_ENTITIES }, () => newEntity(ENTITY_EVENTS))),

  async decide(entity = randomInt(entities)) {
    const found = [];
    for await (const { position } of store.read(queryOf(entity))) found.push(position);
    assert(found.length >= ENTITY_EVENTS);
    const condition = { failIfEventsMatch: queryOf(entity), after: found.at(-1) };
    return append([{ events: [eventOf(entity)], condition }]).catch((error) => {
      if (!(error instanceof AppendConditionError)) throw error;
      return workloads.decide(entity);
    });
  },
};

async function measure(duration) {
  const latencies = [];
  let units = 0;
  const start = performance.now();
  const work = async () => {
    for (let done = 1, before = start; done > 0 && before - start <= duration; units += done) {
      done = await workloads[workload]();
      latencies.push(performance.now() - before);
      before = performance.now();
    }
  };
  await Promise.all(Array.from({ length: Number(writers) }, work));
  const rate = (units * 1000) / (performance.now() - start);
  latencies.sort((a, b) => a - b);
  const percentile = (part) => latencies[Math.floor(latencies.length * part)] * 1000;
  const memory = process.resourceUsage().maxRSS / 1024;
  return { rate, p50_us: percentile(0.5), p99_us: percentile(0.99), memory_mib: memory };
}

const count = async () => Number((await pool.query("SELECT count(*) FROM events")).rows[0].count);

await pool.query(`CREATE SCHEMA IF NOT EXISTS ${schema}`);
await store.ensureInstalled();
const before = await count();
if (workload === "create" || workload === "decide") await measure(WARM_UP_MS);
console.log("ready");
const rounds = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
while (!(await rounds.next()).done) {
  console.log(JSON.stringify({ name: workload, ...(await measure(Number(milliseconds))) }));
}

assert.equal(await count(), before + appended);
const used = workload === "import" ? newestEntity : 0;
const stale = { events: [eventOf(used)], condition: { failIfEventsMatch: queryOf(used) } };
await assert.rejects(store.append(stale), AppendConditionError);
await pool.end();
