// The example of docs/namespaces.md, run as it stands there.
import assert from "node:assert/strict";

import { saveExamples } from "./examples.js";
import { execute, storeTest } from "./support.js";

const esbuild = `${process.env.TALLY_SOURCE}/bindings/node/node_modules/.bin/esbuild`;
const [example] = await saveExamples("docs/namespaces.md");

storeTest("the example of tenants prints what it says", async (_, url) => {
  const { host, searchParams } = new URL(url);
  const endpoint = searchParams.get("endpoint");
  const env = { ...process.env, TALLY_TABLE: host, AWS_ENDPOINT_URL: endpoint };
  await execute(esbuild, [example.file, "--outfile=tenants.mjs"]);
  const { stdout } = await execute(process.execPath, ["tenants.mjs"], { env });
  assert.equal(stdout, example.output);
});
