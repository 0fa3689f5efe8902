import assert from "node:assert/strict";
import { test } from "node:test";

import { Tags } from "@dcb-es/event-store";
import { InvalidError, match, open, SchemaError } from "tally-store";
import { TallyEventStore } from "tally-store/dcb-es";
import * as v from "valibot";
import { z } from "zod";

import { freshUrl, typesIn } from "./support.js";

const paid = (data) => ({ type: "Paid", data });
const query = match.types("Paid");
const last = { query, initial: () => null, fold: (_, { data }) => data };

/** Once `{ euros }`, now `{ cents }`. */
const upgrading = {
  zod: z.union([
    z.object({ cents: z.int() }),
    z.object({ euros: z.number() }).transform(({ euros }) => ({ cents: euros * 100 })),
  ]),
  valibot: v.unionAsync([
    v.object({ cents: v.pipe(v.number(), v.integer()) }),
    v.pipeAsync(
      v.object({ euros: v.number() }),
      v.transformAsync(async ({ euros }) => ({ cents: euros * 100 })),
    ),
  ]),
};

/** Two handles of one new store: one with the schemas, one without. */
async function handles(context, schemas) {
  const url = freshUrl();
  const both = [await open(url, { schemas }), await open(url)];
  context.after(() => Promise.all(both.map((store) => store.close())));
  return both;
}

const readers = (store) => [
  async () => (await store.readAll(query)).events[0].data,
  async () => {
    for await (const { data } of store.subscribe(query)) return data;
  },
  async () => (await store.fold({ last })).states.last,
  async () => {
    let seen;
    await store.decide({ last }, (states) => void (seen = states.last));
    return seen;
  },
  async () => {
    let seen;
    const handle = ({ data }) => (seen = data);
    await store.run({ checkpoint: "c", query, handle, untilCaughtUp: true, maxAttempts: 1 });
    return seen;
  },
];

for (const [library, Paid] of Object.entries(upgrading)) {
  test(`${library}: no way of writing stores an event that does not fit`, async (context) => {
    const [store] = await handles(context, { Paid });
    const writers = [
      (events) => store.append(events),
      (events) => store.append(events.map((each) => ({ events: [each] }))),
      (events) => store.transaction((each) => each.append(events)),
      (events) => store.transaction((each) => void each.append({ events })),
      (events) => store.decide({ last }, () => events),
      (events) => {
        const tagged = events.map((each) => ({ ...each, tags: Tags.from(["a=1"]) }));
        return new TallyEventStore(store).append({ events: tagged });
      },
    ];
    for (const write of writers) {
      await assert.rejects(write([paid({ cents: 1 }), paid({ cents: "1" })]), (error) => {
        assert.match(error.message, /^event 2 \("Paid"\) does not fit its schema: data/);
        return error instanceof SchemaError && error.issues.length > 0;
      });
      await assert.rejects(write([{ type: "Payed" }]), /"Payed".*not among the store's schemas/);
    }
    assert.deepEqual(await typesIn(store), []);
    for (const write of writers) await write([paid({ cents: 1 })]);
    assert.equal(await store.head(), writers.length);
  });

  test(`${library}: every way of reading upgrades an old event`, async (context) => {
    const [store, plain] = await handles(context, { Paid });
    await plain.append(paid({ euros: 2 }));
    for (const read of readers(store)) assert.deepEqual(await read(), { cents: 200 });
    const { events } = await store.readAll(query, { raw: true });
    assert.equal(events[0].data.text, '{"euros":2}');
  });
}

test("an event that does not fit fails its read, and is not skipped", async (context) => {
  const [store, plain] = await handles(context, { Paid: z.object({ cents: z.int() }) });
  await plain.append([{ type: "Foreign", data: 1 }, paid({})]);
  const expected = { name: "SchemaError", position: 2, message: /position 2.*data\.cents: / };
  for (const read of readers(store)) await assert.rejects(read(), expected);
  assert.ok((await store.checkpoint("c").get()) < 2);
  const subscription = store.subscribe();
  assert.equal((await subscription.next()).value.data, 1);
  await assert.rejects(subscription.next(), expected);
  assert.equal(subscription.position, 1);
});

test("a reaction gets an upgraded event, and its own are validated", async (context) => {
  const [store, plain] = await handles(context, { Paid: upgrading.zod, Billed: z.int() });
  await plain.append(paid({ euros: 2 }));
  const runner = { checkpoint: "c", query, untilCaughtUp: true, maxAttempts: 1 };
  await assert.rejects(store.run({ ...runner, react: () => ({ type: "Billed" }) }), SchemaError);
  await store.run({ ...runner, react: ({ data }) => ({ type: "Billed", data: data.cents }) });
  assert.equal((await plain.readAll(match.types("Billed"))).events[0].data, 200);
});

test("what is written can be read, and is transformed once", async (context) => {
  const [store] = await handles(context, {
    Strict: z.date(),
    Coerced: z.coerce.date(),
    Doubled: z.number().transform((n) => n * 2),
    Bytes: z.instanceof(Uint8Array),
    Free: null,
  });
  await assert.rejects(store.append({ type: "Strict", data: new Date(0) }), SchemaError);
  const given = { Coerced: new Date(0), Doubled: 1, Bytes: Buffer.from("a"), Free: [1] };
  await store.append(Object.entries(given).map(([type, data]) => ({ type, data })));
  const { events } = await store.readAll();
  const read = Object.fromEntries(events.map(({ type, data }) => [type, data]));
  assert.deepEqual(read, { ...given, Doubled: 2 });
});

test("a slow schema sees the input as it was, and a close waits for it", async (context) => {
  const slow = z
    .object({ cents: z.int() })
    .refine(() => new Promise((ok) => setTimeout(ok, 20, 1)));
  const [store, plain] = await handles(context, { Paid: slow });
  const event = paid({ cents: 1 });
  const appended = store.append(event);
  event.data.cents = "spoilt";
  await Promise.all([appended, store.close()]);
  assert.deepEqual((await plain.readAll()).events[0].data, { cents: 1 });
});

test("an erased event is upgraded if it still fits, and else comes as stored", async () => {
  const schemas = {
    Old: z.object({ euros: z.int() }).transform(({ euros }) => ({ cents: euros * 100 })),
    Valibot: v.object({ email: v.string() }),
    Throwing: z.preprocess((data) => data.email.trim(), z.string()),
  };
  const store = await open("memory:", { schemas });
  const types = Object.keys(schemas);
  const query = match.tags("ada");
  await store.append(
    types.map((type) => ({ type, tags: ["ada"], data: { euros: 2, email: "a" } })),
  );
  const fold = (list, { data = null, erased = false }) => [...list, [data, erased]];
  const all = { query, initial: () => [], fold, snapshot: "all-v1" };
  const folded = async () => (await store.fold({ all })).states.all;
  const erased = (...data) => data.map((each) => [each, true]);

  assert.deepEqual((await folded())[2], ["a", false]);
  await store.erase(query, { fields: ["/data/email"], yes: true });
  assert.deepEqual(await folded(), erased({ cents: 200 }, { euros: 2 }, { euros: 2 }));
  await store.erase(query, { yes: true });
  assert.deepEqual(await folded(), erased(null, null, null));
  assert.deepEqual(await typesIn(store), [...types, "tally.Erased", "tally.Erased"]);
  await store.close();
});

test("what is no schema is refused by name", async () => {
  for (const Paid of [undefined, {}, () => {}]) {
    await assert.rejects(open("memory:", { schemas: { Paid } }), /schema of "Paid" must be/);
  }
  await assert.rejects(open("memory:", { schemas: [] }), InvalidError);
});
