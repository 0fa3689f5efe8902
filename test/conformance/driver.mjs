// The Node half of drivers.Node: takes a step on each line of its input, and answers with a line.
import assert from "node:assert/strict";
import { createReadStream, createWriteStream } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";

import { IOError, open, parseJson, RawJson, stringifyJson, TallyError } from "tally-store";

/** A number whose digits matter comes as {"$digits": "19.90"}. */
function revive(value) {
  if (Array.isArray(value)) return value.map(revive);
  if (value?.constructor !== Object) return value;
  if ("$digits" in value) return new RawJson(value.$digits);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, revive(item)]));
}

const asJson = ({ data, ...rest }) =>
  Buffer.isBuffer(data) ? { ...rest, data_base64: data.toString("base64") } : { ...rest, data };

const store = await open(process.argv.at(-1));

const operations = {
  append: ({ input, ...options }) => store.append(input, options),
  async read({ query, ...options }) {
    const { events, head } = await store.readAll(query, { ...options, raw: true });
    const values = await store.readAll(query, options);
    assert.deepEqual(parseJson(stringifyJson(events)), parseJson(stringifyJson(values.events)));
    return { events: events.map(asJson), head };
  },
  async follow({ query, after }) {
    const subscription = store.subscribe(query, { after, raw: true });
    for await (const event of subscription) return asJson(event);
  },
  count: ({ query, ...options }) => store.count(query, options),
  async stats(options) {
    const stats = await store.stats(options);
    return { ...stats, period_seconds: stats.periodSeconds };
  },
  head: () => store.head(),
  counter_next: ({ name, by, ...options }) => store.counter(name).next(by, options),
  counter_current: ({ name }) => store.counter(name).current(),
  counter_reset: ({ name, value }) => store.counter(name).reset(value),
  counter_delete: ({ name }) => store.counter(name).delete(),
  counters: (options) => store.counters(options),
  checkpoint_delete: ({ name }) => store.checkpoint(name).delete(),
  checkpoint_get: ({ name }) => store.checkpoint(name).get(),
  checkpoint_advance: ({ name, position }) => store.checkpoint(name).advance(position),
  checkpoint_reset: ({ name, position }) => store.checkpoint(name).reset(position),
  checkpoint_wait: ({ name, position, ...options }) =>
    store.checkpoint(name).wait(position, options),
  checkpoint_skip: ({ name }) => store.checkpoint(name).skip(),
  async catch_up({ name, failsOn, leaseMs }) {
    const types = [];
    const handle = ({ type }) => {
      if (type === failsOn) throw new IOError(type);
      types.push(type);
    };
    await store.run({ checkpoint: name, handle, leaseMs, maxAttempts: 1, untilCaughtUp: true });
    return types;
  },
  checkpoints: () => store.checkpoints(),
  erase: ({ query, ...options }) => store.erase(query, options),
  check: (options) => store.check(options),
  export_to: ({ file, ...options }) => pipeline(store.export(options), createWriteStream(file)),
  import_from: ({ file, ...options }) => store.import(createReadStream(file), options),
};

for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
  const [operation, input] = revive(parseJson(line));
  try {
    console.log(stringifyJson({ result: (await operations[operation](input)) ?? null }));
  } catch (error) {
    if (!(error instanceof TallyError)) throw error;
    const { status, message, commandIndex: command, position, problems } = error;
    console.log(stringifyJson({ failure: { status, message, command, position, problems } }));
  }
}
await store.close();
