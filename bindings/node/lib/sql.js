// Users' SQL transactions. The library drives the attempts; addon/sql.c describes its questions.
import { hasSql } from "./addon.js";
import * as check from "./check.js";
import { ClosedError, DeclinedError, InvalidError, UnsupportedError } from "./errors.js";
import { errorFor } from "./session.js";
import { decoderFor, encode } from "./sql-values.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 * @typedef {{ request: Writer, take: (result: Reader) => void, reject: (error: unknown) => void }} Step
 */

const REPORT = { begun: 0, result: 1, failure: 2 };
const STEP = { commit: 0, rollback: 1, execute: 2, add: 3, current: 4, delete: 5, list: 6 };

const endedError = () => new ClosedError("the transaction has ended");

/** @param {string} sqlState */
const stateField = (sqlState) => (sqlState ? { sqlState } : {});

export function requireSqlEngine() {
  if (!hasSql) throw new UnsupportedError("the sql engine was left out of this build");
}

/** One run of the user's function: the queue of its steps, and how it ended. */
class Attempt {
  /** @type {unknown} */
  result;
  /** @type {{ error: unknown } | undefined} What the function threw, or else the first failure. */
  failure;

  /** @type {Step[]} */
  #steps = [];
  #taken = 0;
  /** @type {Step | undefined} */
  #running;
  #hasEnded = false;
  #returnedEarly = false;
  #wake = () => {};

  /** @param {(tx: api.SqlTransaction) => unknown} work */
  async run(work) {
    try {
      this.result = await work(transactionOn(this));
    } catch (error) {
      this.failure = { error };
    }
    this.#hasEnded = true;
    this.#returnedEarly = this.#running !== undefined || this.#steps.length > 0;
    this.#wake();
  }

