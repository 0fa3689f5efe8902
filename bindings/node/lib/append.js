// Appends and streamed transactions. Input is encoded before the call returns, however large it is:
// once the caller runs again, it may change what it passed.
import { throwIfAborted, unlessAborted } from "./abort.js";
import * as check from "./check.js";
import { ClosedError, InvalidError } from "./errors.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Call, Resource, Session } from "./session.js"
 */

const APPEND_OPTIONS = ["condition", "key", "ignoreOwnEvents"];

/** @param {unknown} value */
export const listOf = (value) => (Array.isArray(value) ? [...value] : [value]);

/** @param {unknown} value */
const isCommand = (value) => Object(value) === value && "events" in Object(value);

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
  const request = writeOptions(options).commands(commands);
  const call = { operation: "append", request, options, finishes: true };
  return (await session.call({ ...call, semaphore: "write" })).result.receipt();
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
   * @param {check.CallOptions} options
   */
  constructor(resource, options) {
    this.#resource = resource;
    this.#options = options;
  }

  /**
   * @param {string} operation
   * @param {() => Writer} [write] runs at once, while the input is as it was given
   */
  step(operation, write = () => new Writer()) {
    const written = (async () => write())();
    written.catch(() => {});
    const finishes = operation === "txnCommit";
    /** @type {Call} */
    const call = {
      operation,
      options: this.#options,
      finishes,
      semaphore: finishes ? "commit" : "step",
    };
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
   * @param {() => Writer} [write]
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
      return staged ? new Writer().commands(entries) : new Writer().events(entries);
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
  const reply = await session.call({ operation: "txnBegin", request, options, semaphore: "step" });
  const resource = /** @type {Resource} */ (reply.resource);
  const staging = new Staging(resource, options);
  try {
    throwIfAborted(options.signal);
    await unlessAborted(fill(transactionOn(staging)), options.signal);
    const committed = staging.step("txnCommit");
    staging.isOver = true;
    return (await committed).receipt();
  } finally {
    staging.isOver = true;
    // A failure to release it must not hide what became of the commit. Nor does an aborted call wait
    // for that, since the server may be silent: the store's close does.
    await unlessAborted(resource.close(options.timeoutMs), options.signal).catch(() => {});
  }
}
