// The retry loop of tally_sql_transact, for a transaction on the user's own driver.
import { setTimeout as sleep } from "node:timers/promises";

import { abortError, throwIfAborted } from "../abort.js";
import * as check from "../check.js";
import { BusyError, ConflictError, InvalidError, OutcomeUnknownError } from "../errors.js";
import { unfinishedCallOn } from "./counter.js";
import { connectionOf, onlyClientOf, sqlStateOf, transactOn } from "./drivers.js";

const DEFAULT_TIMEOUT_MS = 60_000;
const LONGEST_PAUSE_MS = 200;

const CONFLICT = /^(40001|40P01|OC00[01])$/;

/** Any other failure of a commit, DSQL's "server unavailable" among them, may have committed. */
const ROLLED_BACK = /^(40001|40P01|OC00[01]|0A|22|23|42|54|55P03|P0|25P03)/;

/**
 * Two transactions at once on one client would become one.
 * @type {WeakSet<object>}
 */
const busyClients = new WeakSet();

/**
 * Runs `work`, and throws unless it has left the transaction fit to commit.
 * @param {(tx: unknown) => unknown} work
 * @param {unknown} tx
 */
async function runToEnd(work, tx) {
  const connection = connectionOf(tx);
  const earlier = unfinishedCallOn(connection);
  const result = await work(tx);
  if (![undefined, earlier].includes(unfinishedCallOn(connection))) throw check.unawaitedError();
  if (connection.isOutsideTransaction()) {
    throw new InvalidError("withRetry ends the transaction; its function may not");
  }
  return result;
}

/**
 * @param {import("./drivers.js").Transact} transact
 * @param {(tx: unknown) => unknown} work
 * @param {number} maxAttempts 0 for any number
 * @param {check.CallOptions} options
 */
async function retry(transact, work, maxAttempts, { signal, timeoutMs = DEFAULT_TIMEOUT_MS }) {
  const deadline = performance.now() + timeoutMs;
  for (let attempt = 1; ; attempt++) {
    throwIfAborted(signal);
    const progress = { isCommitting: false, isLost: false };
    try {
      return await transact(async (tx) => {
        const result = await runToEnd(work, tx);
        throwIfAborted(signal);
        return result;
      }, progress);
    } catch (cause) {
      const sqlState = sqlStateOf(cause);
      if (progress.isCommitting && !ROLLED_BACK.test(sqlState)) {
        throw new OutcomeUnknownError(`the transaction may have committed: ${cause}`, { cause });
      }
      const isConflict = CONFLICT.test(sqlState);
      if (!isConflict && (!progress.isLost || attempt === maxAttempts)) throw cause;
      if (attempt === maxAttempts) {
        const error = new ConflictError(`a rival won in each of ${attempt} attempts`, { cause });
        throw Object.assign(error, { sqlState });
      }
      const pauseMs = Math.random() * Math.min(2 ** attempt, LONGEST_PAUSE_MS);
      if (performance.now() + pauseMs >= deadline) {
        throw new BusyError(`timed out after ${timeoutMs} ms and ${attempt} attempts`, { cause });
      }
      await sleep(pauseMs, undefined, { signal }).catch(() => Promise.reject(abortError(signal)));
    }
  }
}

/**
 * @param {unknown} db
 * @param {unknown} work
 * @param {unknown} [given]
 */
export async function withRetry(db, work, given) {
  const options = check.options(given, "maxAttempts");
  const maxAttempts = check.optionalWhole(options.maxAttempts, "maxAttempts", 1);
  const run = check.callable(work, "the transaction's work");
  const transact = transactOn(db);
  const client = onlyClientOf(db);
  if (client && busyClients.has(client)) {
    throw new InvalidError("this client is in another withRetry: give a pool for several at once");
  }
  if (client) busyClients.add(client);
  try {
    return await retry(transact, run, maxAttempts, options);
  } finally {
    if (client) busyClients.delete(client);
  }
}
