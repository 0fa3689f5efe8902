// The life of an open store. It keeps the library's rules for handles: one call at a time on a
// cursor, transaction or subscription, no call after a close, and the store closed last.
import { AsyncResource } from "node:async_hooks";

import { abortError, onAbort, throwIfAborted, unlessAborted } from "./abort.js";
import { defaultTimeoutMs, Job } from "./addon.js";
import * as errors from "./errors.js";
import { KeyedSemaphores } from "./keyed-semaphores.js";
import { Schemas } from "./schemas.js";
import { Semaphore } from "./semaphore.js";
import { Reader, Writer } from "./wire.js";

/**
 * @import { Handle, Outcome } from "./addon.js"
 * @import { CallOptions } from "./check.js"
 *
 * @typedef {object} Call
 * @property {string} operation
 * @property {Writer} [request]
 * @property {CallOptions} [options]
 * @property {keyof typeof WIDTHS} [semaphore] without one it starts at once
 * @property {string[]} [keys] it first waits for the semaphore of each
 * @property {boolean} [finishes] closing the store waits for it, rather than cancels it
 * @property {(question: Reader) => Promise<{ bytes: Buffer } | void>} [answer]
 * @property {boolean} [abortsAnswer] an abort ends the call without waiting for `answer`
 * @property {boolean} [idlesWhileAsking] the process may end while `answer` is pending
 * @property {(result: Reader) => object} [details] the fields that a failure's error gets
 * @property {(result: Reader) => void} [onResult] gets the result, however the call ends
 * @property {Meter} [meter] set by a metered view of the session
 * @property {Promise<void>} [answering] set by the session: the latest run of `answer`
 *
 * @typedef {{ id: number, result: Reader, attempts: number, resource?: Resource }} Reply
 */

// Kinds of call wait apart, so that writers stuck behind a lock hold up no reader, and a decision
// can use the store. A commit or a close may be what the steps of other transactions wait for.
const WIDTHS = {
  write: 128,
  read: 32,
  decide: 64,
  fold: 32,
  sql: 64,
  follow: 8,
  step: 32,
  commit: 64,
  close: 16,
  maintain: 4,
};

const ERROR_CLASSES = new Map(
  Object.values(errors)
    .filter((kind) => typeof kind === "function") // in CommonJS there is also a `default`
    .filter(
      (kind) => kind !== errors.TallyError && !(kind.prototype instanceof errors.InvalidError),
    )
    .map((kind) => [String(new kind().status), kind]),
);

const NOTHING = new Writer();

export const closedError = () => new errors.ClosedError("the store is closed");

/**
 * @param {string} status
 * @param {string} message
 */
export const errorFor = (status, message) =>
  new (ERROR_CLASSES.get(status) ?? errors.TallyError)(message || "out of memory");

/**
 * @param {Outcome} outcome
 * @param {Call} call
 */
function errorOf({ status, message, bytes }, { operation, options, details }) {
  const error = errorFor(status, message);
  if (details) Object.assign(error, bytes.length > 0 && details(new Reader(bytes)));
  else if (status === "conflict") Object.assign(error, new Reader(bytes).conflict());
  if (status === "damaged" && operation === "check") {
    Object.assign(error, { problems: new Reader(bytes).strings() });
  }
  if (status === "outcome_unknown" && options?.signal?.aborted) error.cause = options.signal.reason;
  return error;
}

/** Adds up what calls have cost. */
export class Meter {
  cost = { requests: 0, readUnits: 0, writeUnits: 0 };
  attempts = 0;

  /** @param {Outcome} outcome */
  add({ cost, attempts }) {
    this.cost.requests += cost.requests;
    this.cost.readUnits += cost.readUnits;
    this.cost.writeUnits += cost.writeUnits;
    this.attempts = Math.max(this.attempts, attempts, 1);
  }
}

export class Session {
  total = new Meter();

