// Turns the addon's jobs into promises.
import { NoMemoryError } from "./errors.js";
import { loadAddon } from "./load-addon.js";

/**
 * @import { Cost } from "../types/index.js"
 * @typedef {object} Handle
 * @typedef {{ id: number, bytes: Buffer, status: string, message: string, handle?: Handle,
 *   cost: Cost, attempts: number }} Outcome
 * @typedef {{ finish: (outcome: Outcome) => void, ask: (question: Buffer) => void }} Listener
 *
 * @typedef {object} Addon addon/module.c describes it.
 * @property {(onJob: typeof receive, onWake: (id: number) => void) => void} listen
 * @property {typeof receive} onJob
 * @property {(id: number) => void} onWake
 * @property {(id: number, operation: object, handle: Handle | undefined, timeoutMs: number,
 *   request: Buffer) => object | undefined} start
 * @property {(job: object) => void} cancel
 * @property {(job: object, bytes: Buffer | undefined) => void} answer
 * @property {(held: number) => void} hold
 * @property {() => void} stop
 * @property {Record<string, object>} operations
 * @property {string} version
 * @property {number} defaultTimeoutMs
 */

const addon = /** @type {Addon} */ (loadAddon());
export const { version, defaultTimeoutMs } = addon;
export const hasSql = "sqlTransact" in addon.operations;

/** @type {Map<number, Listener>} */
const listeners = new Map();

/**
 * What to call when a subscription may have more, by the id of the job that opened it.
 * @type {Map<number, () => void>}
 */
export const wakers = new Map();

let lastId = 0;
let holds = 0;
let isExiting = false;

/** Keeps the process alive until as many calls of `release`. */
export function hold() {
  if (holds++ === 0) addon.hold(1);
}

export function release() {
  if (--holds === 0) addon.hold(0);
}

/**
 * @param {number} id
 * @param {Buffer} bytes
 * @param {string} [status] absent for a question
 * @param {string} message
 * @param {Handle} [handle]
 * @param {number[]} counts
 */
function receive(id, bytes, status, message = "", handle, ...counts) {
  const listener = /** @type {Listener} */ (listeners.get(id));
  if (status === undefined) {
    listener.ask(bytes);
    return;
  }
  listeners.delete(id);
  release();
  const [requests, readUnits, writeUnits, attempts] = counts;
  const cost = { requests, readUnits, writeUnits };
  listener.finish({ id, bytes, status, message, handle, cost, attempts });
}

// The addon refers to them weakly, so they live on it, for as long as anything here can be used.
addon.onJob = receive;
addon.onWake = (/** @type {number} */ id) => wakers.get(id)?.();
addon.listen(addon.onJob, addon.onWake);
process.on("exit", () => {
  isExiting = true; // a call from a later listener then never settles, like any other I/O
  addon.stop();
});

/** One call into the library, on a thread of its own. */
export class Job {
  /** @type {object | undefined} */
  #native;
  #isAsking = false;
  #isIdle = false;

  /**
   * @param {string} operation
   * @param {Handle | undefined} target
   * @param {number} timeoutMs
   * @param {Buffer} request
   * @param {(question: Buffer) => void} ask must lead to a call of `answer`
   */
  constructor(operation, target, timeoutMs, request, ask) {
    do lastId = (lastId + 1) % 2 ** 32;
    while (listeners.has(lastId) || wakers.has(lastId));
    this.#native = addon.start(lastId, addon.operations[operation], target, timeoutMs, request);
    if (!this.#native && !isExiting) throw new NoMemoryError("cannot start a thread for the call");
    hold();
    /** @type {Promise<Outcome>} */
    this.outcome = new Promise((resolve) => {
      listeners.set(lastId, {
        finish: (outcome) => {
          this.#native = undefined;
          resolve(outcome);
        },
        ask: (question) => {
          this.#isAsking = true;
          ask(question);
        },
      });
    });
  }

  cancel() {
    if (this.#native) addon.cancel(this.#native);
  }

  /** Lets the process end before the pending question is answered. */
  idle() {
    this.#isIdle = true;
    release();
  }

  /** @param {Buffer} [bytes] without them, the library's callback fails */
  answer(bytes) {
    if (this.#isIdle) hold();
    this.#isIdle = false;
    if (this.#native && this.#isAsking) addon.answer(this.#native, bytes);
    this.#isAsking = false;
  }
}
