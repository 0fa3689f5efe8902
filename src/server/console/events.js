// A page of the events that match a filter.
import { encode, get, read } from "./api.js";
import { acceptSearch } from "./cost.js";
import { fill, h } from "./dom.js";
import { eventTable } from "./event.js";
import { filterForm, filterIn, isEverything, positionIn } from "./filter.js";
import { counted, visible } from "./format.js";
import { empty, heading, later, linkButton, snippetCard, urlOf } from "./parts.js";
import { readSnippets } from "./snippets.js";

/**
 * @import { StoredEvent, Visit } from "./api.js"
 * @import { Filter } from "./filter.js"
 * @import { Read } from "./snippets.js"
 */

export const PAGE_EVENTS = 50;

/** The last search by time whose cost was accepted, so that its other pages need not ask. */
let accepted = "";

/**
 * A page starts at one end of the log, just `below` a position, or just `above` one.
 * @param {Filter} filter
 * @param {URLSearchParams} parameters
 * @returns {Read}
 */
function pageOf(filter, parameters) {
  const [below, above] = [positionIn(parameters, "below"), positionIn(parameters, "above")];
  const page = { ...filter, backwards: parameters.get("order") !== "oldest", limit: PAGE_EVENTS };
  if (below !== undefined) {
    return { ...page, before: Math.min(below, filter.before ?? below), backwards: true };
  }
  if (above !== undefined) {
    return { ...page, after: Math.max(above, filter.after ?? 0), backwards: false };
  }
  return page;
}

/**
 * A count may read every match, so only an embedded store makes it unasked.
 * @param {Visit} visit
 * @param {Filter} filter
 */
function total(visit, filter) {
  const place = h("div", { class: "total", role: "status" });
  const count = () =>
    later(fill(place, "Counting…"), visit.signal, async () => {
      await acceptSearch(place, visit, filter, { what: "Counting may read", verb: "Count" });
      const { count } = await get("count", { ...filter, no_wait: true }, visit.signal);
      return [counted(count, "event")];
    });
  if (visit.status.engine === "embedded") return count();
  return fill(place, h("button", { click: count }, "Count them"));
}

/**
 * What may have been misunderstood, of the filters that are set.
 * @param {Filter} filter
 */
const rulesOf = ({ type, tag, since, until, after, before }) =>
  [
    type.length + tag.length > 0 && "Types and tags must match exactly, capitals too.",
    tag.length > 1 && "An event needs all of the tags.",
    (since || until) && "Times are in UTC, and a date means the start of that day.",
    since && until && "For one whole day, set Until to the next.",
    (after ?? before) !== undefined && "After and Before leave out the positions that they name.",
  ]
    .filter(Boolean)
    .join(" ");

/**
 * @param {Visit} visit
 * @param {Filter} filter
 * @param {Read} page
 * @param {string | undefined} order
 */
async function results(visit, filter, page, order) {
  /** @type {StoredEvent[]} */
  const events = [];
  await read({ ...page, limit: PAGE_EVENTS + 1 }, visit.signal, (event) => events.push(event));
  const hasMore = events.splice(PAGE_EVENTS).length > 0;
  const isFirst = !visit.parameters.has("below") && !visit.parameters.has("above");
  const { head, last_position: last } = visit.status;
  const unfinished =
    last > head &&
    h(
      "p",
      { class: "muted" },
      `An append above ${head} is unfinished, so later events may be missing.`,
    );
  if (events.length === 0) {
    const advice = !isFirst
      ? h("a", { href: urlOf("events", { ...filter, order }) }, "Go to the first page")
      : isEverything(filter)
        ? "Follow live to see them as they come."
        : rulesOf(filter);
    const title =
      isFirst && isEverything(filter) ? "The store has no events yet" : "No events match";
    return [empty(title, h("p", {}, advice), unfinished)];
  }
  events.sort((one, other) => (one.position - other.position) * (order ? 1 : -1));
  const positions = events.map(({ position }) => position);
  const [hasOlder, hasNewer] = page.backwards ? [hasMore, !isFirst] : [!isFirst, hasMore];
  const older = hasOlder && urlOf("events", { ...filter, order, below: Math.min(...positions) });
  const newer = hasNewer && urlOf("events", { ...filter, order, above: Math.max(...positions) });
  function turns() {
    const buttons = [linkButton("Newer", newer), linkButton("Older", older)];
    return (
      (newer || older) && h("div", { class: "actions turns" }, order ? buttons.reverse() : buttons)
    );
  }
  const reversed = urlOf("events", { ...filter, order: order ? undefined : "oldest" });
  const bar = h(
    "div",
    { class: "bar" },
    isFirst && !hasMore
      ? h("div", { class: "total" }, counted(events.length, "event"))
      : total(visit, filter),
    h("a", { id: "order", href: reversed }, order ? "Show newest first" : "Show oldest first"),
    turns(),
  );
  const again = turns();
  if (again) for (const button of again.children) button.removeAttribute("id");
  return [unfinished, h("section", { class: "card flush" }, bar, eventTable(events)), again];
}

/** @param {Visit} visit */
export async function eventsView(visit) {
  const filter = filterIn(visit.parameters);
  const page = pageOf(filter, visit.parameters);
  const order = visit.parameters.get("order") === "oldest" ? "oldest" : undefined;
  const body = h("div", { class: "stack" }, h("p", { class: "muted" }, "Reading…"));
  later(body, visit.signal, async () => {
    if ((filter.since || filter.until) && accepted !== encode(filter)) {
      await acceptSearch(body, visit, filter, {
        what: "A search by time may read",
        verb: "Search",
      });
      accepted = encode(filter);
    }
    return results(visit, filter, page, order);
  });
  const { type, tag } = filter;
  return [
    heading(
      tag.length === 1 ? `Timeline of ${visible(tag[0])}` : "Events",
      tag.length > 0 && linkButton("Related entities", urlOf("related", { tag })),
      linkButton("Follow live", urlOf("live", { type, tag })),
    ),
    filterForm(filter, { order }, visit.signal),
    snippetCard(readSnippets(page)),
    body,
  ];
}
