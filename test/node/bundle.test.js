// The recipes of docs/install.md for esbuild. test/dist runs them with the prebuilt addons.
import assert from "node:assert/strict";
import { cp, mkdtemp, readFile, realpath, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { test } from "node:test";

import { execute } from "./support.js";

const { build } = createRequire(`${process.env.TALLY_SOURCE}/bindings/node/`)("esbuild");
const compiled = resolve("../node_modules/tally-store/bindings/node/tally.node");
const prebuiltName = `tally-${process.platform}-${process.arch}.node`;
const otherName = `tally-linux-${process.arch === "arm64" ? "x64" : "arm64"}.node`;
const contents = `import { open } from "tally-store";
  open("memory:").then(async (store) => {
    console.log(await store.counter("invoice").next());
    await store.counter("").next().catch((error) => console.log(error.name));
  });`;

/** Gives the bundle's folder, and a function that runs it there. */
async function bundle(format, options = {}) {
  const folder = await realpath(await mkdtemp(`${tmpdir()}/bundle`));
  const outfile = `${folder}/index.${format === "esm" ? "mjs" : "cjs"}`;
  const stdin = { contents, resolveDir: process.cwd() };
  const common = { bundle: true, minify: true, platform: "node", logLevel: "silent" };
  const { warnings } = await build({ stdin, outfile, format, ...common, ...options });
  assert.deepEqual(warnings, []);
  return { folder, run: async () => (await execute(process.execPath, [outfile])).stdout };
}

for (const format of ["cjs", "esm"]) {
  test(`as ${format}, a bundle loads the addon beside it, and asks for one that it lacks`, async () => {
    const { folder, run } = await bundle(format);
    await writeFile(`${folder}/${otherName}`, "for the machine that built the bundle");
    await assert.rejects(run(), ({ stderr }) => {
      assert.ok(stderr.includes(`tally-store: this bundle lacks its addon, ${prebuiltName}`));
      assert.ok(stderr.includes(`/bindings/node/${prebuiltName} into ${folder}`));
      return true;
    });
    await cp(compiled, `${folder}/${prebuiltName}`);
    assert.equal(await run(), "1n\nInvalidError\n");
  });
}

test("a bundle works with tally-store as external", async () => {
  const { run } = await bundle("esm", { external: ["tally-store"] });
  assert.equal(await run(), "1n\nInvalidError\n");
});

test("an addon that was compiled elsewhere, or is of another version, is refused", async () => {
  const { folder, run } = await bundle("cjs");
  await writeFile(`${folder}/tally.node`, "not for this machine");
  await assert.rejects(run(), { stderr: /cannot load its addon.*compiled for the machine that/ });

  await cp(compiled, `${folder}/tally.node`);
  const { version } = createRequire(import.meta.url)("tally-store/package.json");
  const code = await readFile(`${folder}/index.cjs`, "utf8");
  await writeFile(`${folder}/index.cjs`, code.replace(`"${version}"`, '"99.0.0"'));
  await assert.rejects(run(), { stderr: /addon of version .*, but this is 99\.0\.0/ });
});
