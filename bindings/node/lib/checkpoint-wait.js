// Waits for checkpoints. tally_checkpoint_wait would hold a thread for each wait, so that enough of
// them would starve the rest. Here they hold none, and those for one checkpoint share their polls.
import { setTimeout } from "node:timers/promises";

import { abortError, onAbort, throwIfAborted } from "./abort.js";
import { BusyError } from "./errors.js";
import { closedError } from "./session.js";
import { startTimer } from "./timer.js";

/**
 * @import { CallOptions } from "./check.js"
 * @import { Session } from "./session.js"
 * @typedef {(options: CallOptions) => Promise<number>} Get
 * @typedef {{ position: number, end: (error?: unknown) => void }} Wait
 */

const SHORTEST_POLL_MS = 1;
const LONGEST_POLL_MS = 100;

/** Polls one checkpoint for as long as anybody waits for it. */
class Poller {
  /** @type {Set<Wait>} */
  waits = new Set();
  stopping = new AbortController();
  pauseMs = SHORTEST_POLL_MS;
  reached = 0;

  /** @param {Get} get */
  async run(get) {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      try {
        await setTimeout(this.pauseMs, undefined, { signal });
        this.pauseMs = Math.min(this.pauseMs * 2, LONGEST_POLL_MS);
        this.reached = await get({ signal });
        for (const wait of this.waits) if (wait.position <= this.reached) wait.end();
      } catch (error) {
        // Each wait has a timeout of its own.
        if (!(error instanceof BusyError)) for (const wait of this.waits) wait.end(error);
      }
    }
  }
}

/** @type {WeakMap<AbortSignal, Map<string, Poller>>} by what all views of a session share */
const pollersOf = new WeakMap();

/**
 * @param {Session} session
 * @param {{ name: string, get: Get }} checkpoint
 * @param {number} position
 * @param {CallOptions} options
 * @returns {Promise<void>}
 */
export async function waitForCheckpoint(session, { name, get }, position, options) {
  const timeoutMs = options.timeoutMs || session.timeoutMs;
  const deadline = performance.now() + timeoutMs;
  const reached = await get(options);
  if (reached >= position) return;
  throwIfAborted(options.signal);
  if (session.closing.aborted) throw closedError();

  const pollers = pollersOf.get(session.closing) ?? new Map();
  /** @type {Poller} */
  const poller = pollers.get(name) ?? new Poller();
  pollersOf.set(session.closing, pollers.set(name, poller));
  poller.reached = reached;
  poller.pauseMs = SHORTEST_POLL_MS;
  return new Promise((resolve, reject) => {
    /** @type {Wait} */
    const wait = {
      position,
      end(error) {
        undos.forEach((undo) => undo());
        poller.waits.delete(wait);
        if (poller.waits.size === 0) {
          pollers.delete(name);
          poller.stopping.abort();
        }
        if (error) reject(error);
        else resolve();
      },
    };
    const undos = [
      onAbort(options.signal, () => wait.end(abortError(options.signal))),
      onAbort(session.closing, () => wait.end(closedError())),
      startTimer(Math.max(deadline - performance.now(), 0), () => {
        const state = `checkpoint "${name}" is at ${poller.reached}, short of ${position}`;
        wait.end(new BusyError(`timed out after ${timeoutMs} ms: ${state}`));
      }),
    ];
    if (poller.waits.add(wait).size === 1) void poller.run(get);
  });
}
