// `require`, and Jest with no configuration.
import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { test } from "node:test";

import { execute } from "./support.js";

const require = createRequire(import.meta.url);
const tools = `${process.env.TALLY_SOURCE}/bindings/node/node_modules`;
const entries = Object.keys(require("tally-store/package.json").exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => `tally-store${path.slice(1)}`);

test("require gives what import gives, also where it cannot load an ES module", async () => {
  const program = `(async () => {
    const assert = require("node:assert/strict");
    for (const entry of ${JSON.stringify(entries)}) {
      assert.deepEqual(Object.keys(require(entry)).sort(), Object.keys(await import(entry)));
    }
    const [required, imported] = [require("tally-store"), await import("tally-store")];
    const store = await required.open("memory:");
    await assert.rejects(store.append({ type: "" }), imported.InvalidError);
    await store.append({ type: "A", data: new imported.RawJson("1.5") });
    assert.equal((await store.readAll(imported.match.types("A"))).events[0].data, 1.5);
    const { TallyEventStore } = require("tally-store/dcb-es");
    const { SequencePosition } = await import("@dcb-es/event-store");
    const appended = await new TallyEventStore(store).append({ events: { type: "B" } });
    assert.ok(appended.equals(SequencePosition.fromString("2")));
    console.log(required.open === imported.open ? "one copy" : "two copies");
  })()`;
  const run = async (...flags) =>
    (await execute(process.execPath, [...flags, "-e", program])).stdout;
  if (process.features.require_module) {
    assert.equal(await run(), "one copy\n");
    assert.equal(await run("--no-experimental-require-module"), "two copies\n");
  } else {
    assert.equal(await run(), "two copies\n");
  }
});

const SUITE = `
  const { readFile } = require("node:fs/promises");
  const { ConflictError, DeclinedError, match, open } = require("tally-store");
  const { given } = require("tally-store/testing");
  const query = match.tags("x");
  const event = { type: "A", tags: ["x"], data: { list: [1], text: "a" } };

  test.each(${JSON.stringify(entries)})("%s loads", (entry) => {
    expect(Object.keys(require(entry)).length).toBeGreaterThan(0);
  });

  test("results and errors belong to the test's realm", async () => {
    const store = await open("memory:");
    await store.append({ ...event, data: structuredClone(event.data) });
    expect((await store.readAll(query)).events[0].data).toStrictEqual(event.data);
    const refused = store.append(event, { condition: { failIfEventsMatch: query } });
    await expect(refused).rejects.toThrow(ConflictError);
    await expect(refused).rejects.toBeInstanceOf(Error);
    await expect(store.append({ type: "A", data: structuredClone(new Map()) })).rejects.toThrow();

    // The promise, and the array in it, are Node's own.
    const fold = jest.fn(() => readFile(__filename).then(() => structuredClone([1])));
    const it = { query, initial: () => [], fold, snapshot: "v1" };
    for (const _ of [1, 2]) expect((await store.fold({ it })).states).toEqual({ it: [1] });
    expect(fold).toHaveBeenCalledTimes(1);

    const v8 = require("node:v8");
    const codec = { encode: v8.serialize, decode: v8.deserialize };
    const map = { query, initial: () => 0, fold: jest.fn(() => new Map([[1, {}]])), codec };
    for (const _ of [1, 2]) await store.fold({ map: { ...map, snapshot: "map-v1" } });
    expect(map.fold).toHaveBeenCalledTimes(1);
    await store.close();
  });

  test("given works under fake timers", async () => {
    jest.useFakeTimers();
    await given(event).when((store) => store.append(event)).then(event);
    await given().when(() => Promise.reject(new DeclinedError("no"))).thenThrows(DeclinedError);
    jest.useRealTimers();
  });

  test("a store may be left open", async () => {
    expect(await (await open("memory:")).counter("n").next()).toBe(1n);
  });`;

test("Jest runs several files in one process, and leaves no open handle", async () => {
  await mkdir("jest");
  await writeFile("jest/package.json", "{}");
  for (const name of ["a", "b"]) await writeFile(`jest/${name}.test.js`, SUITE);
  const options = ["--runInBand", "--detectOpenHandles"];
  const { stdout, stderr } = await execute(`${tools}/.bin/jest`, options, { cwd: "jest" });
  assert.match(stderr, /Test Suites: 2 passed, 2 total/);
  assert.doesNotMatch(stdout + stderr, /open handle|did not exit|Warning/);
});
