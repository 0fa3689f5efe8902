// The published filter, held against the emulator's stream of a table that `initialize` has made.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

import { ConflictError, match, open } from "tally-store";

import { followStream, source } from "./aws.js";
import { event, execute, startProxy, storeTest, times, typesIn, unless } from "./support.js";

const streamTest = (name, body) =>
  storeTest(name, async (store, url) => body(store, await followStream(new URL(url).host), url));

const readable = (store) => typesIn(store, undefined, { noWait: true });

streamTest("a small, a refused and a large append each wake twice", async (store, records) => {
  await store.append(event("Small"));
  assert.equal((await records()).passed, 2);
  const condition = { failIfEventsMatch: match.types("Small") };
  await assert.rejects(store.append(event("Refused"), { condition }), ConflictError);
  assert.equal((await records()).passed, 2);
  await store.append(times(101, (index) => event(`Large${index}`)));
  assert.equal((await records()).passed, 2);
});

storeTest("the filters of docs/namespaces.md pass one namespace, or all", async (store, url) => {
  const page = readFileSync(`${source}/docs/namespaces.md`, "utf8");
  const filters = [...page.matchAll(/`(\{"dynamodb".*)`/g)].map(([, text]) => JSON.parse(text));
  const tenant = (name) => open(`${url}&namespace=${name}`, { initialize: true });
  const [acme, other] = await Promise.all([tenant("acme"), tenant("x.acme")]);
  const streams = await Promise.all(
    [...filters, undefined].map((filter) => followStream(new URL(url).host, filter)),
  );
  for (const [step, expected] of [
    [() => acme.append(event("A")), [2, 2, 0]],
    [() => other.append(event("A")), [0, 2, 0]],
    [() => store.append(event("A")), [0, 0, 2]],
    [() => acme.counter("acme/_SEQ").next(), [0, 0, 0]],
  ]) {
    await step();
    const passed = await Promise.all(streams.map(async (records) => (await records()).passed));
    assert.deepEqual(passed, expected, `${step}`);
  }
  await Promise.all([acme.close(), other.close()]);
});

const ENDINGS = {
  commits: async () => {},
  "is abandoned": () => Promise.reject(new ConflictError("abandoned")),
  "is refused": (txn) => txn.append({ events: [event("Late")], condition: unless("held", 0) }),
};

for (const [name, end] of Object.entries(ENDINGS)) {
  streamTest(
    `a transaction that held an event back wakes when it ${name}`,
    async (store, records) => {
      const outcome = store.transaction(async (txn) => {
        await txn.append(event("Open"));
        await txn.flush();
        await store.append(event("Held", "held"));
        assert.deepEqual(await readable(store), []);
        await records();
        await end(txn);
      });
      await (name === "commits" ? outcome : assert.rejects(outcome, ConflictError));
      assert.ok((await records()).passed > 0);
      assert.equal((await readable(store)).at(-1), "Held");
    },
  );
}

streamTest(
  "a writer that dies wakes a run, which finishes its append",
  async (store, records, url) => {
    const proxy = await startProxy(url);
    const writer = await open(`${proxy.url}&lease_ms=1000`, { timeoutMs: 2000 });
    const committing = proxy.silenceFrom("TransactItems");
    const lost = writer.append(event("Orphan")).catch(() => {});
    await committing;
    const passedBefore = (await records()).passed;
    await new Promise((resolve) => setTimeout(resolve, 200)); // for the commit to arrive
    proxy.close();
    assert.equal(passedBefore, 1);

    const seen = [];
    await store.run({
      checkpoint: "p",
      untilCaughtUp: true,
      handle: ({ type }) => seen.push(type),
    });
    assert.deepEqual(seen, await readable(store));
    assert.equal((await records()).passed, 1);
    await lost;
    await writer.close();
  },
);

streamTest("an import wakes once its events can be read", async (store, records) => {
  const source = await open("memory:");
  await source.append(event("Imported"));
  await store.import(
    (async function* () {
      yield* source.export();
      await records();
    })(),
  );
  assert.ok((await records()).passed > 0);
  assert.deepEqual(await readable(store), ["Imported"]);
  await source.close();
});

streamTest("checkpoints, leases, snapshots and counters wake nothing", async (store, records) => {
  await store.append(times(40, () => event("Counted")));
  const count = { query: match.everything(), initial: () => 0, fold: (n) => n + 1, snapshot: "n" };
  const steps = [
    () => store.run({ checkpoint: "_SEQ", untilCaughtUp: true, handle() {} }),
    () => store.checkpoint("_SEQ").reset(),
    () => store.fold({ count }),
    () => store.counter("_SEQ").next({ key: "_SEQ" }),
    () => store.counter("_SEQ").delete(),
  ];
  await records();
  for (const step of steps) {
    await step();
    const { all, passed } = await records();
    assert.ok(all > 0, `${step} wrote nothing`);
    assert.equal(passed, 0, `${step}`);
  }
});

storeTest("the projection function of docs/lambda.md handles an event once", async (store, url) => {
  const page = readFileSync(`${source}/docs/lambda.md`, "utf8");
  writeFileSync("projection.mjs", page.match(/```ts\n(\/\/ projection.mjs[^]*?)```/)[1]);
  await store.append({ type: "WalletOpened", data: { wallet: "ada" } });
  const invoke = `const { handler } = await import("./projection.mjs");
    const context = { getRemainingTimeInMillis: () => 100_000 };
    await Promise.all([handler({}, context), handler({}, context)]);`;
  const env = { ...process.env, TALLY_STORE: url };
  const { stdout } = await execute(process.execPath, ["--input-type=module", "--eval", invoke], {
    env,
  });
  assert.equal(stdout, "welcome ada\n");
});
