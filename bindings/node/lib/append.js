// Appends and streamed transactions.
import { setImmediate } from "node:timers/promises";

import * as check from "./check.js";
import { ClosedError, InvalidError } from "./errors.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Resource, Session } from "./session.js"
 * @typedef {Generator<void, void>} Steps writing, with a yield after each event
 */

const SLICE_BYTES = 256 * 1024;
const APPEND_OPTIONS = ["condition", "key", "ignoreOwnEvents"];

/** @param {unknown} value */
export const listOf = (value) => (Array.isArray(value) ? [...value] : [value]);

/** @param {unknown} value */
const isCommand = (value) => Object(value) === value && "events" in Object(value);

/**
 * Writes a large input in slices, and lets the event loop run between them.
 * @param {Writer} writer
 * @param {Steps} steps
 */
export function writeInSlices(writer, steps) {
  const writeSlice = () => {
    for (const end = writer.size + SLICE_BYTES; writer.size < end;) {
      if (steps.next().done) return true;
    }
    return false;
  };
  const writeRest = async () => {
    do await setImmediate();
    while (!writeSlice());
    return writer;
  };
  if (writeSlice()) return writer;
  const rest = writeRest();
  rest.catch(() => {}); // the call that would await it may be refused first
  return rest;
}

/**
 * @param {Writer} writer
 * @param {readonly unknown[]} events
 * @returns {Steps}
 */
export function* writeEvents(writer, events) {
  writer.number(events.length);
  for (const [index, event] of events.entries()) {
    try {
      writer.event(event);
    } catch (error) {
      throw check.locate(error, `event ${index + 1}`);
    }
    yield;
  }
}

/**
 * @param {Writer} writer
 * @param {readonly unknown[]} commands
 * @returns {Steps}
 */
function* writeCommands(writer, commands) {
  writer.number(commands.length);
  for (const [index, given] of commands.entries()) {
    try {
      const { events, condition } = check.fields(given, "a command", ["events", "condition"]);
      yield* writeEvents(writer.condition(condition), [...check.list(events, "events")]);
    } catch (error) {
      throw check.locate(error, `command ${index + 1}`);
    }
  }
}

/** @param {Record<string, unknown>} options */
function writeOptions({ key, condition, ignoreOwnEvents }) {
  const writer = new Writer().number(key !== undefined);
  if (key !== undefined) writer.string(key, "key");
  return writer.condition(condition).number(check.flag(ignoreOwnEvents, "ignoreOwnEvents"));
}

/**
 * @param {Session} session
 * @param {unknown} input
 * @param {unknown} given
 */
export async function append(session, input, given) {
  const options = check.options(given, ...APPEND_OPTIONS);
  const entries = listOf(input);
  const commands = entries.length === 0 || isCommand(entries[0]) ? entries : [{ events: entries }];
  const writer = writeOptions(options);
  const request = writeInSlices(writer, writeCommands(writer, commands));
  const call = { operation: "append", request, options, finishes: true };
  return (await session.call({ ...call, lane: "write" })).result.receipt();
}

/**
 * Runs a transaction's steps in the order they were asked for. The first to fail also fails all
 * after it, so nothing commits with a piece missing, even if nobody awaited that piece.
 */
class Staging {
  #resource;
  #options;
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();
  isOver = false;

  /**
   * @param {Resource} resource
   * @param {check.Patience} options
   */
  constructor(resource, options) {
    this.#resource = resource;
    this.#options = options;
  }

  /**
   * @param {string} operation
   * @param {() => Writer | Promise<Writer>} [write] runs at once, while the input is as it was given
   */
  step(operation, write = () => new Writer()) {
    const written = (async () => write())();
    written.catch(() => {});
    const call = { operation, options: this.#options, finishes: operation === "txnCommit" };
    const result = this.#last.then(async () =>
      this.#resource.call({ ...call, request: await written }),
    );
    result.catch(() => {});
    this.#last = result;
    return result;
  }

  /**
   * As `step`, for users: a failure that they ignore comes back from the commit. That of a step
   * after the end cannot, so it is left for Node to report.
   * @param {string} operation
   * @param {() => Writer | Promise<Writer>} [write]
   */
  userStep(operation, write) {
    if (this.isOver) return Promise.reject(new ClosedError("the transaction has ended"));
    const done = this.step(operation, write).then(() => {});
    done.catch(() => {});
    return done;
  }
}

/**
 * @param {Staging} staging
 * @returns {api.Transaction}
 */
const transactionOn = (staging) => ({
  append(input, ...rest) {
    const entries = listOf(input);
    const staged = isCommand(entries[0]);
    return staging.userStep(staged ? "txnStage" : "txnExtend", () => {
      if (rest.length > 0) {
        throw new InvalidError("a transaction's append takes no options: pass {events, condition}");
      }
      const writer = new Writer();
      return writeInSlices(writer, (staged ? writeCommands : writeEvents)(writer, entries));
    });
  },
  flush: () => staging.userStep("txnFlush"),
});

/**
 * @param {Session} session
 * @param {unknown} work
 * @param {unknown} given
 */
export async function transaction(session, work, given) {
  const fill = check.callable(work, "a transaction's work");
  const options = check.options(given, ...APPEND_OPTIONS);
  const request = writeOptions(options);
  const reply = await session.call({ operation: "txnBegin", request, options });
  const resource = /** @type {Resource} */ (reply.resource);
  const staging = new Staging(resource, options);
  try {
    await fill(transactionOn(staging));
    const committed = staging.step("txnCommit");
    staging.isOver = true;
    return (await committed).receipt();
  } finally {
    staging.isOver = true;
    // A failure to release it must not hide what became of the commit.
    await resource.close().catch(() => {});
  }
}
