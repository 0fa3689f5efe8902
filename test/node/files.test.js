// What other code does to an embedded store's files.
import assert from "node:assert/strict";
import { copyFile } from "node:fs/promises";
import { test } from "node:test";

import { DamagedError, open } from "tally-store";

import { event, freshUrl, script, storeTest } from "./support.js";

test("reading a store's files while it is open loses nothing", async () => {
  const path = freshUrl();
  const program = `
    const { readFileSync } = await import("node:fs");
    const { execFileSync } = await import("node:child_process");
    const path = process.argv[1];
    await store.counter("n").next();
    for (const suffix of ["", "-wal", "-shm"]) readFileSync(path + suffix);
    const other = 'import("tally-store").then(({ open }) => open(process.argv[1]))' +
      '.then((other) => other.counter("n").next().then(other.close))';
    execFileSync(process.execPath, ["--eval", other, path]);
    for (let i = 0; i < 5; i++) await store.counter("n").next();
    process.kill(process.pid, "SIGKILL");`;
  await assert.rejects(script(path, program), { signal: "SIGKILL" });
  const store = await open(path);
  assert.equal(await store.counter("n").current(), 7n);
  await store.close();
});

storeTest("a copy without its -wal opens only if the loss is accepted", async (store, path) => {
  await store.append(event("A"));
  const copy = freshUrl();
  await copyFile(path, copy);
  await assert.rejects(open(copy), DamagedError);
  const salvaged = await open(copy, { acceptLoss: true });
  assert.equal((await salvaged.check()).events, 0);
  await salvaged.close();
});
