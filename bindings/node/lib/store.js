import { append, transaction } from "./append.js";
import * as check from "./check.js";
import { decide, fold } from "./decide.js";
import { erase } from "./erase.js";
import { count, Read, stats, Subscription } from "./read.js";
import { checkpoint, counter, lastPosition, listCheckpoints, listCounters } from "./registers.js";
import { reported, withReports } from "./report.js";
import { run } from "./runner.js";
import { Session } from "./session.js";
import { sqlOn } from "./sql.js";
import { exportStore, importStore } from "./transfer.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @typedef {(...given: unknown[]) => unknown} Call
 */

/**
 * The store's calls. Each gets its report and its span by standing here.
 * @param {Session} session
 * @satisfies {(session: Session) => Partial<Record<keyof api.Store, Call>>}
 */
const callsOn = (session) => {
  /**
   * @param {string} operation
   * @param {"read" | "maintain"} semaphore
   * @param {check.CallOptions} options
   * @param {Writer} [request]
   */
  const ask = async (operation, semaphore, options, request) =>
    (await session.call({ operation, semaphore, options, request })).result;

  return {
    append: (input, options) => append(session, input, options),
    transaction: (work, options) => transaction(session, work, options),
    read: (query, options) => new Read(session, query, options),
    async readAll(query, options) {
      const read = new Read(session, query, options);
      const events = [];
      for await (const event of read) events.push(event);
      return { events, head: Number(read.head) };
    },
    count: (query, options) => count(session, query, options),
    stats: (options) => stats(session, options),
    head: async (options) => (await ask("head", "read", check.options(options))).number(),
    lastPosition: (options) => lastPosition(session, options),
    subscribe: (query, options) => new Subscription(session, query, options),
    decide: (projections, propose, options) => decide(session, projections, propose, options),
    fold: (projections, options) => fold(session, projections, options),
    run: (runner) => run(session, runner),
    counters: (options) => listCounters(session, options),
    checkpoints: (options) => listCheckpoints(session, options),
    export: (options) => exportStore(session, options),
    import: (source, options) => importStore(session, source, options),
    async check(given) {
      const options = check.options(given, "rebuildIndex");
      const request = new Writer().number(check.flag(options.rebuildIndex, "rebuildIndex"));
      const result = await ask("check", "maintain", options, request);
      return { events: result.number(), head: result.number() };
    },
    erase: (query, options) => erase(session, query, options),
    clearSnapshots: async (options) =>
      (await ask("clearSnapshots", "maintain", check.options(options))).number(),
    async recover(options) {
      const result = await ask("recover", "maintain", check.options(options));
      return {
        appendsSettled: result.number(),
        transactionsCleaned: result.number(),
        itemsRemoved: result.number(),
        locksReleased: result.number(),
      };
    },
  };
};

/**
 * @param {Session} session
 * @returns {Record<keyof api.Store, unknown>}
 */
function storeOn(session) {
  return {
    ...withReports(session, "", callsOn),
    counter: (/** @type {string} */ name) =>
      withReports(session, "counter.", (view) => counter(view, name)),
    checkpoint: (/** @type {string} */ name) =>
      withReports(session, "checkpoint.", (view) => checkpoint(view, name)),
    sql: withReports(session, "sql.", sqlOn),
    get cost() {
      return { ...session.total.cost };
    },
    close: () => session.close(),
    [Symbol.asyncDispose]: () => session.close(),
  };
}

/**
 * @param {unknown} url
 * @param {unknown} [given]
 */
export async function open(url, given) {
  const options = check.options(given, "initialize", "mustExist", "acceptLoss", "schemas");
  const request = new Writer()
    .string(check.location(url), "the store's URL")
    .number(options.timeoutMs ?? 0)
    .number(check.flag(options.initialize, "initialize"))
    .number(check.flag(options.mustExist, "mustExist"))
    .number(check.flag(options.acceptLoss, "acceptLoss"));
  const session = new Session(options);
  await reported(session, "open", options, (view) =>
    view.open({ operation: "open", request, options }),
  );
  return /** @type {api.Store} */ (storeOn(session));
}
