import assert from "node:assert/strict";

import { AbortError, open } from "tally-store";

import { bulky, event, latch, storeTest, tagged } from "./support.js";

const nextType = async (subscription) => (await subscription.next()).value.type;

storeTest("a subscription catches up, then follows any writer", async (store, url) => {
  const { last: after } = await store.append(event("Before", "x"));
  await store.append([...bulky(8).map((each) => ({ ...each, tags: ["x"] })), event("Unmatched")]);
  const [caughtUp, onCaughtUp] = latch();
  const subscription = store.subscribe(tagged("x"), { after, onCaughtUp });
  for (let index = 0; index < 8; index++) {
    const { value } = await subscription.next();
    assert.deepEqual([value.data.index, value.position], [index, subscription.position]);
  }

  const own = nextType(subscription);
  await caughtUp;
  assert.ok(subscription.position >= (await store.readAll()).events.at(-1).position);
  await store.append(event("Own", "x"));
  assert.equal(await own, "Own");

  const foreign = nextType(subscription);
  const other = await open(url);
  await other.append([event("Unmatched"), event("Foreign", "x")]);
  await other.close();
  assert.equal(await foreign, "Foreign");
});

storeTest("a waiting subscription ends with its signal, itself or its store", async (store) => {
  const waiting = async (signal) => {
    const [caughtUp, onCaughtUp] = latch();
    const subscription = store.subscribe(undefined, { signal, onCaughtUp });
    const next = subscription.next();
    await caughtUp;
    return { subscription, next };
  };
  const controller = new AbortController();
  const [aborted, closed, orphaned] = await Promise.all(
    [controller.signal, undefined, undefined].map(waiting),
  );
  controller.abort();
  await assert.rejects(aborted.next, AbortError);
  await closed.subscription.close();
  assert.equal((await closed.next).done, true);
  await store.close();
  assert.equal((await orphaned.next).done, true);
});
