// The examples that need no particular engine. install.test.js checks their types.
import assert from "node:assert/strict";
import { test } from "node:test";

import { saveExamples } from "./examples.js";
import { execute } from "./support.js";

const esbuild = `${process.env.TALLY_SOURCE}/bindings/node/node_modules/.bin/esbuild`;

test("the examples print what they say, and their tests pass", async () => {
  const examples = [
    ...(await saveExamples("docs/node.md")),
    ...(await saveExamples("docs/erasure.md")),
  ];
  await execute(esbuild, [...examples.map(({ file }) => file), "--outdir=built"]);
  const run = async (file, ...flags) =>
    (await execute(process.execPath, [...flags, `built/${file.replace(/\w+$/, "js")}`])).stdout;
  for (const name of [
    "main.ts",
    "schemas.ts",
    "reports.mjs",
    "forget.ts",
    "purge.ts",
    "looking.ts",
  ]) {
    assert.equal(await run(name), examples.find(({ file }) => file === name).output);
  }
  assert.match(await run("wallet.test.ts", "--test-reporter=tap"), /# pass 2\n# fail 0/);
});
