import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

import { AbortError, open } from "tally-store";

import { bulky, engine, event, latch, startProxy, storeTest, tagged, times } from "./support.js";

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

storeTest(
  "a subscription has not caught up while an unfinished append hides events",
  async (store) => {
    const seen = [];
    const subscription = store.subscribe(undefined, {
      onCaughtUp: () => seen.push("caught up") && subscription.close(),
    });
    let following;
    await store.transaction(async (transaction) => {
      await transaction.append(event("Slow", "slow"));
      await transaction.flush();
      await store.append(event("Acknowledged"));
      following = (async () => {
        for await (const { type } of subscription) seen.push(type);
      })();
      await setTimeout(200);
    });
    await following;
    assert.ok(seen.slice(0, seen.indexOf("caught up")).includes("Acknowledged"), seen.join());
  },
);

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

storeTest("a subscription can be closed from its own onCaughtUp", async (store) => {
  await store.append([event("A"), event("B")]);
  const subscription = store.subscribe(undefined, { onCaughtUp: () => subscription.close() });
  const types = [];
  for await (const { type } of subscription) types.push(type);
  assert.deepEqual(types, ["A", "B"]);
});

storeTest("subscriptions that are still starting end quietly with their store", async (store) => {
  const firsts = times(20, () => store.subscribe().next());
  const [results] = await Promise.all([Promise.all(firsts), store.close()]);
  assert.ok(results.every(({ done }) => done));
});

storeTest(
  "a subscription ends without waiting for a server that has gone silent",
  async (_, url) => {
    const proxy = await startProxy(url);
    const store = await open(proxy.url, { timeoutMs: 1e9 });

    const controller = new AbortController();
    const [closed, aborted] = [
      store.subscribe(),
      store.subscribe(undefined, { signal: controller.signal }),
    ];
    const unanswered = proxy.silenceFrom("");
    const nexts = [closed.next(), aborted.next()];
    await unanswered;
    await closed.close();
    assert.equal((await nexts[0]).done, true);
    controller.abort("enough");
    await assert.rejects(nexts[1], { name: "AbortError", cause: "enough" });
    await store.close();
    proxy.close();
  },
  { skip: engine !== "dynamodb" },
);