  /**
   * @template T
   * @param {() => Writer} write
   * @param {(result: Reader) => T} read
   * @returns {Promise<T>}
   */
  enqueue(write, read) {
    if (this.#hasEnded) return Promise.reject(endedError());
    const outcome = new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure.error);
      const fail = (/** @type {unknown} */ error) => {
        this.failure ??= { error };
        reject(error);
      };
      try {
        this.#steps.push({
          request: write(),
          take: (result) => resolve(read(result)),
          reject: fail,
        });
        this.#wake();
      } catch (error) {
        fail(error);
      }
    });
    outcome.catch(() => {}); // the transaction reports the failure of a step that nobody awaits
    return outcome;
  }

  /**
   * Ends the running step.
   * @param {number} report
   * @param {Reader} question
   */
  settle(report, question) {
    const step = /** @type {Step} */ (this.#running);
    this.#running = undefined;
    try {
      if (report === REPORT.result) return step.take(question);
      const error = errorFor(question.string(), question.string());
      step.reject(Object.assign(error, stateField(question.string())));
    } catch (error) {
      step.reject(error);
    }
  }

  /** Waits for what the library should do next. */
  async nextRequest() {
    for (;;) {
      if (this.failure) this.#rejectSteps(this.failure.error);
      if (this.#taken < this.#steps.length) {
        this.#running = this.#steps[this.#taken++];
        if (this.#taken === this.#steps.length) this.#taken = this.#steps.length = 0;
        return this.#running.request;
      }
      // The steps that would have followed these are missing. A step's own failure says more.
      if (this.#returnedEarly) this.failure ??= { error: check.unawaitedError() };
      if (this.#hasEnded) return new Writer().number(this.failure ? STEP.rollback : STEP.commit);
      await new Promise((resolve) => (this.#wake = () => resolve(undefined)));
    }
  }

  /**
   * After an abort or a close the function may still be running.
   * @param {unknown} error
   */
  abandon(error) {
    this.failure ??= { error };
    this.#rejectSteps(error);
  }

  /** @param {unknown} error */
  #rejectSteps(error) {
    this.#running?.reject(error);
    for (const step of this.#steps.splice(0).slice(this.#taken)) step.reject(error);
    this.#running = undefined;
    this.#taken = 0;
  }
}

/**
 * @param {unknown} statement
 * @param {unknown} given
 */
function writeStatement(statement, given = []) {
  const values = check.list(given, "the values");
  const request = new Writer().number(STEP.execute).string(statement, "the statement");
  request.number(values.length);
  for (const [index, value] of values.entries()) {
    const what = `$${index + 1}`;
    request.optionalString(value === null ? undefined : encode(value, what), what);
  }
  return request;
}

/**
 * @param {Reader} result
 * @returns {api.SqlResult<any>}
 */
function readRows(result) {
  const fields = Array.from({ length: result.number() }, () => ({
    name: result.string(),
    decode: decoderFor(result.number()),
  }));
  const columns = fields.map(({ name }) => name);
  const repeated = columns.find((name, index) => columns.indexOf(name) < index);
  if (repeated !== undefined) {
    throw new InvalidError(`two columns are named "${repeated}", and a row holds one: use AS`);
  }
  const rows = Array.from({ length: result.number() }, () =>
    Object.fromEntries(
      fields.map(({ name, decode }) => [name, result.flag() ? decode(result.string()) : null]),
    ),
  );
  return { rows, columns, rowCount: result.number() || rows.length };
}

/**
 * @param {Attempt} attempt
 * @returns {api.SqlTransaction}
 */
function transactionOn(attempt) {
  const readValue = (/** @type {Reader} */ result) => result.int64();
  return {
    query: (statement, values) =>
      attempt.enqueue(() => writeStatement(statement, values), readRows),
    counter(name) {
      const named = (/** @type {number} */ step) =>
        new Writer().number(step).string(name, "a counter's name");
      return {
        name,
        next: (/** @type {unknown} */ by, /** @type {unknown} */ options = undefined) =>
          attempt.enqueue(
            () => named(STEP.add).increment(check.increment(by, options).change),
            readValue,
          ),
        current: () => attempt.enqueue(() => named(STEP.current), readValue),
        delete: () =>
          attempt.enqueue(
            () => named(STEP.delete),
            () => {},
          ),
      };
    },
    counters(options) {
      const write = () =>
        new Writer()
          .number(STEP.list)
          .string(check.onlyOptions(options, "prefix").prefix ?? "", "prefix");
      return attempt.enqueue(write, (result) => readRows(result).rows);
    },
  };
}

/**
 * @param {Session} session
 * @param {unknown} work
 * @param {unknown} given
 * @returns {Promise<any>}
 */
async function transaction(session, work, given) {
  requireSqlEngine();
  const options = check.options(given, "retryOnConflict", "maxAttempts");
  const run = check.callable(work, "the transaction's work");
  const request = new Writer()
    .number(check.flag(options.retryOnConflict, "retryOnConflict"))
    .number(check.optionalWhole(options.maxAttempts, "maxAttempts", 1));
  let attempt = new Attempt();
  const answer = (/** @type {Reader} */ question) => {
    const report = question.number();
    if (report === REPORT.begun) {
      attempt = new Attempt();
      attempt.run(run);
    } else {
      attempt.settle(report, question);
    }
    return attempt.nextRequest();
  };
  try {
    await session.call({
      operation: "sqlTransact",
      request,
      options,
      answer,
      abortsAnswer: true,
      semaphore: "sql",
      details: (result) => stateField(result.string()),
    });
    return attempt.result;
  } catch (error) {
    // The library says "declined" when it has rolled back on request, and has no cause of its own.
    const cause = error instanceof DeclinedError && attempt.failure ? attempt.failure.error : error;
    attempt.abandon(cause);
    throw cause;
  }
}

/**
 * @param {Session} session
 * @returns {api.Sql}
 */
export const sqlOn = (session) => ({
  transaction: (work, options) => transaction(session, work, options),
  async simulateConflict(given) {
    requireSqlEngine();
    await session.call({ operation: "sqlSimulateConflict", options: check.options(given) });
  },
});
