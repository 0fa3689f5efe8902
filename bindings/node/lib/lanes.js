// Keeps the deciders of one hot entity from taking every thread. They would only wait there for
// their turns, so all but a few wait here instead, in a lane for each item of their queries.
import { Semaphore } from "./semaphore.js";

const WIDTH = 32;
// Those in a lane may all be stuck in their callbacks, even on a decision that waits behind them.
const STALL_MS = 500;

export class Lanes {
  /** @type {Map<string, { semaphore: Semaphore, users: number }>} */
  #byName = new Map();

  /**
   * @param {string[]} names
   * @returns {Pick<Semaphore, "acquire">[]} in one order for all callers, so that none deadlock
   */
  named(names) {
    return [...new Set(names)].sort().map((name) => ({
      acquire: (signal, timeoutMs) => this.#acquire(name, signal, timeoutMs),
    }));
  }

  /**
   * @param {string} name
   * @param {AbortSignal | undefined} signal
   * @param {number} timeoutMs
   */
  #acquire(name, signal, timeoutMs) {
    const lane = this.#byName.get(name) ?? { semaphore: new Semaphore(WIDTH, STALL_MS), users: 0 };
    const permit = lane.semaphore.acquire(signal, timeoutMs);
    this.#byName.set(name, lane);
    lane.users++;
    const leave = () => --lane.users === 0 && this.#byName.delete(name);
    const leaving = (/** @type {() => void} */ release) => () => {
      release();
      leave();
    };
    if (!(permit instanceof Promise)) return leaving(permit);
    permit.catch(leave);
    return permit.then(leaving);
  }
}
