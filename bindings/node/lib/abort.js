import { AbortError } from "./errors.js";

/**
 * Many calls may share a signal, and Node warns of a leak at its eleventh listener. So each signal
 * gets one listener, for all of them.
 * @type {WeakMap<AbortSignal, Set<() => void>>}
 */
const reactionsOf = new WeakMap();

/** @param {AbortSignal} signal */
function watch(signal) {
  /** @type {Set<() => void>} */
  const reactions = new Set();
  reactionsOf.set(signal, reactions);
  signal.addEventListener("abort", () => reactions.forEach((react) => react()), { once: true });
  return reactions;
}

/**
 * Calls `react` if the signal aborts from now on, until the function that it returns is called.
 * @param {AbortSignal | undefined} signal
 * @param {() => void} react
 * @returns {() => void}
 */
export function onAbort(signal, react) {
  const reactions = signal && (reactionsOf.get(signal) ?? watch(signal));
  reactions?.add(react);
  return () => reactions?.delete(react);
}

/** @param {AbortSignal | undefined} signal */
export const abortError = (signal) =>
  new AbortError("the call was aborted", { cause: signal?.reason });

/** @param {AbortSignal | undefined} signal */
export function throwIfAborted(signal) {
  if (signal?.aborted) throw abortError(signal);
}

/**
 * Waits for `work`, but not beyond an abort.
 * @template T
 * @param {T} work
 * @param {AbortSignal | undefined} signal
 * @param {() => Error} makeError
 * @returns {Promise<Awaited<T>>}
 */
export const unlessAborted = (work, signal, makeError = () => abortError(signal)) =>
  new Promise((resolve, reject) => {
    const unwatch = onAbort(signal, () => reject(makeError()));
    Promise.resolve(work).then(resolve, reject).finally(unwatch);
    // Work that has already failed says more than the abort.
    if (signal?.aborted) queueMicrotask(() => reject(makeError()));
  });
