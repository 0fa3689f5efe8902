// The TypeScript of docs/applications.md, compiled and run as one program.
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";

import { execute } from "./support.js";

test("the examples of docs/applications.md compile, and print what they say", async () => {
  const source = process.env.TALLY_SOURCE;
  const page = await readFile(`${source}/docs/applications.md`, "utf8");
  const blocks = [...page.matchAll(/```ts\n([^]*?)```/g)].map(([, code]) => code);
  await writeFile("decisions.mts", blocks.join(""));
  const options = ["--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck"];
  await execute(`${source}/bindings/node/node_modules/.bin/tsc`, [
    ...options,
    "decisions.mts",
  ]).catch(({ stdout }) => assert.fail(stdout));
  const { stdout } = await execute(process.execPath, ["decisions.mjs"]);
  assert.equal(stdout, "30\n1 2 1\ntrue\n1n 2n 2n\n70\n");
});
