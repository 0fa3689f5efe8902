import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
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

/**
 * Stands between a store's URL and the test's server. After `silenceFrom(text)`, the first request
 * that contains the text still arrives, and resolves the promise. But no reply comes back any more.
 */
export async function startProxy(url) {
  const server = new URL(dynamodb ?? postgres);
  let trigger;
  let isSilent = false;
  const sockets = [];
  const proxy = createServer((near) => {
    sockets.push(near);
    const far = connect(server.port, server.hostname).on("error", () => near.destroy());
    near.on("error", () => {}).on("close", () => far.destroy());
    near.on("data", (bytes) => {
      if (trigger && bytes.includes(trigger.text)) {
        isSilent = true;
        trigger.resolve();
      }
      far.write(bytes);
    });
    far.on("data", (bytes) => isSilent || near.write(bytes));
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  return {
    url: url.replace(server.host, `127.0.0.1:${proxy.address().port}`),
    silenceFrom: (text) => new Promise((resolve) => (trigger = { text, resolve })),
    dropConnections: () => sockets.splice(0).forEach((socket) => socket.destroy()),
    close() {
      proxy.close();
      sockets.forEach((socket) => socket.destroy());
    },
  };
}
