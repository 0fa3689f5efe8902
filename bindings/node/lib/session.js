// The life of an open store. It keeps the library's rules for handles: one call at a time on a
// cursor, transaction or subscription, no call after a close, and the store closed last.
import { AsyncResource } from "node:async_hooks";

import { abortError, onAbort, throwIfAborted } from "./abort.js";
import { defaultTimeoutMs, Job } from "./addon.js";
import * as errors from "./errors.js";
import { Lane } from "./lane.js";
import { Reader, Writer } from "./wire.js";

/**
 * @import { Handle, Outcome } from "./addon.js"
 * @import { Patience } from "./check.js"
 *
 * @typedef {object} Call
 * @property {string} operation
 * @property {Writer | Promise<Writer>} [request]
 * @property {Patience} [options]
 * @property {keyof typeof LANE_WIDTHS} [lane] without one it starts at once
 * @property {boolean} [finishes] closing the store waits for it, rather than cancels it
 * @property {(question: Reader) => Promise<{ bytes: Buffer } | void>} [answer]
 * @property {Promise<void>} [answering] set by the session: the latest run of `answer`
 *
 * @typedef {{ id: number, result: Reader, resource?: Resource }} Reply
 */

// Kinds of call wait apart, so that writers stuck behind a lock hold up no reader, and a decision
// can use the store. Steps of transactions have no lane: they may be what the others wait for.
const LANE_WIDTHS = { write: 128, read: 32, decide: 64, follow: 8, wait: 128 };

const ERROR_CLASSES = new Map(
  Object.values(errors)
    .filter((kind) => kind !== errors.TallyError && kind !== errors.ClosedError)
    .map((kind) => [String(new kind().status), kind]),
);

const NOTHING = new Writer();

export const closedError = () => new errors.ClosedError("the store is closed");

/** @param {Outcome} outcome */
function errorOf({ status, message, bytes }) {
  const error = new (ERROR_CLASSES.get(status) ?? errors.TallyError)(message || "out of memory");
  return status === "conflict" ? Object.assign(error, new Reader(bytes).conflict()) : error;
}

export class Session {
  cost = { requests: 0, readUnits: 0, writeUnits: 0 };

  /** @type {Handle | undefined} */
  #handle;
  #timeoutMs;
  #lanes = Object.fromEntries(
    Object.entries(LANE_WIDTHS).map(([name, width]) => [name, new Lane(width)]),
  );
  #closing = new AbortController();
  /** @type {Promise<void> | undefined} */
  #closed;
  /** @type {Set<Promise<unknown>>} */
  #pending = new Set();

  /** @param {number} [timeoutMs] */
  constructor(timeoutMs) {
    this.#timeoutMs = timeoutMs || defaultTimeoutMs;
  }

  /** Aborts as soon as the store begins to close. */
  get closing() {
    return this.#closing.signal;
  }

  /** @param {Call} call */
  async open(call) {
    this.#handle = (await this.#perform(call, undefined)).handle;
  }

  /**
   * Makes a call on the store, or on something that it has opened.
   * @param {Call} call
   * @returns {Promise<Reply>}
   */
  async call(call, target = this.#handle) {
    if (this.closing.aborted) throw closedError();
    try {
      return await this.track(this.#reply(call, target));
    } finally {
      // The store does not wait for the user's callback, which may itself be waiting for the close.
      if (call.answering) await call.answering;
    }
  }

  /**
   * @param {Call} call
   * @param {Handle | undefined} target
   */
  async #reply(call, target) {
    const { id, bytes, handle } = await this.#perform(call, target);
    return { id, result: new Reader(bytes), resource: handle && new Resource(this, handle) };
  }

  /**
   * @param {Call} call
   * @param {Handle | undefined} target
   */
  async #perform(call, target) {
    const { signal, timeoutMs } = call.options ?? {};
    const request = call.request instanceof Promise ? await call.request : call.request;
    const lane = call.lane && this.#lanes[call.lane];
    const turn = lane?.enter(signal, timeoutMs || this.#timeoutMs);
    if (turn) await turn;
    try {
      throwIfAborted(signal);
      if (this.closing.aborted && !call.finishes) throw closedError();
      return await this.#runJob(call, target, request ?? NOTHING);
    } finally {
      lane?.leave();
    }
  }

  /**
   * @param {Call} call
   * @param {Handle | undefined} target
   * @param {Writer} request
   */
  async #runJob(call, target, request) {
    const { operation, options = {}, finishes } = call;
    // Questions arrive in the asynchronous context of whoever first imported the package.
    const answer = call.answer && AsyncResource.bind(call.answer);
    /** @type {unknown[]} */
    const thrown = [];
    const job = new Job(operation, target, options.timeoutMs ?? 0, request.bytes, (question) => {
      if (!answer || this.closing.aborted) return job.answer();
      call.answering = answer(new Reader(question)).then(
        (reply) => job.answer((reply ?? NOTHING).bytes),
        (error) => {
          thrown.push(error);
          job.answer();
        },
      );
    });
    const unwatchSignal = onAbort(options.signal, () => job.cancel());
    const unwatchClose = onAbort(finishes ? undefined : this.closing, () => {
      job.cancel();
      job.answer();
    });
    const outcome = await job.outcome;
    unwatchSignal();
    unwatchClose();
    this.#addCost(outcome);
    if (outcome.status === "ok") return outcome;
    if (outcome.status !== "cancelled") throw errorOf(outcome);
    if (thrown.length > 0) throw thrown[0];
    throw options.signal?.aborted ? abortError(options.signal) : closedError();
  }

  /** @param {Outcome} outcome */
  #addCost({ cost }) {
    this.cost.requests += cost.requests;
    this.cost.readUnits += cost.readUnits;
    this.cost.writeUnits += cost.writeUnits;
  }

  /**
   * Keeps the store open until `work` has settled.
   * @template T
   * @param {Promise<T>} work
   */
  track(work) {
    const forget = () => this.#pending.delete(work);
    this.#pending.add(work);
    work.then(forget, forget);
    return work;
  }

  /** @param {Handle | undefined} handle */
  async closeHandle(handle) {
    await this.#perform({ operation: "close", finishes: true }, handle);
  }

  close() {
    return (this.#closed ??= this.#drainAndClose());
  }

  async #drainAndClose() {
    this.#closing.abort();
    while (this.#pending.size > 0) await Promise.allSettled(this.#pending);
    await this.closeHandle(this.#handle);
  }
}

/** A cursor, transaction or subscription. It closes when its store does, if not before. */
export class Resource {
  #session;
  #handle;
  #unwatch;
  /** @type {Promise<unknown>} */
  #lastCall = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  #closed;

  /**
   * @param {Session} session
   * @param {Handle} handle
   */
  constructor(session, handle) {
    this.#session = session;
    this.#handle = handle;
    this.#unwatch = onAbort(session.closing, () => this.abandon());
    if (session.closing.aborted) this.abandon();
  }

  /**
   * The previous call must have settled.
   * @param {Call} call
   */
  async call(call) {
    if (this.#closed) throw closedError();
    const reply = this.#session.call(call, this.#handle);
    this.#lastCall = reply.catch(() => {});
    return (await reply).result;
  }

  close() {
    this.#unwatch();
    return (this.#closed ??= this.#session.track(
      this.#lastCall.then(() => this.#session.closeHandle(this.#handle)),
    ));
  }

  /** Closes it with nobody to wait, or to hear of a failure. */
  abandon() {
    this.close().catch(() => {});
  }
}
