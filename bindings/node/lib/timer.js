// setTimeout fires at once if it is given more than this.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * @param {number} ms
 * @param {() => void} fire
 * @returns {() => void} stops the timer
 */
export function startTimer(ms, fire) {
  const timer = setTimeout(fire, Math.min(ms, LONGEST_TIMER_MS));
  return () => clearTimeout(timer);
}
