// The examples of README.md and docs/node.md that hold on every engine, run as they stand there.
import assert from "node:assert/strict";

import { saveExamples } from "./examples.js";
import { execute, storeTest } from "./support.js";

const [seats] = await saveExamples("README.md");
await saveExamples("docs/node.md");

const runWith = (url, ...options) =>
  execute(process.execPath, options, { env: { ...process.env, TALLY_STORE: url } });

storeTest("the README's example gives the seat to one student", async (_, url) => {
  const tsx = `${process.env.TALLY_SOURCE}/bindings/node/node_modules/.bin/tsx`;
  const { stdout } = await runWith(url, tsx, seats.file);
  assert.equal(stdout, seats.output);
});

storeTest("the first example prints what it says", async (_, url) => {
  const { stdout } = await runWith(url, "first.mjs");
  assert.equal(stdout, "1n\nNameClaimed { name: 'Ada' }\nconflict\n");
});

storeTest("the Lambda handler fills a course, and survives a repeat", async (store, url) => {
  const invoke = `
    const { handler } = await import("./index.mjs");
    const context = { getRemainingTimeInMillis: () => 100_000 };
    for (const student of ["s1", "s2", "s1", "s3", "s4"]) {
      const request = { body: JSON.stringify({ course: "c1", student }) };
      console.log((await handler(request, context)).statusCode);
    }`;
  const { stdout } = await runWith(url, "--input-type=module", "--eval", invoke);
  assert.equal(stdout, "201\n201\n200\n201\n409\n");
  assert.equal((await store.readAll()).events.length, 3);
});
