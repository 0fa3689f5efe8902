// The entities that one shares events with: the other tags on its events, by kind.
import { Problem, read } from "./api.js";
import { isBilled } from "./cost.js";
import { fill, h, table } from "./dom.js";
import { filterIn } from "./filter.js";
import { counted, number, visible } from "./format.js";
import { empty, heading, later, linkButton, snippetCard, tagLink, urlOf } from "./parts.js";
import { readSnippets } from "./snippets.js";

/** @import { Visit } from "./api.js" */

const MOST_KINDS = 50;
const MOST_OF_A_KIND = 100;

/**
 * @param {Map<string, number>} shared
 * @param {string[]} own
 */
function cards(shared, own) {
  /** @type {Map<string, [string, number][]>} */
  const kinds = new Map();
  for (const entry of [...shared].sort(([, one], [, other]) => other - one)) {
    const kind = /^([^=:]+)[=:]/.exec(entry[0])?.[1] ?? "Other tags";
    if (!kinds.get(kind)?.push(entry)) kinds.set(kind, [entry]);
  }
  /** @param {[string, number]} entry */
  function row([tag, count]) {
    const href = urlOf("events", { tag: [...own, tag], order: "oldest" });
    const link = h(
      "a",
      { href, "aria-label": `${counted(count, "event")} with ${tag}` },
      number(count),
    );
    return h("tr", {}, h("td", {}, tagLink(tag)), h("td", { class: "number" }, link));
  }
  const shown = [...kinds].slice(0, MOST_KINDS).map(([kind, entries]) => {
    const more = entries.length - MOST_OF_A_KIND;
    return h(
      "section",
      { class: "card flush" },
      h(
        "div",
        { class: "bar" },
        h("h2", {}, visible(kind)),
        h("span", { class: "muted" }, number(entries.length)),
      ),
      table("", ["Tag", "#Shared events"], entries.slice(0, MOST_OF_A_KIND).map(row)),
      more > 0 && h("p", { class: "bar muted" }, `and ${number(more)} more`),
    );
  });
  const rest = kinds.size - shown.length;
  return h("div", { class: "columns" }, shown, rest > 0 && `and ${counted(rest, "more kind")}`);
}

/** @param {Visit} visit */
export async function relatedView({ parameters, signal, status }) {
  const { tag } = filterIn(parameters);
  if (tag.length === 0) throw new Problem("invalid", "This view needs a tag.");
  const step = { type: [], tag, backwards: true, limit: isBilled(status) ? 100 : 2000 };
  /** @type {Map<string, number>} */
  const shared = new Map();
  let events = 0;
  /** @type {number | undefined} */
  let before;
  const body = h("div", { class: "stack" }, h("p", { class: "muted" }, "Reading…"));

  /** @returns {Promise<import("./dom.js").Children>} */
  async function readOn() {
    const full = events + step.limit;
    await read({ ...step, before }, signal, ({ tags, position }) => {
      events++;
      before = position;
      for (const one of tags) if (!tag.includes(one)) shared.set(one, (shared.get(one) ?? 0) + 1);
    });
    const more = h(
      "button",
      { click: () => later(fill(body, "Reading…"), signal, readOn) },
      `Read ${number(step.limit)} more`,
    );
    const from = `From ${events === full ? "the newest" : "all of"} its ${counted(events, "event")}`;
    return [
      h("div", { class: "actions" }, h("span", { class: "muted" }, from), events === full && more),
      shared.size > 0
        ? cards(shared, tag)
        : empty(events > 0 ? "Its events have no other tags" : "No event has this tag"),
    ];
  }
  return [
    heading(
      `Related to ${visible(tag.join(" and "))}`,
      linkButton("Timeline", urlOf("events", { tag, order: "oldest" })),
    ),
    snippetCard(readSnippets(step)),
    later(body, signal, readOn),
  ];
}
