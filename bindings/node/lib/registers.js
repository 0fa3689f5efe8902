// Registers, which are numbers with names: counters and checkpoints.
import * as check from "./check.js";
import { waitForCheckpoint } from "./checkpoint-wait.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Call, Session } from "./session.js"
 */

/** @type {Partial<Call>} */
const WRITE = { semaphore: "write", finishes: true };
/** @type {Partial<Call>} A bound's conflict has no command or position. */
const INCREMENT = { ...WRITE, details: () => ({}) };
/** @type {Partial<Call>} */
const READ = { semaphore: "read" };

/**
 * @param {Session} session
 * @param {Partial<Call>} kind
 * @param {string} operation
 * @param {Writer} request
 * @param {unknown} options
 */
const call = async (session, kind, operation, request, options) =>
  (await session.call({ ...kind, operation, request, options: check.options(options) })).result;

/**
 * @param {Session} session
 * @param {unknown} options
 */
export const lastPosition = async (session, options) =>
  (await call(session, READ, "lastPosition", new Writer(), options)).number();

/**
 * @param {number} position
 * @param {number} last read after `position`, so that the lag is never too low
 */
const lagOf = (position, last) => Math.max(last - position, 0);

/**
 * @param {Session} session
 * @param {string} name
 * @returns {api.Counter}
 */
export function counter(session, name) {
  const named = () => new Writer().string(name, "a counter's name");
  return {
    name,
    async next(/** @type {unknown} */ by, /** @type {unknown} */ options = undefined) {
      const { change, rest } = check.increment(by, options, check.options);
      return (
        await call(session, INCREMENT, "counterNext", named().increment(change), rest)
      ).int64();
    },
    async current(options) {
      return (await call(session, READ, "counterCurrent", named(), options)).int64();
    },
    async reset(value = 0, options) {
      const request = named().int64(check.int64(value, "the value"));
      await call(session, WRITE, "counterReset", request, options);
    },
    async delete(options) {
      await call(session, WRITE, "counterDelete", named(), options);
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
  const get = async (/** @type {unknown} */ options) =>
    (await call(session, READ, "checkpointGet", named(), options)).number();
  return {
    name,
    get,
    async lag(options) {
      const position = await get(options);
      return lagOf(position, await lastPosition(session, options));
    },
    async advance(position, options) {
      return (await call(session, WRITE, "checkpointAdvance", at(position), options)).number();
    },
    async reset(position = 0, options) {
      await call(session, WRITE, "checkpointReset", at(position), options);
    },
    async delete(options) {
      await call(session, WRITE, "checkpointDelete", named(), options);
    },
    async skip(options) {
      return (await call(session, WRITE, "checkpointSkip", named(), options)).number();
    },
    async wait(position, options) {
      const wanted = check.whole(position, "the position");
      await waitForCheckpoint(session, { name, get }, wanted, check.options(options));
    },
  };
}

/**
 * @param {Session} session
 * @param {unknown} given
 */
export async function listCounters(session, given) {
  const { prefix = "", ...options } = check.options(given, "prefix");
  const result = await call(
    session,
    READ,
    "counterList",
    new Writer().string(prefix, "prefix"),
    options,
  );
  const entries = [];
  while (result.hasMore) entries.push({ name: result.string(), value: result.int64() });
  return entries;
}

/**
 * @param {Session} session
 * @param {unknown} options
 */
export async function listCheckpoints(session, options) {
  const result = await call(session, READ, "checkpointList", new Writer(), options);
  const last = await lastPosition(session, options);
  const entries = [];
  while (result.hasMore) {
    const [name, position] = [result.string(), result.number()];
    /** @type {api.ListedCheckpoint} */
    const entry = { name, position, lag: lagOf(position, last) };
    if (result.flag()) entry.owner = result.string();
    if (result.flag()) entry.error = { message: result.string() };
    const failedAt = result.number();
    if (entry.error && failedAt > 0) entry.error.position = failedAt;
    entries.push(entry);
  }
  return entries;
}
