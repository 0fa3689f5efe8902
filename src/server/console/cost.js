// DynamoDB bills what is read, so nothing there goes through the log before its cost is accepted.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, number } from "./format.js";

/**
 * @import { Stats, Status, Visit } from "./api.js"
 * @import { Filter } from "./filter.js"
 */

const READ_UNIT_BYTES = 4096;
const KEY_BYTES = 60; // of an item, of which each small append has one
const DOLLARS_A_UNIT = 0.125 / 1e6;
const SAMPLE_EVENTS = 100;

/** A search extends the summary after passing over one in so many of the events that it lacks. */
const WASTED_SHARE = 16;

/** About what a page of events costs. */
const UNASKED_UNITS = 100;

/** @param {Status} status */
export const isBilled = (status) => status.engine === "dynamodb";

/**
 * The summary as far as it has come, and a few events further.
 * @param {AbortSignal} signal
 * @returns {Promise<Stats>}
 */
export const sample = (signal) => get("stats", { limit: SAMPLE_EVENTS, no_wait: true }, signal);

/**
 * Resolves once reading so many positions is accepted, or at once if that is cheap.
 * @param {HTMLElement} place for the question
 * @param {object} scan
 * @param {string} scan.what
 * @param {string} scan.verb
 * @param {number} scan.positions
 * @param {number} [scan.lookups] events that the index leads to, of which each may cost a whole unit
 * @param {Stats} scan.stats
 * @param {string} scan.note
 * @returns {Promise<void>}
 */
export function acceptCost(place, { what, verb, positions, lookups = 0, stats, note }) {
  const eventBytes = KEY_BYTES + stats.bytes / Math.max(stats.events, 1);
  const units = lookups + Math.ceil((positions * eventBytes) / READ_UNIT_BYTES);
  if (units <= UNASKED_UNITS) return Promise.resolve();
  const dollars = units * DOLLARS_A_UNIT;
  const price = dollars < 0.01 ? "less than $0.01" : `about $${dollars.toFixed(2)}`;
  return new Promise((resolve) => {
    const accept = () => resolve(void fill(place, h("p", { class: "muted" }, "Reading…")));
    const question = h(
      "div",
      { class: "card cost" },
      h("h2", {}, "This reads the DynamoDB table"),
      h(
        "p",
        {},
        `${what} up to ${counted(positions, "event")}: about `,
        h("strong", {}, `${number(units)} read units`),
        `, or ${price} on demand in us-east-1. ${note}`,
      ),
      h("p", { class: "muted" }, `Estimated from the size of ${counted(stats.events, "event")}.`),
      h("button", { class: "primary", click: accept }, verb),
    );
    fill(place, question);
  });
}

/**
 * The most events that the index can give for a filter.
 * @param {Filter} filter
 * @param {Stats} stats
 * @param {number} lacking how many positions the summary has not seen
 */
function mostIndexed({ type, tag }, { types }, lacking) {
  if (type.length === 0) return tag.length === 0 ? 0 : Infinity;
  const chosen = Object.entries(types).filter(([name]) => type.includes(name));
  return chosen.reduce((sum, [, events]) => sum + events, Math.max(lacking, 0));
}

/**
 * The same for a search. At worst it reads all between its bounds, or extends the summary.
 * @param {HTMLElement} place
 * @param {Visit} visit
 * @param {Filter} filter
 * @param {{ what: string, verb: string }} words
 */
export async function acceptSearch(place, { status, signal }, filter, words) {
  if (!isBilled(status)) return;
  const { after = 0, before = Infinity } = filter;
  const stats = await sample(signal);
  const end = Math.min(status.last_position, before - 1);
  const [within, lacking] = [end - after, end - stats.head];
  const positions = within * WASTED_SHARE >= lacking ? Math.max(within, lacking) : within;
  const lookups = Math.min(within, mostIndexed(filter, stats, lacking));
  const note = "The index and the overview's summary usually spare most of that.";
  await acceptCost(place, { ...words, positions, lookups, stats, note });
}
