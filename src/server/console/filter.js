// Which events a view is about: in its URL, and as a form.
import { Problem } from "./api.js";
import { sample } from "./cost.js";
import { field, fill, form, h } from "./dom.js";
import { visible } from "./format.js";
import { go, urlOf } from "./parts.js";

/** @typedef {Omit<import("./snippets.js").Read, "backwards" | "limit">} Filter */

const MOST_SUGGESTIONS = 500;

/**
 * @param {URLSearchParams} parameters
 * @param {string} name
 */
export function positionIn(parameters, name) {
  const text = parameters.get(name);
  if (!text) return undefined;
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new Problem("invalid", `"${name}" must be a position, not "${text}"`);
}

/**
 * @param {URLSearchParams} parameters
 * @returns {Filter}
 */
export const filterIn = (parameters) => ({
  type: parameters.getAll("type").filter(Boolean),
  tag: parameters.getAll("tag").filter(Boolean),
  since: parameters.get("since") || undefined,
  until: parameters.get("until") || undefined,
  after: positionIn(parameters, "after"),
  before: positionIn(parameters, "before"),
});

/** @param {Filter} filter */
export const isEverything = (filter) =>
  Object.values(filter)
    .flat()
    .every((value) => value === undefined);

/**
 * The console shows times in UTC and without a zone, so it takes them so too.
 * @param {string} text
 */
const timeOf = (text) =>
  text
    .trim()
    .replace(
      /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?$/,
      (_, day, minute, second = ":00") => `${day}T${minute}${second}Z`,
    );

/**
 * Once it is entered, it suggests the commonest types that the summary has.
 * @param {AbortSignal} signal
 */
function typeField(signal) {
  const list = h("datalist", { id: "types" });
  const label = field("Type", { name: "type", placeholder: "Add a type", list: list.id });
  async function suggest() {
    const { types } = await sample(signal).catch(() => ({ types: {} })); // typing still works
    const sorted = Object.entries(types).sort(([, one], [, other]) => other - one);
    fill(
      list,
      sorted.slice(0, MOST_SUGGESTIONS).map(([value]) => h("option", { value })),
    );
  }
  label.addEventListener("focusin", suggest, { once: true });
  return [label, list];
}

/**
 * @param {Filter} filter
 * @param {{ order?: string }} kept what else the view's URL has
 * @param {AbortSignal} signal
 */
export function filterForm(filter, kept, signal) {
  /** @param {(name: string) => string} typed */
  function apply(typed) {
    const changed = {
      type: [...new Set([...filter.type, typed("type").trim()])],
      tag: [...new Set([...filter.tag, typed("tag").trim()])],
      since: timeOf(typed("since")),
      until: timeOf(typed("until")),
      after: typed("after").trim(),
      before: typed("before").trim(),
    };
    go(urlOf("events", { ...changed, ...kept }));
  }
  /**
   * @param {"type" | "tag"} kind
   * @param {string} words
   */
  const chosen = (kind, words) =>
    filter[kind].length > 0 && [
      h("span", { class: "muted" }, words),
      filter[kind].map((name) => {
        const others = filter[kind].filter((other) => other !== name);
        const href = urlOf("events", { ...filter, [kind]: others, ...kept });
        const label = `Remove the ${kind} ${name}`;
        return h("a", { class: "tag chosen", href, "aria-label": label }, visible(name));
      }),
    ];
  const position = { inputmode: "numeric", pattern: "\\s*\\d*\\s*", title: "A position" };
  return form(
    "card filter",
    apply,
    typeField(signal),
    field("Tag", { name: "tag", placeholder: "Add a tag" }),
    field("Since (UTC)", { name: "since", value: filter.since, placeholder: "YYYY-MM-DD" }),
    field("Until (UTC)", { name: "until", value: filter.until, placeholder: "YYYY-MM-DD hh:mm" }),
    field("After", {
      name: "after",
      value: filter.after?.toString(),
      placeholder: "Position",
      ...position,
    }),
    field("Before", {
      name: "before",
      value: filter.before?.toString(),
      placeholder: "Position",
      ...position,
    }),
    h("button", { id: "apply", class: "primary" }, "Apply"),
    !isEverything(filter) &&
      h(
        "div",
        { class: "tags" },
        chosen("type", filter.type.length > 1 ? "Any of the types" : "Type"),
        chosen("tag", filter.tag.length > 1 ? "All of the tags" : "Tag"),
        h("a", { href: urlOf("events") }, "Clear all"),
      ),
  );
}
