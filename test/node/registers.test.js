import assert from "node:assert/strict";

import { AbortError, BusyError, InvalidError, OverflowError } from "tally-store";

import { engine, event, storeTest, times } from "./support.js";

storeTest("a counter keeps all 64 bits, and refuses to overflow", async (store) => {
  const counter = store.counter("invoice");
  assert.deepEqual([await counter.current(), await counter.next()], [0n, 1n]);
  assert.equal(await counter.next(-3), -2n);
  await counter.reset(2n ** 63n - 2n);
  assert.equal(await counter.next(), 2n ** 63n - 1n);
  await assert.rejects(counter.next(), OverflowError);
  assert.equal(await counter.next(-(2n ** 63n)), -1n);
  await store.counter("b").reset(2n ** 53n + 1n);
  await counter.reset();
  assert.deepEqual(await store.counters(), [
    { name: "b", value: 2n ** 53n + 1n },
    { name: "invoice", value: 0n },
  ]);
});

storeTest("calls at once get each number once", async (store) => {
  const numbers = await Promise.all(times(100, () => store.counter("n").next()));
  assert.deepEqual(new Set(numbers), new Set(times(100, (index) => BigInt(index + 1))));
  if (engine !== "embedded") assert.ok(store.cost.requests > 0);
});

storeTest("a checkpoint rises, resets and can be awaited", async (store) => {
  const checkpoint = store.checkpoint("mail");
  await store.append(times(9, () => event("A")));
  const reached = checkpoint.wait(7);
  assert.deepEqual([await checkpoint.advance(7), await checkpoint.advance(3)], [7, 7]);
  await reached;
  await checkpoint.reset(2);
  assert.equal(await checkpoint.get(), 2);
  const last = await store.lastPosition();
  await assert.rejects(checkpoint.advance(last + 1), InvalidError);
  assert.equal(await checkpoint.lag(), last - 2);
  assert.deepEqual(await store.checkpoints(), [{ name: "mail", position: 2, lag: last - 2 }]);
});

storeTest("a wait ends at its timeout or its signal", async (store) => {
  const checkpoint = store.checkpoint("never");
  await assert.rejects(checkpoint.wait(1, { timeoutMs: 20 }), BusyError);
  await assert.rejects(
    checkpoint.wait(1, { signal: AbortSignal.timeout(20) }),
    (error) => error instanceof AbortError && error.cause.name === "TimeoutError",
  );
  await assert.rejects(store.counter("n").next(1, { signal: AbortSignal.abort() }), AbortError);
  assert.deepEqual(await store.counters(), []);
  assert.deepEqual(Object.values(await store.recover()), [0, 0, 0, 0]);
});
