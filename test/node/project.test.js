import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";

import { AbortError, ConflictError, DeclinedError, InvalidError } from "tally-store";

import { bulky, event, latch, storeTest, tagged, times, typesIn } from "./support.js";

const count = (query) => ({ query, initial: () => 0, fold: (sum) => sum + 1 });

storeTest("racing decisions never exceed a capacity", async (store) => {
  const book = ({ taken }) => {
    if (taken >= 3) throw new DeclinedError("full");
    return { type: "Booked", tags: ["course"], data: taken };
  };
  const results = await Promise.allSettled(
    times(8, () => store.decide({ taken: count(tagged("course")) }, book)),
  );
  assert.equal(results.filter(({ reason }) => reason?.message === "full").length, 5);
  assert.deepEqual(
    (await store.readAll()).events.map(({ data }) => data),
    [0, 1, 2],
  );
});

storeTest("each projection folds its own events, afresh for each attempt", async (store) => {
  await store.append([...bulky(8), event("A", "x")]);
  const projections = { all: count({ items: [] }), x: count(tagged("x")) };
  const seen = [];
  const receipt = await store.decide(projections, async (states) => {
    if (seen.push(states) === 1) await store.append(event("Rival", "x"));
    return [event("Decided")];
  });
  assert.deepEqual(seen, [
    { all: 9, x: 1 },
    { all: 10, x: 2 },
  ]);
  assert.deepEqual(await typesIn(store, undefined, { after: receipt.first - 1 }), ["Decided"]);

  const onlyLatest = ({ all }) => assert.equal(all, 1);
  assert.equal(await store.decide(projections, onlyLatest, { latestOnly: true }), undefined);
});

storeTest("a decision that loses, aborts or proposes badly stores nothing", async (store) => {
  const projections = { x: count(tagged("x")) };
  const lose = async () => (await store.append(event("Rival", "x"))) && event("Lost");
  await assert.rejects(store.decide(projections, lose, { maxAttempts: 2 }), ConflictError);
  await assert.rejects(
    store.decide(projections, () => [event("A"), event("")]),
    InvalidError,
  );
  await assert.rejects(
    store.decide(projections, () => ({ type: "A", tag: [] })),
    /"tag"/,
  );

  const controller = new AbortController();
  const abort = () => controller.abort() ?? event("Aborted");
  await assert.rejects(store.decide(projections, abort, { signal: controller.signal }), AbortError);

  const broken = { x: { ...projections.x, fold: () => assert.fail("in fold") } };
  await assert.rejects(
    store.decide(broken, () => event("A")),
    /in fold/,
  );
  assert.deepEqual(await typesIn(store), ["Rival", "Rival"]);
});

storeTest("a runner resumes after the last event that it handled and flushed", async (store) => {
  const { last } = await store.append(["A", "B", "C"].map((type) => event(type)));
  const runner = { checkpoint: "view", untilCaughtUp: true };
  const handled = [];
  const handle = async ({ type }) => handled.push(type);

  const flush = () => assert.fail("in flush");
  await assert.rejects(store.run({ ...runner, handle, flush }), /in flush/);
  assert.equal(await store.checkpoint("view").get(), 0);

  handled.length = 0;
  const failAtB = (each) => (each.type === "B" ? assert.fail("in handle") : handle(each));
  await assert.rejects(store.run({ ...runner, handle: failAtB, maxAttempts: 1 }), /in handle/);
  await store.run({ ...runner, handle });
  assert.deepEqual(handled, ["A", "B", "C"]);
  assert.ok((await store.checkpoint("view").get()) >= last);
});

storeTest("a runner follows the log until its signal aborts", async (store) => {
  const controller = new AbortController();
  const [caughtUp, onCaughtUp] = latch();
  const log = [];
  const running = store.run({
    checkpoint: "view",
    query: tagged("x"),
    handle: ({ type }) => log.push(type),
    flush: () => log.push("flush"),
    onCaughtUp,
    signal: controller.signal,
  });
  await caughtUp;
  const { last } = await store.append([event("A", "x"), event("Unmatched")]);
  await store.checkpoint("view").wait(last);
  assert.deepEqual(log, ["A", "flush"]);
  controller.abort();
  await assert.rejects(running, AbortError);
});

storeTest("a runner can be an instance of a class", async (store) => {
  const log = [];
  class View {
    checkpoint = "view";
    untilCaughtUp = true;
    handle = ({ type }) => log.push(type);
    get query() {
      return tagged("x");
    }
    flush() {
      log.push("flush");
    }
  }
  await store.append([event("A", "x"), event("Unmatched")]);
  await store.run(new View());
  assert.deepEqual(log, ["A", "flush"]);
});

storeTest("callbacks run in the asynchronous context of their call", async (store) => {
  await store.append(event("A"));
  const context = new AsyncLocalStorage();
  const seen = [];
  const note = () => void seen.push(context.getStore());
  await context.run("decide", () => store.decide({ x: count(tagged("x")) }, note));
  await context.run("run", () => store.run({ checkpoint: "c", handle: note, untilCaughtUp: true }));
  assert.deepEqual(seen, ["decide", "run"]);
});
