import { append, transaction } from "./append.js";
import * as check from "./check.js";
import { decide, run } from "./project.js";
import { Read, Subscription } from "./read.js";
import { checkpoint, counter, lastPosition, listCheckpoints, listCounters } from "./registers.js";
import { Session } from "./session.js";
import { sqlOn } from "./sql.js";
import { exportStore, importStore } from "./transfer.js";
import { Writer } from "./wire.js";

/** @import * as api from "../types/index.js" */

/**
 * @param {Session} session
 * @returns {api.Store}
 */
function storeOn(session) {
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
    head: async (options) => (await ask("head", "read", check.options(options))).number(),
    lastPosition: (options) => lastPosition(session, options),
    subscribe: (query, options) => new Subscription(session, query, options),
    decide: (projections, propose, options) => decide(session, projections, propose, options),
    run: (runner) => run(session, runner),
    counter: (name) => counter(session, name),
    counters: (options) => listCounters(session, options),
    checkpoint: (name) => checkpoint(session, name),
    checkpoints: (options) => listCheckpoints(session, options),
    sql: sqlOn(session),
    export: (options) => exportStore(session, options),
    import: (source, options) => importStore(session, source, options),
    async check(given) {
      const options = check.options(given, "rebuildIndex");
      const request = new Writer().number(check.flag(options.rebuildIndex, "rebuildIndex"));
      const result = await ask("check", "maintain", options, request);
      return { events: result.number(), head: result.number() };
    },
    async recover(options) {
      const result = await ask("recover", "maintain", check.options(options));
      return {
        appendsSettled: result.number(),
        transactionsCleaned: result.number(),
        itemsRemoved: result.number(),
        locksReleased: result.number(),
      };
    },
    get cost() {
      return { ...session.cost };
    },
    close: () => session.close(),
    [Symbol.asyncDispose]: () => session.close(),
  };
}

/** @type {typeof api.open} */
export async function open(url, given) {
  const options = check.options(given, "initialize", "mustExist", "acceptLoss");
  const request = new Writer()
    .string(check.location(url), "the store's URL")
    .number(options.timeoutMs ?? 0)
    .number(check.flag(options.initialize, "initialize"))
    .number(check.flag(options.mustExist, "mustExist"))
    .number(check.flag(options.acceptLoss, "acceptLoss"));
  const session = new Session(options.timeoutMs);
  await session.open({ operation: "open", request, options });
  return storeOn(session);
}
