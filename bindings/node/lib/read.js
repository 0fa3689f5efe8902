// Reads and subscriptions: async iterators over pages of events.
import { types } from "node:util";

import { onAbort, throwIfAborted } from "./abort.js";
import { hold, release, wakers } from "./addon.js";
import * as check from "./check.js";
import { Freshness } from "./erase.js";
import { AbortError, ClosedError } from "./errors.js";
import { closedError } from "./session.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Call, Resource, Session } from "./session.js"
 * @typedef {AsyncGenerator<api.StoredEvent, undefined>} Events
 */

/**
 * Closes what an iterator held if the program dropped it unfinished.
 * @type {FinalizationRegistry<() => void>}
 */
const dropped = new FinalizationRegistry((abandon) => abandon());

/**
 * Made out here, so that the function holds nothing of the iterator.
 * @param {Resource | undefined} resource
 */
const abandoning = (resource) => () => resource?.abandon();

/**
 * Every position and count is a safe integer, so all bounds beyond those mean the same.
 * @param {unknown} value
 * @param {string} what
 */
function boundOf(value, what) {
  const isInteger = typeof value === "bigint" || Number.isInteger(value);
  const highest = Number.MAX_SAFE_INTEGER;
  return isInteger && Number(value) > highest ? highest + 1 : check.optionalWhole(value, what);
}

/**
 * The numbers and flags of tally_read_options, in their order.
 * @param {Record<string, unknown>} options
 */
function rangeOf({ after, before, limit, backwards, noWait }) {
  const most = boundOf(limit, "limit");
  return {
    after: boundOf(after, "after"),
    // To the library 0 means no bound. Below 1 there is nothing either.
    before: before === undefined ? 0 : Math.max(boundOf(before, "before"), 1),
    limit: most,
    headOnly: limit !== undefined && most === 0,
    backwards: check.flag(backwards, "backwards"),
    noWait: check.flag(noWait, "noWait"),
  };
}

/**
 * @typedef {ReturnType<typeof rangeOf>} Range
 * @param {Range} range
 * @param {{ taken: number, last: number, head: number }} progress which leaves some of it
 * @returns {Range}
 */
const restOf = (range, { taken, last, head }) => ({
  ...range,
  after: range.backwards ? range.after : last,
  before: range.backwards ? last : head + 1,
  limit: Math.max(range.limit - taken, 0),
  noWait: false,
});

const READ_OPTIONS = ["after", "before", "since", "until", "limit", "backwards", "noWait"];

/**
 * @param {unknown} time
 * @param {string} what
 */
function textOf(time, what) {
  if (time === undefined || typeof time === "string") return time;
  if (types.isDate(time) && !Number.isNaN(time.getTime())) return time.toISOString();
  throw check.refuse(what, "a valid Date or a string", time);
}

/**
 * The part of a read's request that stays the same if it is read again.
 * @param {unknown} query
 * @param {Record<string, unknown>} options
 */
const selectionOf = (query, { since, until }) =>
  new Writer()
    .optionalQuery(query)
    .optionalString(textOf(since, "since"), "since")
    .optionalString(textOf(until, "until"), "until");

/**
 * @param {Session} session
 * @param {unknown} query
 * @param {unknown} given
 */
export async function count(session, query, given) {
  const options = check.options(given, ...READ_OPTIONS);
  const request = selectionOf(query, options);
  for (const field of Object.values(rangeOf(options))) request.number(field);
  const { result } = await session.call({
    operation: "count",
    request,
    options,
    semaphore: "read",
  });
  return result.number();
}

/**
 * @param {Session} session
 * @param {unknown} given
 * @returns {Promise<api.Stats>}
 */
export async function stats(session, given) {
  const options = check.options(given, "limit", "noWait");
  const request = new Writer()
    .number(check.optionalWhole(options.limit, "limit", 1))
    .number(check.flag(options.noWait, "noWait"));
  const { result } = await session.call({
    operation: "stats",
    request,
    options,
    semaphore: "read",
  });
  const { period_seconds: periodSeconds, ...rest } = JSON.parse(result.string());
  return { ...rest, periodSeconds };
}

