// Counters and checkpoints: numbers with names.
import * as check from "./check.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Call, Session } from "./session.js"
 */

/** @type {Partial<Call>} */
const WRITE = { lane: "write", finishes: true };
/** @type {Partial<Call>} */
const READ = { lane: "read" };

/**
 * @param {Session} session
 * @param {Partial<Call>} manner
 * @param {string} operation
 * @param {Writer} request
 * @param {unknown} options
 */
const call = async (session, manner, operation, request, options) =>
  (await session.call({ ...manner, operation, request, options: check.options(options) })).result;

/**
 * @param {Session} session
 * @param {string} name
 * @returns {api.Counter}
 */
export function counter(session, name) {
  const named = () => new Writer().string(name, "a counter's name");
  return {
    name,
    async next(by = 1, options) {
      const request = named().int64(check.int64(by, "the step"));
      return (await call(session, WRITE, "counterNext", request, options)).int64();
    },
    async current(options) {
      return (await call(session, READ, "counterCurrent", named(), options)).int64();
    },
    async reset(value = 0, options) {
      const request = named().int64(check.int64(value, "the value"));
      await call(session, WRITE, "counterReset", request, options);
    },
  };
}

/**
 * @param {Session} session
 * @param {string} name
 * @returns {api.Checkpoint}
 */
export function checkpoint(session, name) {
  const named = () => new Writer().string(name, "a checkpoint's name");
  const at = (/** @type {unknown} */ position) =>
    named().number(check.whole(position, "the position"));
  return {
    name,
    async get(options) {
      return (await call(session, READ, "checkpointGet", named(), options)).number();
    },
    async advance(position, options) {
      return (await call(session, WRITE, "checkpointAdvance", at(position), options)).number();
    },
    async reset(position = 0, options) {
      await call(session, WRITE, "checkpointReset", at(position), options);
    },
    async wait(position, options) {
      await call(session, { lane: "wait" }, "checkpointWait", at(position), options);
    },
  };
}

/**
 * @param {Session} session
 * @param {"counterList" | "checkpointList"} operation
 * @param {unknown} options
 */
export async function list(session, operation, options) {
  const result = await call(session, READ, operation, new Writer(), options);
  const entries = [];
  while (result.hasMore) entries.push({ name: result.string(), value: result.int64() });
  return entries;
}
