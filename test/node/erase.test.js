import assert from "node:assert/strict";
import { test } from "node:test";

import { InvalidError, match, open } from "tally-store";
import { z } from "zod";

import { storeTest, tagged, times } from "./support.js";

const signUp = (n) => ({ type: "SignedUp", tags: ["ada"], data: { email: "ada@example.org", n } });

async function take(iterator, count) {
  const events = [];
  while (events.length < count) {
    const { value, done } = await iterator.next();
    if (done) break;
    events.push(value);
  }
  return events;
}

storeTest("iterators that hold a page give nothing that was erased since", async (store) => {
  await store.append(times(5, signUp));
  const query = tagged("ada");
  const { events, head } = await store.readAll(query);
  const forwards = store.read(query);
  const limited = store.read(query, { limit: 4 });
  const backwards = store.read(query, { backwards: true, limit: 4 });
  const following = store.subscribe(query);
  for (const iterator of [forwards, limited, backwards, following]) await take(iterator, 2);

  const report = await store.erase(query, { fields: ["/data/email"], yes: true });
  assert.deepEqual(report, { matched: 5, erased: 5 });
  await store.append({ ...signUp(5), data: { n: 5 } });

  const rest = async (iterator, count) => (await take(iterator, count)).map(({ data }) => data);
  assert.deepEqual(await rest(forwards, 9), [{ n: 2 }, { n: 3 }, { n: 4 }]);
  assert.deepEqual(await rest(limited, 9), [{ n: 2 }, { n: 3 }]);
  assert.deepEqual(await rest(backwards, 9), [{ n: 2 }, { n: 1 }]);
  assert.deepEqual(await rest(following, 4), [{ n: 2 }, { n: 3 }, { n: 4 }, { n: 5 }]);
  assert.deepEqual([forwards.head, limited.head, backwards.head], [head, events[3].position, head]);
  await following.close();
});

test("an iterator whose monotonic clock stood still gives nothing that was erased", async (t) => {
  t.mock.method(performance, "now", () => 0);
  const store = await open("memory:");
  await store.append(times(2, signUp));
  const iterator = store.read();
  await take(iterator, 1);
  await store.erase(tagged("ada"), { fields: ["/data/email"], yes: true });
  assert.deepEqual((await take(iterator, 2))[0].data, { n: 1 });
  await store.close();
});

test("an erased event passes a schema that it no longer fits", async () => {
  const schemas = { SignedUp: z.object({ email: z.string(), n: z.int() }) };
  const store = await open("memory:", { schemas });
  await store.append(signUp(1));
  await store.erase(tagged("ada"), { fields: ["/data/email"], yes: true });
  const [event] = (await store.readAll(match.types("SignedUp"))).events;
  assert.deepEqual([event.data, event.erased], [{ n: 1 }, true]);
  await store.close();
});

test("what could erase more than was meant is refused", async () => {
  const store = await open("memory:");
  await store.append(signUp(1));
  for (const options of [{ fields: [] }, { untag: [] }, { field: "/data" }, { fields: "/data" }]) {
    await assert.rejects(store.erase(tagged("ada"), { ...options, yes: true }), InvalidError);
  }
  await assert.rejects(store.erase(tagged("ada"), { yes: "no" }), InvalidError);
  await assert.rejects(store.erase(undefined, { yes: true }), InvalidError);
  assert.deepEqual((await store.readAll()).events[0].data, signUp(1).data);
  await store.close();
});
