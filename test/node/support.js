import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { open } from "tally-store";

const { TALLY_TEST_DYNAMODB: dynamodb, TALLY_TEST_POSTGRES: postgres } = process.env;

export const engine = dynamodb ? "dynamodb" : postgres ? "postgres" : "embedded";

export function freshUrl() {
  const name = `t${randomBytes(8).toString("hex")}`;
  if (dynamodb) return `dynamodb://${name}?endpoint=${dynamodb}`;
  return postgres ? `${postgres}?schema=${name}` : join(tmpdir(), `${name}.db`);
}

/** A test that gets a new store, and its URL. */
export function storeTest(name, body, options = {}) {
  test(name, { timeout: 240_000, ...options }, async () => {
    const url = freshUrl();
    const store = await open(url, { initialize: true });
    try {
      await body(store, url);
    } finally {
      await store.close();
    }
  });
}

export const event = (type, ...tags) => ({ type, tags });
export const tagged = (...tags) => ({ items: [{ tags }] });
export const unless = (tag, after) => ({ failIfEventsMatch: tagged(tag), after });
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Events that fill several pages. */
export const bulky = (count) =>
  times(count, (index) => ({ type: "Bulky", data: { index, filler: "x".repeat(20_000) } }));

export async function typesIn(store, query, options) {
  return (await store.readAll(query, options)).events.map(({ type }) => type);
}

/** A promise, and the function that resolves it. */
export function latch() {
  let resolve;
  const promise = new Promise((done) => (resolve = done));
  return [promise, resolve];
}

export const execute = promisify(execFile);

/** Runs a module's text in a process of its own, with `store` open. Fails unless it exits with 0. */
export async function script(url, text) {
  const start = `import { open } from "tally-store"; const store = await open(process.argv[1]);`;
  const options = ["--input-type=module", "--eval", start + text, url];
  return execute(process.execPath, options, { timeout: 120_000 });
}