  /** @type {Handle | undefined} */
  #handle;
  #semaphores = Object.fromEntries(
    Object.entries(WIDTHS).map(([name, width]) => [name, new Semaphore(width)]),
  );
  #keyed = new KeyedSemaphores();
  #closing = new AbortController();
  /** Aborts as soon as the store begins to close. */
  closing = this.#closing.signal;
  /** @type {Promise<void> | undefined} */
  #closed;
  /** @type {Set<Promise<unknown>>} */
  #pending = new Set();

  /** @param {CallOptions & { schemas?: unknown, onReport?: unknown }} options */
  constructor({ timeoutMs, schemas, onReport } = {}) {
    this.timeoutMs = timeoutMs || defaultTimeoutMs;
    this.schemas = new Schemas(schemas);
    this.onReport = onReport;
  }

  /**
   * A view whose calls, and those on what they open, also count on `meter`. It has the public
   * fields, `open` and `call`.
   * @param {Meter} meter
   * @returns {Session}
   */
  metered(meter) {
    const view = Object.create(this);
    view.open = (/** @type {Call} */ call) => this.open({ meter, ...call });
    view.call = (/** @type {Call} */ call) => this.call({ meter, ...call });
    return view;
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
      const signal = call.abortsAnswer ? call.options?.signal : undefined;
      if (call.answering) await unlessAborted(call.answering, signal).catch(() => {});
    }
  }

  /**
   * @param {Call} call
   * @param {Handle | undefined} target
   */
  async #reply(call, target) {
    const { id, bytes, handle, attempts } = await this.#perform(call, target);
    const resource = handle && new Resource(this, handle, call.meter);
    return { id, result: new Reader(bytes), attempts, resource };
  }

  /**
   * @param {Call} call
   * @param {Handle | undefined} target
   */
  async #perform(call, target) {
    const { signal, timeoutMs } = call.options ?? {};
    if (this.#needsValidation(call.request)) {
      await unlessAborted(this.schemas.validate(call.request.writtenEvents()), signal);
    }
    const semaphores = this.#keyed.of(call.keys ?? []);
    if (call.semaphore) semaphores.push(this.#semaphores[call.semaphore]);
    // A close that gave up would leave its handle open.
    const queueMs = call.operation === "close" ? Infinity : timeoutMs || this.timeoutMs;
    const releases = [];
    try {
      for (const semaphore of semaphores) {
        const permit = semaphore.acquire(signal, queueMs);
        releases.push(permit instanceof Promise ? await permit : permit);
      }
      throwIfAborted(signal);
      if (this.closing.aborted && !call.finishes) throw closedError();
      return await this.#runJob(call, target, call.request ?? NOTHING);
    } finally {
      for (const release of releases) release();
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
    const answer = call.answer && AsyncResource.bind(this.#validating(call.answer));
    /** @type {unknown[]} */
    const thrown = [];
    const job = new Job(operation, target, options.timeoutMs ?? 0, request.bytes, (question) => {
      if (!answer || this.closing.aborted) return job.answer();
      if (call.abortsAnswer && options.signal?.aborted) return job.answer();
      if (call.idlesWhileAsking) job.idle();
      call.answering = answer(new Reader(question)).then(
        (reply) => job.answer((reply ?? NOTHING).bytes),
        (error) => {
          thrown.push(error);
          job.answer();
        },
      );
    });
    const unwatchSignal = onAbort(options.signal, () => {
      job.cancel();
      if (call.abortsAnswer) job.answer();
    });
    const unwatchClose = onAbort(finishes ? undefined : this.closing, () => {
      job.cancel();
      job.answer();
    });
    const outcome = await job.outcome;
    unwatchSignal();
    unwatchClose();
    this.total.add(outcome);
    call.meter?.add(outcome);
    if (outcome.bytes.length > 0) call.onResult?.(new Reader(outcome.bytes));
    if (outcome.status === "ok") return outcome;
    if (outcome.status !== "cancelled") throw errorOf(outcome, call);
    if (thrown.length > 0) throw thrown[0];
    throw options.signal?.aborted ? abortError(options.signal) : closedError();
  }

  /**
   * Every event on its way to the library, in a request or an answer, comes by here.
   * @param {unknown} message
   * @returns {message is Writer}
   */
  #needsValidation(message) {
    return this.schemas.areGiven && message instanceof Writer && message.hasEvents;
  }

  /** @param {NonNullable<Call["answer"]>} answer */
  #validating(answer) {
    return async (/** @type {Reader} */ question) => {
      const reply = await answer(question);
      if (this.#needsValidation(reply)) await this.schemas.validate(reply.writtenEvents());
      return reply;
    };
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

  /**
   * @param {Handle | undefined} handle
   * @param {number} [timeoutMs] bounds the clean-up
   * @param {Meter} [meter]
   */
  async closeHandle(handle, timeoutMs, meter) {
    const options = { timeoutMs };
    await this.#perform(
      { operation: "close", options, finishes: true, semaphore: "close", meter },
      handle,
    );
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
  #meter;
  #unwatch;
  /** @type {Promise<unknown>} */
  #lastCall = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  #closed;

  /**
   * @param {Session} session
   * @param {Handle} handle
   * @param {Meter | undefined} meter
   */
  constructor(session, handle, meter) {
    this.#meter = meter;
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
    const reply = this.#session.call({ meter: this.#meter, ...call }, this.#handle);
    this.#lastCall = reply.catch(() => {});
    return (await reply).result;
  }

  /** @param {number} [timeoutMs] */
  close(timeoutMs) {
    this.#unwatch();
    return (this.#closed ??= this.#session.track(
      this.#lastCall.then(() => this.#session.closeHandle(this.#handle, timeoutMs, this.#meter)),
    ));
  }

  /** Closes it with nobody to wait, or to hear of a failure. */
  abandon() {
    this.close().catch(() => {});
  }
}
