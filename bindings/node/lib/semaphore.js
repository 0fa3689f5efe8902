// Bounds the threads that one kind of call takes, and shares them fairly.
//
// JavaScript does not say who is calling, so the calls made in one turn of the event loop count as
// one caller's: a batch. Two rules keep a greedy caller from starving the others.
//
// 1. Waiting batches take turns, so a call does not queue behind the whole of an earlier batch.
// 2. The running calls may all be blocked, on a lock or in a callback. So a batch that has waited
//    with none of its calls running may start one beyond the width, up to OVERFLOW of them.
import { abortError, onAbort, throwIfAborted } from "./abort.js";
import { BusyError } from "./errors.js";
import { startTimer } from "./timer.js";

const OVERFLOW = 512;
const OVERFLOW_AFTER_MS = 50;

/** A queue from which any item can also be deleted in constant time. @template T */
class Queue {
  /** @type {Set<T>} */
  items = new Set();
  // A new iterator for each item would have to skip all that were deleted before it.
  /** @type {Iterator<T> | undefined} */
  #front;

  /** The queue must not be empty. @returns {T} */
  shift() {
    const item = (this.#front ??= this.items.values()).next().value;
    this.items.delete(item);
    return item;
  }
}

class Batch {
  running = 0;
  /** @type {Queue<() => void>} */
  waiting = new Queue();
}

/** @typedef {() => void} Release */

export class Semaphore {
  #width;
  #running = 0;
  /** @type {Batch | undefined} */
  #current;
  /** @type {Queue<Batch>} those with calls that wait */
  #batches = new Queue();
  #isOverflowScheduled = false;

  #stallMs;
  #releases = 0;

  /**
   * @param {number} width
   * @param {number} [stallMs] rule 2 then holds only once no call has ended for so long
   */
  constructor(width, stallMs) {
    this.#stallMs = stallMs;
    this.#width = width;
  }

  /**
   * Gives a promise only if the caller must wait.
   * @param {AbortSignal | undefined} signal
   * @param {number} timeoutMs
   * @returns {Release | Promise<Release>}
   */
  acquire(signal, timeoutMs) {
    throwIfAborted(signal);
    if (!this.#current) process.nextTick(() => (this.#current = undefined));
    const batch = (this.#current ??= new Batch());
    if (this.#running < this.#width) return this.#admit(batch);

    return new Promise((resolve, reject) => {
      /** @param {Error} [error] */
      const stopWaiting = (error) => {
        batch.waiting.items.delete(stopWaiting);
        if (batch.waiting.items.size === 0) this.#batches.items.delete(batch);
        stopTimer();
        unwatch();
        if (error) reject(error);
        else resolve(this.#admit(batch));
      };
      const stopTimer = startTimer(timeoutMs, () =>
        stopWaiting(new BusyError(`timed out after ${timeoutMs} ms behind other calls`)),
      );
      const unwatch = onAbort(signal, () => stopWaiting(abortError(signal)));
      batch.waiting.items.add(stopWaiting);
      this.#batches.items.add(batch);
      this.#scheduleOverflow();
    });
  }

  /** @param {Batch} batch */
  #admit(batch) {
    this.#running++;
    batch.running++;
    return () => {
      this.#running--;
      this.#releases++;
      batch.running--;
      if (this.#running < this.#width && this.#batches.items.size > 0) {
        const next = this.#batches.shift();
        this.#batches.items.add(next);
        next.waiting.shift()();
      } else if (batch.running === 0 && batch.waiting.items.size > 0) {
        batch.waiting.shift()(); // it keeps its place beyond the width
      }
    };
  }

  #scheduleOverflow() {
    if (this.#isOverflowScheduled) return;
    this.#isOverflowScheduled = true;
    const releases = this.#releases;
    setTimeout(() => {
      const isMoving = this.#stallMs !== undefined && this.#releases > releases;
      for (const batch of isMoving ? [] : this.#batches.items) {
        if (this.#running >= this.#width + OVERFLOW) break;
        if (batch.running === 0) batch.waiting.shift()();
      }
      this.#isOverflowScheduled = false;
      if (this.#batches.items.size > 0) this.#scheduleOverflow();
    }, this.#stallMs ?? OVERFLOW_AFTER_MS).unref();
  }
}
