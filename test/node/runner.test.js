// Runners under their leases. The library's own tests have the rules; these have the package's part.
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { BusyError, ConflictError, InvalidError } from "tally-store";

import {
  engine,
  event,
  execute,
  latch,
  script,
  storeTest,
  tagged,
  times,
  typesIn,
} from "./support.js";

const once = { skip: engine !== "embedded" };
const view = { checkpoint: "view", untilCaughtUp: true };

storeTest(
  "a handler is retried, then its error is thrown, shown and skipped",
  async (store) => {
    await store.append([event("A"), event("B"), event("C")]);
    const thrown = new RangeError(`bad\n\0\ud800${"é".repeat(5000)}`);
    const calls = [];
    const handleBatch = (events, { attempt, after }) => {
      calls.push(`${events.map(({ type }) => type).join("")} ${after} #${attempt}`);
      if (events.some(({ type }) => type === "B")) throw thrown;
    };
    await assert.rejects(store.run({ ...view, handleBatch, maxAttempts: 2 }), (e) => e === thrown);
    assert.deepEqual(calls, ["ABC 0 #1", "AB 0 #1", "A 0 #1", "B 1 #1", "B 1 #2"]);
    const message = `RangeError: bad???${"é".repeat(241)}`;
    assert.deepEqual(await store.checkpoints(), [
      { name: "view", position: 1, lag: 2, error: { position: 2, message } },
    ]);
    assert.equal(await store.checkpoint("view").skip(), 2);
    assert.deepEqual(await store.run({ ...view, handleBatch }), {
      position: 3,
      handled: 1,
      caughtUp: true,
    });
  },
  once,
);

storeTest(
  "what a callback wrongly returns is its failure",
  async (store) => {
    await store.append(event("A", "x"));
    const run = (callbacks) =>
      store.run({ ...view, query: tagged("x"), maxAttempts: 1, ...callbacks });
    await assert.rejects(run({ react: () => ({ kind: "B" }) }), InvalidError);
    await assert.rejects(run({ react: () => event("") }), /position 1, at attempt 1/);
    await assert.rejects(run({ handle() {}, resume: () => "1" }), /resume gave/);
    assert.deepEqual(Object.keys((await store.checkpoints())[0].error), ["message"]);
    await assert.rejects(run({ handle() {}, react() {} }), /exactly one handler/);
    assert.deepEqual(await typesIn(store), ["A"]);
    await store.append(event("B", "x"));
    await assert.rejects(run({ handle: () => setTimeout(5), timeLeftMs: -5 }), BusyError);
  },
  once,
);

storeTest(
  "a runner stands by while another holds the lease, and a reset ends that",
  async (store) => {
    await store.append(event("A"));
    const [inHandler, onHandle] = latch();
    const [mayReturn, onReset] = latch();
    const handle = (_, { token }) => (onHandle(token), mayReturn);
    const first = store.run({ checkpoint: "view", owner: "first", handle, leaseMs: 600_000 });
    const fenced = assert.rejects(first, ConflictError);
    const firstToken = await inHandler;
    const tokens = [];
    const second = store.run({ ...view, handle: (_, { token }) => tokens.push(token) });
    await setTimeout(100);
    assert.deepEqual([tokens, (await store.checkpoints())[0].owner], [[], "first"]);

    await store.checkpoint("view").reset();
    assert.equal((await second).handled, 1);
    assert.ok(tokens[0] > firstToken);
    onReset();
    await store.append(event("B"));
    await fenced;
    assert.equal(await store.checkpoint("view").get(), 1);
  },
);

// The read model is a chain of files, each named by the position before it. A link is made whole or
// not at all, and only once, as a transaction would be.
const victim = (folder, lifeMs) => `
  import * as fs from "node:fs";
  const path = (name) => ${JSON.stringify(folder)} + "/" + name;
  const shared = { query: { items: [{ tags: ["x"] }] }, untilCaughtUp: true, leaseMs: 100 };
  let doomed = ${lifeMs !== undefined};
  const work = async () => {
    if (doomed) setTimeout(() => process.kill(process.pid, "SIGKILL"), ${lifeMs});
    doomed = false;
    await new Promise((resolve) => setTimeout(resolve, 1));
  };
  await Promise.all([
    store.run({
      ...shared,
      checkpoint: "model",
      batchSize: 2,
      resume() {
        let at = 0;
        while (fs.existsSync(path(at + ".json"))) at = JSON.parse(fs.readFileSync(path(at + ".json"))).at(-1);
        return at;
      },
      async handleBatch(events, { after }) {
        fs.writeFileSync(path(process.pid + ".draft"), JSON.stringify(events.map((e) => e.position)));
        await work();
        try {
          fs.linkSync(path(process.pid + ".draft"), path(after + ".json"));
        } finally {
          fs.unlinkSync(path(process.pid + ".draft"));
        }
        await work();
      },
    }),
    store.run({
      ...shared,
      checkpoint: "reactor",
      async react({ position }) {
        await work();
        return [1, 2].map(() => ({ type: "Reaction", data: [position, process.pid] }));
      },
    }),
  ]);`;

storeTest(
  "runners that are killed at random apply and react to each event once",
  async (store, url) => {
    const folder = mkdtempSync(join(tmpdir(), "model-"));
    const rounds = Number(process.env.TALLY_KILL_ROUNDS ?? 3);
    let kills = 0;
    for (let round = 0; round < rounds; round++) {
      await store.append(times(12, () => event("Source", "x")));
      const run = () =>
        script(url, victim(folder, Math.random() * 12)).catch((error) => {
          if (error.signal === "SIGKILL") kills++;
          else assert.match(error.stderr, /ConflictError/);
        });
      await Promise.all([run(), run()]);
    }
    await store.recover();
    await script(url, victim(folder));
    assert.ok(kills > 0);
    if (process.env.TALLY_KILL_ROUNDS) console.log(`${kills} kills`);

    const { events } = await store.readAll();
    const sources = events.filter(({ type }) => type === "Source").map(({ position }) => position);
    const applied = readdirSync(folder)
      .filter((name) => name.endsWith(".json"))
      .flatMap((name) => JSON.parse(readFileSync(join(folder, name))));
    assert.deepEqual(
      applied.sort((a, b) => a - b),
      sources,
    );
    const reactions = events.filter(({ type }) => type === "Reaction").map(({ data }) => data[0]);
    assert.deepEqual(
      reactions.sort((a, b) => a - b),
      sources.flatMap((position) => [position, position]),
    );
    await store.checkpoint("model").wait(sources.at(-1));
  },
);

test("the examples of docs/projections.md compile, and print what they say", once, async () => {
  const page = readFileSync(join(process.env.TALLY_SOURCE, "docs/projections.md"), "utf8");
  const code = [...page.matchAll(/```ts\n([^]*?)```/g)].map(([, block]) => block).join("");
  writeFileSync("projections.mts", code);
  const tsc = join(process.env.TALLY_SOURCE, "bindings/node/node_modules/.bin/tsc");
  const options = ["--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck"];
  await execute(tsc, [...options, "projections.mts"]).catch(({ stdout }) => assert.fail(stdout));
  const { stdout } = await execute(process.execPath, ["projections.mjs"]);
  const said = code.match(/(?<=; \/\/ ).*/g);
  assert.equal(stdout, ["Welcome, ada", "Welcome, bob", ...said, ""].join("\n"));
});
