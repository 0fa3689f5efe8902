// Events as they commit. A pause ends the subscription, and the next starts where that one stopped.
import { eventOf, linesOf, Problem, read } from "./api.js";
import { fill, h } from "./dom.js";
import { eventRow, eventTable } from "./event.js";
import { filterIn } from "./filter.js";
import { visible } from "./format.js";
import {
  heading,
  linkButton,
  problem,
  refresh,
  snippetCard,
  tagLink,
  typeLink,
  urlOf,
} from "./parts.js";
import { readSnippets } from "./snippets.js";

/** @import { Parameters, StoredEvent, Visit } from "./api.js" */

const FIRST_EVENTS = 20;
const MOST_ROWS = 200;
const DRAW_MS = 150;
const RECONNECT_MS = 2000;

/**
 * The messages of a subscription. An event has no name.
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 */
async function* messagesOf(parameters, signal) {
  /** @type {{ id?: string, event?: string, data?: string }} */
  let message = {};
  for await (const line of linesOf("subscribe", parameters, signal)) {
    const colon = line.indexOf(": ");
    if (line !== "") {
      Object.assign(message, { [line.slice(0, colon)]: line.slice(colon + 2) });
    } else {
      yield message;
      message = {};
    }
  }
}

/**
 * Adds events to the top of a table, a few times a second however fast they come.
 * @param {HTMLTableSectionElement} body
 * @returns {(text: string) => void}
 */
function drawOn(body) {
  /** @type {string[]} */
  const waiting = [];
  function draw() {
    body.prepend(...waiting.splice(0).map(eventOf).map(eventRow).reverse());
    while (body.rows.length > MOST_ROWS) body.deleteRow(-1);
  }
  return (text) => {
    if (waiting.push(text) === 1) setTimeout(draw, DRAW_MS);
    if (waiting.length > MOST_ROWS) waiting.shift();
  };
}

/** @param {Visit} visit */
export async function liveView({ parameters, signal }) {
  const { type, tag } = filterIn(parameters);
  /** @type {StoredEvent[]} */
  const newest = [];
  const first = { type, tag, backwards: true, limit: FIRST_EVENTS };
  let after = await read(first, signal, (event) => newest.push(event));
  const list = eventTable(newest);
  const add = drawOn(list.tBodies[0]);
  const [state, failure] = [h("span", { role: "status" }), h("div")];
  const button = h("button", { id: "pause", class: "primary", click: toggle });
  /** @type {AbortController | undefined} */
  let following;

  /**
   * @param {string} text
   * @param {string} tone
   */
  const say = (text, tone) => fill(state, h("span", { class: `badge ${tone}` }, text));

  /** @param {AbortSignal} stopped */
  async function listen(stopped) {
    for await (const { id, event, data } of messagesOf({ type, tag, after }, stopped)) {
      if (stopped.aborted) return;
      if (event === "problem")
        throw new Problem(JSON.parse(`${data}`).code, JSON.parse(`${data}`).detail);
      if (event === "caught-up") say("Live", "good");
      else if (data !== undefined) add(data);
      after = Number(id ?? after);
    }
  }

  /** @param {AbortSignal} stopped */
  async function follow(stopped) {
    say("Catching up", "");
    while (!stopped.aborted) {
      const error = await listen(stopped).catch((/** @type {unknown} */ error) => error);
      if (stopped.aborted) return;
      const code = error instanceof Problem ? error.code : error ? "unknown" : "unreachable";
      if (code === "unauthorized") return void refresh();
      if (code !== "unreachable" && code !== "busy") {
        toggle();
        return void fill(failure, problem(error));
      }
      say("Reconnecting", "warn");
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  function toggle() {
    following?.abort();
    following = following ? undefined : new AbortController();
    button.textContent = following ? "Pause" : "Resume";
    fill(failure);
    if (following) void follow(AbortSignal.any([signal, following.signal]));
    else say("Paused", "warn");
  }

  const snippets = readSnippets({ type, tag, after }, true);
  toggle();
  const names = h("span", { class: "tags" }, type.map(typeLink), tag.map(tagLink));
  const note = h(
    "span",
    { class: "muted" },
    `New events appear at the top, and ${MOST_ROWS} are kept.`,
  );
  return [
    heading(
      tag.length === 1 ? `Following ${visible(tag[0])}` : "Following events",
      linkButton("Back to pages", urlOf("events", { type, tag })),
      button,
    ),
    snippetCard(snippets),
    failure,
    h(
      "section",
      { class: "card flush live" },
      h("div", { class: "bar" }, state, names, note),
      list,
    ),
  ];
}
