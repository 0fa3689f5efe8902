// Given, when, then. Each `then` runs on a new store in memory, so queries, conditions, schemas and
// limits are the real ones.
import assert from "node:assert/strict";

import { listOf } from "./append.js";
import * as check from "./check.js";
import { InvalidError } from "./errors.js";
import { open } from "./store.js";

/**
 * @import * as api from "../types/index.js"
 * @typedef {(store: api.Store) => unknown} Action
 */

/**
 * @param {api.Store} store
 * @param {any[]} events
 */
const appendAll = async (store, events) =>
  events.length > 0 ? (await store.append(events)).last : 0;

/**
 * The events that `fill` appends to a new store after `history`, as they are stored. What `fill`
 * throws is its `failure`.
 * @param {unknown[]} history
 * @param {unknown} schemas
 * @param {Action} fill
 */
async function play(history, schemas, fill) {
  const store = await open("memory:", { schemas });
  try {
    const after = await appendAll(store, history);
    const failure = await (async () => fill(store))().then(
      () => undefined,
      (error) => ({ error }),
    );
    return { failure, events: (await store.readAll(undefined, { after })).events };
  } finally {
    await store.close();
  }
}

/**
 * Tags are a set. Where the expected event leaves out its tags or metadata, they are not compared.
 * @param {api.StoredEvent} event
 * @param {api.NewEvent} [expected]
 */
const comparable = ({ type, data, tags, metadata }, expected) => ({
  type,
  ...(data !== undefined && { data }),
  ...((!expected || expected.tags) && { tags: [...tags].sort() }),
  ...(expected?.metadata !== undefined && { metadata }),
});

/**
 * @param {unknown[]} history
 * @param {unknown} schemas
 * @param {Action} action
 */
const outcomeOf = (history, schemas, action) => ({
  /** @param {unknown} given */
  then(given) {
    // `await` calls this too, with functions. A test that did only that would assert nothing.
    if (typeof given === "function" || given === undefined) {
      throw new InvalidError("a test must end with .then(events) or .thenThrows(error)");
    }
    const expected = listOf(given);
    return (async () => {
      const actual = await play(history, schemas, action);
      if (actual.failure) throw actual.failure.error;
      // They too go through a store, so that both sides have been through JSON and the schemas.
      const wanted = await play([], schemas, (store) => appendAll(store, expected));
      if (wanted.failure) throw check.locate(wanted.failure.error, "the expected events");
      const shown = (/** @type {api.StoredEvent[]} */ events) =>
        events.map((event, index) => comparable(event, expected[index]));
      assert.deepEqual(shown(actual.events), shown(wanted.events));
    })();
  },

  /** @param {RegExp | object} [expected] */
  async thenThrows(expected) {
    const { failure, events } = await play(history, schemas, action);
    const appended = events.map(({ type }) => type).join(", ") || "nothing";
    if (!failure) assert.fail(`nothing was thrown, and it appended ${appended}`);
    assert.throws(
      () => {
        throw failure.error;
      },
      expected ?? (() => true),
    );
    if (events.length > 0) assert.fail(`it threw, but had appended ${appended}`);
  },
});

/**
 * @param {unknown} events
 * @param {unknown} [options]
 */
export function given(events = [], options = undefined) {
  const { schemas } = check.onlyOptions(options, "schemas");
  const history = listOf(events);
  return {
    when: (/** @type {unknown} */ action) =>
      outcomeOf(history, schemas, check.callable(action, "the action")),
  };
}