/** @implements {api.Read} */
export class Read {
  /** @type {number | undefined} */
  #head;
  #events;

  /**
   * @param {Session} session
   * @param {unknown} query
   * @param {unknown} given
   */
  constructor(session, query, given) {
    const options = check.options(given, ...READ_OPTIONS, "raw");
    const raw = check.flag(options.raw, "raw");
    this.#events = this.#fetch(session, selectionOf(query, options), rangeOf(options), {
      options,
      raw,
    });
  }

  /**
   * After an erasure it reads what is left again.
   * @param {Session} session
   * @param {Writer} query
   * @param {Range} range
   * @param {{ options: check.CallOptions, raw: boolean }} how
   * @returns {Events}
   */
  async *#fetch(session, query, range, { options, raw }) {
    /** @param {Call} call */
    const ask = (call) => session.call({ ...call, options, semaphore: "read" });
    let head;
    reading: for (;;) {
      const request = new Writer().written(query);
      for (const field of Object.values(range)) request.number(field);
      let askedMs = Date.now();
      const first = await ask({ operation: "read", request });
      const cursor = first.resource;
      if (cursor) dropped.register(this, abandoning(cursor));
      try {
        let page = first.result.page(raw);
        let [taken, last] = [0, 0];
        for (;;) {
          head = range.backwards ? (head ?? page.position) : page.position;
          const freshness = new Freshness(page.freshness, askedMs);
          for (const event of page.events) {
            throwIfAborted(options.signal);
            if (event !== page.events[0] && freshness.isDue && !(await freshness.renew(ask))) {
              range = restOf(range, { taken, last, head });
              continue reading;
            }
            taken++;
            last = event.position;
            yield raw ? event : session.schemas.read(event);
          }
          if (page.isLast || !cursor) break reading;
          askedMs = Date.now();
          const more = await cursor.call({ operation: "readMore", options, semaphore: "read" });
          page = more.page(raw);
        }
      } finally {
        await cursor?.close();
      }
    }
    this.#head = head;
  }

  get head() {
    return this.#head;
  }

  next() {
    return this.#events.next();
  }

  return() {
    return this.#events.return(undefined);
  }

  [Symbol.asyncIterator]() {
    return this;
  }
}

/** Remembers a notification that nobody was waiting for. */
class Wakeup {
  #isPending = false;
  #wake = () => {};

  notify = () => {
    this.#isPending = true;
    this.#wake();
  };

