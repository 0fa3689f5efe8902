// One event: as a row, and opened.
import { read } from "./api.js";
import { h, table } from "./dom.js";
import { ago, bytes, time, visible } from "./format.js";
import { layOut } from "./json.js";
import {
  copyButton,
  empty,
  eventLink,
  heading,
  linkButton,
  snippetCard,
  tagLink,
  typeLink,
  urlOf,
} from "./parts.js";
import { readSnippets } from "./snippets.js";

/** @import { StoredEvent, Visit } from "./api.js" */

const PREVIEW_CHARACTERS = 200;
const DUMPED_BYTES = 4096;
const LINKED_POSITIONS = 200;

/** @param {string} base64 */
const sizeOf = (base64) => Math.floor((base64.replace(/=*$/, "").length * 3) / 4);

/**
 * Offsets, hexadecimal and ASCII.
 * @param {string} base64
 */
function dump(base64) {
  const content = atob(base64).slice(0, DUMPED_BYTES);
  const lines = [];
  for (let at = 0; at < content.length; at += 16) {
    const part = content.slice(at, at + 16);
    const codes = [...part].map((one) => one.charCodeAt(0).toString(16).padStart(2, "0"));
    const ascii = part.replace(/[^ -~]/g, ".");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${codes.join(" ").padEnd(47)}  ${ascii}`);
  }
  if (sizeOf(base64) > DUMPED_BYTES) lines.push("… and more, which the event's JSON has");
  return h("pre", { class: "dump", tabindex: "0" }, lines.join("\n"));
}

/** @param {StoredEvent} event the record of an erasure, or a user's event of that type */
function erasedLinks({ data }) {
  const positions = JSON.parse(data ?? "null")?.positions;
  if (!Array.isArray(positions) || !positions.every(Number.isSafeInteger)) return false;
  const links = positions.slice(0, LINKED_POSITIONS).map((one) => [eventLink(one), " "]);
  return h("p", {}, "It names the events ", links, positions.length > links.length && "…");
}

/** @param {StoredEvent} event */
function payload(event) {
  const { data, base64, metadata, erased } = event;
  const title = base64 === undefined ? "Data" : `Data: binary, ${bytes(sizeOf(base64))}`;
  const copy = copyButton(() => event.text, "Copy as JSON");
  return h(
    "div",
    { class: "stack payload" },
    erased &&
      h(
        "p",
        { class: "erased-note" },
        "An erasure has removed some or all of what this event held.",
      ),
    event.type === "tally.Erased" && erasedLinks(event),
    h("div", { class: "title" }, h("h2", {}, title), copy),
    data !== undefined && layOut(data),
    base64 && dump(base64),
    data === undefined && base64 === undefined && h("p", { class: "muted" }, "None"),
    metadata !== undefined && [h("h2", {}, "Metadata"), layOut(metadata)],
  );
}

/** @param {StoredEvent} event */
function preview({ data, base64, erased }) {
  return [
    erased && h("span", { class: "badge warn" }, "erased"),
    base64 !== undefined && h("span", { class: "badge" }, `binary, ${bytes(sizeOf(base64))}`),
    data !== undefined && visible(data.slice(0, PREVIEW_CHARACTERS)),
    data === undefined && base64 === undefined && !erased && "no data",
  ];
}

/**
 * Its last cell opens the event below it.
 * @param {StoredEvent} event
 */
export function eventRow(event) {
  const opener = h(
    "button",
    { class: "opener", "aria-expanded": "false", click: toggle },
    preview(event),
  );
  const row = h(
    "tr",
    {},
    h("td", { class: "number" }, eventLink(event.position)),
    h("td", { class: "time", title: event.time }, time(event.time)),
    h("td", {}, typeLink(event.type)),
    h("td", {}, h("div", { class: "tags" }, event.tags.map(tagLink))),
    h("td", { class: "data" }, opener),
  );
  function toggle() {
    const opens = opener.getAttribute("aria-expanded") === "false";
    opener.setAttribute("aria-expanded", `${opens}`);
    if (opens) row.after(h("tr", { class: "opened" }, h("td", { colspan: "5" }, payload(event))));
    else row.nextElementSibling?.remove();
  }
  return row;
}

/** @param {StoredEvent[]} events */
export const eventTable = (events) =>
  table("events", ["#Position", "Time (UTC)", "Type", "Tags", "Data"], events.map(eventRow));

/**
 * @param {Visit} visit
 * @param {number} position
 */
export async function eventView({ signal, status }, position) {
  const only = { type: [], tag: [], after: position - 1, before: position + 1 };
  /** @type {StoredEvent[]} */
  const found = [];
  await read(only, signal, (event) => found.push(event));
  const [event] = found;
  const title = heading(
    `Event ${position}`,
    linkButton("Earlier events", urlOf("events", { before: position })),
    linkButton("Later events", urlOf("events", { after: position, order: "oldest" })),
  );
  if (!event) {
    const why =
      position > status.head
        ? `The head is ${status.head}.`
        : "Positions can have gaps, on DynamoDB and in an imported history.";
    return [title, empty("There is no event at this position", h("p", {}, why))];
  }
  const facts = h(
    "dl",
    { class: "card facts" },
    [h("dt", {}, "Type"), h("dd", {}, typeLink(event.type))],
    [
      h("dt", {}, "Time"),
      h("dd", {}, event.time, " ", h("span", { class: "muted ago" }, ago(event.time))),
    ],
    [
      h("dt", {}, "Tags"),
      h("dd", { class: "tags" }, event.tags.map(tagLink), event.tags.length === 0 && "None"),
    ],
  );
  return [
    title,
    facts,
    h("section", { class: "card" }, payload(event)),
    snippetCard(readSnippets(only)),
  ];
}
