// The installed files: what they declare, and what they say when something is missing.
import assert from "node:assert/strict";
import { cp, mkdir, readdir, readFile, symlink } from "node:fs/promises";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { test } from "node:test";

import * as tally from "tally-store";

import { saveExamples } from "./examples.js";
import { execute } from "./support.js";

const installed = resolve("../node_modules/tally-store");
const tools = `${process.env.TALLY_SOURCE}/bindings/node/node_modules`;
const textOf = (file) => readFile(`${installed}/${file}`, "utf8");

const unbuilt = resolve("unbuilt");
await cp(installed, unbuilt, { recursive: true, filter: (path) => !path.endsWith(".node") });

const install = (env) =>
  execute(process.execPath, [`${unbuilt}/bindings/node/install.js`], {
    env: { ...process.env, ...env },
  });

test("the package has the library's version", () => {
  assert.equal(createRequire(import.meta.url)("tally-store/package.json").version, tally.version);
});

test("the package brings the command, with its server", async () => {
  const command = resolve("../node_modules/.bin/tally");
  const run = (...words) => execute(command, [...words, "--store", "command's store.db"]);
  assert.equal((await run("counter", "next", "two words")).stdout, "1\n");
  await assert.rejects(run("serve", "--listen", "nowhere"), {
    code: 2,
    stderr: /address to listen on/,
  });
});

test("every status of the library has its error", async () => {
  const [statuses] = (await textOf("include/tally/tally.h")).match(/TALLY_CONFLICT = [^}]*/);
  const errors = Object.values(tally).filter((each) => each.prototype instanceof tally.TallyError);
  assert.deepEqual(
    new Set(errors.map((kind) => new kind().status)),
    new Set(statuses.match(/(?<=TALLY_)\w+(?= = )/g).map((name) => name.toLowerCase())),
  );
});

test("the types declare what is exported, and serve a strict program", async () => {
  const index = await textOf("bindings/node/types/index.d.ts");
  const parts = index.match(/(?<=^export \* from "\.\/)[\w-]+/gm);
  const texts = await Promise.all(parts.map((part) => textOf(`bindings/node/types/${part}.d.ts`)));
  const declared = (index + texts.join("")).match(/(?<=^export (?:class|const|function) )\w+/gm);
  assert.deepEqual(new Set(declared), new Set(Object.keys(tally)));
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
  options.push("--types", "node");
  const examples = [
    ...(await saveExamples("README.md")),
    ...(await saveExamples("docs/node.md")),
    ...(await saveExamples("docs/erasure.md")),
  ];
  const files = [
    "usage.ts",
    "usage-typed.ts",
    "usage-untyped.cts",
    ...examples.map(({ file }) => file),
  ];
  const programs = files.filter((file) => file.endsWith("ts") && !file.endsWith(".test.ts"));
  await execute(`${tools}/.bin/tsc`, [...options, "--skipDefaultLibCheck", ...programs]).catch(
    ({ stdout }) => assert.fail(stdout),
  );
});

test("a missing system library is named, and the build leaves nothing behind", async () => {
  const { stdout } = await execute("pkg-config", ["--variable=pc_path", "pkg-config"]);
  const visible = resolve("pkgconfig");
  await mkdir(visible);
  for (const folder of stdout.trim().split(":")) {
    for (const file of await readdir(folder).catch(() => [])) {
      const isWanted = file !== "sqlite3.pc" && !(await readdir(visible)).includes(file);
      if (isWanted) await symlink(`${folder}/${file}`, `${visible}/${file}`);
    }
  }
  await assert.rejects(install({ PKG_CONFIG_LIBDIR: visible }), {
    code: 1,
    stderr: /library sqlite3[^]*libsqlite3-dev/,
  });
  assert.deepEqual(await readdir(unbuilt), await readdir(installed));
});

test("a missing cmake, an unknown engine and a skipped build are explained", async () => {
  await assert.rejects(install({ PATH: unbuilt }), { stderr: /cannot run cmake/ });
  await assert.rejects(install({ TALLY_ENGINES: "dynamo" }), { stderr: /engines are embedded/ });
  await assert.rejects(import(`${unbuilt}/bindings/node/lib/index.js`), /npm rebuild tally-store/);
});
