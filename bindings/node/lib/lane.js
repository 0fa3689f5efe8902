import { abortError, onAbort, throwIfAborted } from "./abort.js";
import { BusyError } from "./errors.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Lets a number of calls run at a time, each on its thread. The rest wait here, in order. */
export class Lane {
  #free;
  /** @type {Set<() => void>} */
  #waiting = new Set();
  // A new iterator for each call would have to skip all that were deleted before it.
  #line = this.#waiting.values();

  /** @param {number} width */
  constructor(width) {
    this.#free = width;
  }

  /**
   * Gives a promise only if the caller must wait.
   * @param {AbortSignal | undefined} signal
   * @param {number} timeoutMs
   * @returns {Promise<void> | undefined}
   */
  enter(signal, timeoutMs) {
    throwIfAborted(signal);
    if (this.#free > 0) {
      this.#free--;
      return undefined;
    }
    return new Promise((resolve, reject) => {
      /** @param {Error} [error] */
      const stopWaiting = (error) => {
        this.#waiting.delete(stopWaiting);
        clearTimeout(timer);
        unwatch();
        if (error) reject(error);
        else resolve();
      };
      const timer = setTimeout(
        () => stopWaiting(new BusyError(`timed out after ${timeoutMs} ms behind other calls`)),
        Math.min(timeoutMs, LONGEST_TIMER_MS),
      );
      const unwatch = onAbort(signal, () => stopWaiting(abortError(signal)));
      this.#waiting.add(stopWaiting);
    });
  }

  leave() {
    if (this.#waiting.size > 0) this.#line.next().value?.();
    else this.#free++;
  }
}