  async wait() {
    if (!this.#isPending) {
      hold();
      await new Promise((resolve) => (this.#wake = () => resolve(undefined)));
      release();
    }
    this.#isPending = false;
  }
}

/**
 * Notifies `wakeup` of news of the subscription, and of any reason to end it.
 * @param {Wakeup} wakeup
 * @param {number} id
 * @param {Resource} resource
 * @param {(AbortSignal | undefined)[]} signals
 * @returns {() => void} undoes that, and closes the subscription
 */
function connect(wakeup, id, resource, signals) {
  wakers.set(id, wakeup.notify);
  const unwatches = signals.map((signal) => onAbort(signal, () => wakeup.notify()));
  return () => {
    if (wakers.get(id) === wakeup.notify) wakers.delete(id);
    unwatches.forEach((unwatch) => unwatch());
    resource.abandon();
  };
}

/** @implements {api.Subscription} */
export class Subscription {
  #position;
  #events;
  #session;
  #options;
  #raw;
  #onCaughtUp;
  #isInCallback = false;
  #ending = new AbortController();

  /**
   * @param {Session} session
   * @param {unknown} query
   * @param {unknown} given
   */
  constructor(session, query, given) {
    this.#session = session;
    this.#options = check.options(given, "after", "raw", "onCaughtUp");
    this.#raw = check.flag(this.#options.raw, "raw");
    this.#onCaughtUp = check.optionalCallable(this.#options.onCaughtUp, "onCaughtUp");
    this.#position = check.optionalWhole(this.#options.after, "after");
    this.#events = this.#follow(new Writer().optionalQuery(query));
  }

  /**
   * @param {Writer} query
   * @returns {Events}
   */
  async *#follow(query) {
    if (this.#session.closing.aborted) throw closedError();
    try {
      while (this.#goesOn())
        yield* this.#listen(new Writer().written(query).number(this.#position));
    } catch (error) {
      const isEnding = error instanceof AbortError || error instanceof ClosedError;
      if (!isEnding || this.#goesOn()) throw error;
    }
  }

  /**
   * Ends with the subscription, or when an erasure has outdated a page.
   * @param {Writer} request
   * @returns {Events}
   */
  async *#listen(request) {
    const reply = await this.#call(this.#session, { operation: "subscribe", request });
    const resource = /** @type {Resource} */ (reply.resource);
    const wakeup = new Wakeup();
    const signals = [this.#options.signal, this.#session.closing, this.#ending.signal];
    const disconnect = connect(wakeup, reply.id, resource, signals);
    dropped.register(this, disconnect);
    try {
      for (let isFresh = true; isFresh && this.#goesOn();) {
        const askedMs = Date.now();
        const taken = await this.#call(resource, { operation: "take" });
        const page = { ...taken.page(this.#raw), isCaughtUp: taken.flag() };
        isFresh = yield* this.#deliver(page, new Freshness(page.freshness, askedMs), wakeup);
      }
    } finally {
      disconnect();
      await resource.close();
    }
  }

  /**
   * Gives up when the subscription ends, since the call may be waiting for a lost server.
   * @template T
   * @param {{ call(call: Call): Promise<T> }} target
   * @param {Call} call
   */
  async #call(target, call) {
    const { signal, timeoutMs } = this.#options;
    throwIfAborted(signal);
    const unwatch = onAbort(signal, () => this.#ending.abort());
    const options = { signal: this.#ending.signal, timeoutMs };
    return target.call({ ...call, options, semaphore: "follow" }).finally(unwatch);
  }

  /**
   * @param {{ events: api.StoredEvent[], isLast: boolean, position: number,
   *   isCaughtUp: boolean }} page
   * @param {Freshness} freshness
   * @param {Wakeup} wakeup
   * @returns {AsyncGenerator<api.StoredEvent, boolean>} whether it came to the page's end
   */
  async *#deliver(page, freshness, wakeup) {
    for (const stored of page.events) {
      if (!this.#goesOn()) return false;
      if (stored !== page.events[0] && freshness.isDue) {
        if (!(await freshness.renew((call) => this.#call(this.#session, call)))) return false;
      }
      const event = this.#raw ? stored : await this.#session.schemas.read(stored);
      this.#position = event.position;
      yield event;
    }
    this.#position = page.position;
    if (page.isLast && this.#goesOn()) {
      // The pages may have run out at an unfinished append, with acknowledged events beyond it.
      const onCaughtUp = page.isCaughtUp ? this.#onCaughtUp : undefined;
      if (onCaughtUp) this.#onCaughtUp = undefined;
      this.#isInCallback = onCaughtUp !== undefined;
      await onCaughtUp?.();
      this.#isInCallback = false;
      await wakeup.wait();
    }
    return true;
  }

  #goesOn() {
    throwIfAborted(this.#options.signal);
    return !this.#ending.signal.aborted && !this.#session.closing.aborted;
  }

  get position() {
    return this.#position;
  }

  next() {
    return this.#events.next();
  }

  /** @returns {ReturnType<Events["return"]>} */
  async return() {
    this.#ending.abort();
    const ended = this.#events.return(undefined);
    // The end waits for the callback, which may itself be waiting for this.
    return this.#isInCallback ? { done: true, value: undefined } : ended;
  }

  async close() {
    await this.return();
  }

  [Symbol.asyncIterator]() {
    return this;
  }
}
