import assert from "node:assert/strict";
import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";

import { migrate, NotReadyError, open } from "tally-store";

import { execute, freshUrl } from "./support.js";

async function folderOf(files) {
  const directory = await mkdtemp("migrations-");
  for (const [name, text] of Object.entries(files)) await writeFile(`${directory}/${name}`, text);
  return directory;
}

const TABLE = "CREATE TABLE t (a INT PRIMARY KEY);";

test("a dry run changes nothing, and a run applies each file once", async () => {
  const url = freshUrl();
  const directory = await folderOf({ "1.sql": TABLE, "2.sql": "INSERT INTO t VALUES (1);" });
  const report = { applied: ["1.sql", "2.sql"], skipped: 0, statements: 2 };
  assert.deepEqual(await migrate(url, { directory, dryRun: true }), { ...report, statements: 0 });
  await assert.rejects(open(url), NotReadyError);
  assert.deepEqual(await migrate(url, { directory }), report);
  assert.deepEqual(await migrate(url, { directory }), { applied: [], skipped: 2, statements: 0 });
});

test("the example of docs/migrations.md applies its folder", async () => {
  const page = await readFile(`${process.env.TALLY_SOURCE}/docs/migrations.md`, "utf8");
  const code = /```ts\n([^]*?)```/.exec(page)[1].replace(/postgres:[^"]*/, freshUrl());
  const cwd = await folderOf({ "deploy.mjs": `${code}console.log(applied.join());` });
  await mkdir(`${cwd}/migrations`);
  await writeFile(`${cwd}/migrations/1.sql`, `CREATE ROLE shop; ${TABLE}`);
  const { stdout } = await execute(process.execPath, ["deploy.mjs"], { cwd });
  assert.equal(stdout, "1.sql\n");
});

test("a baseline records files without running them", async () => {
  const directory = await folderOf({ "1.sql": "SELECT 1 / 0;", "2.sql": TABLE });
  const report = await migrate(freshUrl(), { directory, baseline: "1.sql" });
  assert.deepEqual(report, { applied: ["2.sql"], skipped: 1, statements: 1 });
});

test("a failed migration tells what was applied, and a refused one every cause", async () => {
  let directory = await folderOf({ "1.sql": TABLE, "2.sql": "SELECT 1 / 0;" });
  await assert.rejects(migrate(freshUrl(), { directory }), {
    applied: ["1.sql"],
    message: /2.sql/,
  });
  directory = await folderOf({ "1.sql": "TRUNCATE t;", "2.sql": "VACUUM;" });
  await assert.rejects(migrate(`${freshUrl()}&dialect=dsql`, { directory }), /1.sql[^]*2.sql/);
});
