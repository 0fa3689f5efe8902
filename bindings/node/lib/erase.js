// Erasure, and what it asks of iterators that hold a page of events.
import * as check from "./check.js";
import { InvalidError } from "./errors.js";
import { Writer } from "./wire.js";

/**
 * @import { Call, Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

/**
 * @param {Session} session
 * @param {unknown} query
 * @param {unknown} given
 */
export async function erase(session, query, given) {
  const options = check.options(given, "fields", "untag", "yes");

  // Leaving a list out erases more than any list does.
  for (const name of ["fields", "untag"]) {
    if (options[name] !== undefined && check.list(options[name], name).length === 0) {
      throw new InvalidError(`${name} is empty; name some, or leave it out`);
    }
  }
  const request = new Writer()
    .query(query)
    .strings("field", options.fields)
    .strings("tag", options.untag)
    .number(check.flag(options.yes, "yes"));
  const call = { operation: "erase", request, options };
  const { result } = await session.call({ ...call, semaphore: "maintain" });
  return { matched: result.number(), erased: result.number() };
}

/**
 * Tells whether a page may hold events that have been erased since it was fetched. It goes by the
 * time of day, since the monotonic clock may stand still while the machine is frozen.
 */
export class Freshness {
  #erasures;
  #askedMs;
  #trustMs;

  /**
   * @param {ReturnType<Reader["freshness"]>} ofPage
   * @param {number} askedMs when the page was asked for
   */
  constructor({ erasures, trustMs }, askedMs) {
    this.#erasures = erasures;
    this.#askedMs = askedMs;
    this.#trustMs = trustMs;
  }

  /** Whether `renew` must come before the page's next event. */
  get isDue() {
    const ageMs = Date.now() - this.#askedMs;
    return ageMs < 0 || ageMs >= this.#trustMs;
  }

  /**
   * False if the rest of the page must be read again.
   * @param {(call: Call) => Promise<{ result: Reader }>} call
   */
  async renew(call) {
    const askedMs = Date.now();
    const { erasures, trustMs } = (await call({ operation: "renewFreshness" })).result.freshness();
    this.#askedMs = askedMs;
    this.#trustMs = trustMs;
    return erasures === this.#erasures;
  }
}
