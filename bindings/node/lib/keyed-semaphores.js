// Keeps the deciders of one hot entity from taking every thread. They would only wait there for
// their turns, so all but a few wait here instead, at a semaphore for each item of their queries.
import { Semaphore } from "./semaphore.js";

const WIDTH = 32;
// Those that hold one may all be stuck in their callbacks, even on a decision that waits behind them.
const STALL_MS = 500;

export class KeyedSemaphores {
  /** @type {Map<string, { semaphore: Semaphore, users: number }>} */
  #byKey = new Map();

  /**
   * @param {string[]} keys
   * @returns {Pick<Semaphore, "acquire">[]} in one order for all callers, so that none deadlock
   */
  of(keys) {
    return [...new Set(keys)].sort().map((key) => ({
      acquire: (signal, timeoutMs) => this.#acquire(key, signal, timeoutMs),
    }));
  }

  /**
   * @param {string} key
   * @param {AbortSignal | undefined} signal
   * @param {number} timeoutMs
   */
  #acquire(key, signal, timeoutMs) {
    const entry = this.#byKey.get(key) ?? { semaphore: new Semaphore(WIDTH, STALL_MS), users: 0 };
    const permit = entry.semaphore.acquire(signal, timeoutMs);
    this.#byKey.set(key, entry);
    entry.users++;
    const leave = () => --entry.users === 0 && this.#byKey.delete(key);
    const leaving = (/** @type {() => void} */ release) => () => {
      release();
      leave();
    };
    if (!(permit instanceof Promise)) return leaving(permit);
    permit.catch(leave);
    return permit.then(leaving);
  }
}
