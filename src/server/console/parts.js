// What the views share.
import { encode, Problem } from "./api.js";
import { fill, form, h } from "./dom.js";
import { visible } from "./format.js";

/**
 * @import { Parameters } from "./api.js"
 * @import { Children } from "./dom.js"
 * @import { Snippets } from "./snippets.js"
 */

/**
 * A view's URL. It is all in the fragment, which reaches no server or log.
 * @param {string} path
 * @param {Parameters} parameters
 */
export const urlOf = (path, parameters = {}) => `#/${path}${encode(parameters)}`;

export const refresh = () => window.dispatchEvent(new Event("hashchange"));

/** @param {string} url */
export const go = (url) => (location.hash === url ? refresh() : location.assign(url));

/** @param {string} type */
export const typeLink = (type) =>
  h("a", { class: "type", href: urlOf("events", { type }) }, visible(type));

/**
 * To the entity's timeline.
 * @param {string} tag
 */
export const tagLink = (tag) =>
  h("a", { class: "tag", href: urlOf("events", { tag, order: "oldest" }) }, visible(tag));

/** @param {number} position */
export const eventLink = (position) =>
  h("a", { class: "position", href: urlOf(`events/${position}`) }, `${position}`);

/**
 * @param {string} title
 * @param {Children} actions
 */
export const heading = (title, ...actions) =>
  h("div", { class: "heading" }, h("h1", {}, title), h("div", { class: "actions" }, actions));

export const refreshButton = () => h("button", { id: "refresh", click: refresh }, "Refresh");

/**
 * A link that looks like a button, or without a URL a button that is off.
 * @param {string} text
 * @param {string | false} url
 */
export function linkButton(text, url) {
  const id = text.toLowerCase().replaceAll(" ", "-");
  return url
    ? h("a", { id, class: "button", href: url }, text)
    : h("button", { disabled: true }, text);
}

/**
 * @param {string} title
 * @param {Children} children
 */
export const empty = (title, ...children) =>
  h("div", { class: "card empty" }, h("h2", {}, title), children);

/** @type {Record<string, [title: string, advice: string]>} */
const PROBLEMS = {
  unreachable: ["The server does not answer", "See whether tally serve is still running."],
  invalid: ["The server refused this", "Correct it, and try again."],
  forbidden: ["This is not allowed", ""],
  busy: ["The store is busy", "Nothing was changed. A search by time keeps what it has learned."],
  not_ready: ["The store is not ready", ""],
  damaged: ["The store is damaged", "Run tally check to see where."],
  outcome_unknown: ["It may or may not have been done", "Refresh to find out."],
};

/**
 * @param {unknown} error
 * @param {Children} actions
 */
export function problem(error, ...actions) {
  const [title, advice] = PROBLEMS[error instanceof Problem ? error.code : ""] ?? ["That failed"];
  return h(
    "div",
    { class: "card problem", role: "alert" },
    h("h2", {}, title),
    h("p", {}, visible(error instanceof Error ? error.message : String(error))),
    advice && h("p", { class: "muted" }, advice),
    actions,
  );
}

/**
 * Fills a part of a view when that is ready, or says why it failed.
 * @param {HTMLElement} place
 * @param {AbortSignal} signal
 * @param {() => Promise<Children>} make
 */
export function later(place, signal, make) {
  make().then(
    (children) => fill(place, children),
    (error) => {
      if (signal.aborted) return;
      if (error instanceof Problem && error.code === "unauthorized") refresh();
      else fill(place, problem(error, h("button", { click: refresh }, "Try again")));
    },
  );
  return place;
}

/** @param {() => string} text */
export function copyButton(text, label = "Copy") {
  const button = h("button", { class: "quiet", click: copy }, label);
  async function copy() {
    await navigator.clipboard.writeText(text());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  }
  return window.isSecureContext && button; // elsewhere there is no clipboard
}

/** @type {keyof Snippets} */
let language = "Command";

/** @param {Snippets} snippets */
export function snippetCard(snippets) {
  const code = h("pre");
  const names = /** @type {(keyof Snippets)[]} */ (Object.keys(snippets));
  const buttons = names.map((name) =>
    h("button", { class: "quiet", click: () => show(name) }, name),
  );
  /** @param {keyof Snippets} name */
  function show(name) {
    language = name;
    const parts = snippets[name].split(/(--[a-z]+)/); // a line must not break inside an option
    fill(
      code,
      parts.map((part, i) => (i % 2 === 1 ? h("span", {}, part) : part)),
    );
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", `${names[i] === name}`));
  }
  show(language);
  const copy = copyButton(() => snippets[language]);
  const bar = h("div", { class: "bar" }, buttons, copy);
  return h("section", { class: "card snippet", "aria-label": "As a command or code" }, bar, code);
}

/**
 * Asks before a change, makes it, and shows the view anew.
 * @param {string} title
 * @param {string} verb
 * @param {(field: (name: string) => string) => Promise<unknown>} change
 * @param {Children} children
 */
export function confirmChange(title, verb, change, ...children) {
  const failure = h("div");
  const confirm = h("button", { class: "danger" }, verb);
  const cancel = h("button", { type: "button", click: () => dialog.close() }, "Cancel");
  /** @param {(name: string) => string} field */
  async function submit(field) {
    confirm.disabled = true;
    try {
      await change(field);
      dialog.close();
      refresh();
    } catch (error) {
      fill(failure, problem(error));
      confirm.disabled = false;
    }
  }
  const buttons = h("div", { class: "actions" }, cancel, confirm);
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": title, close: () => dialog.remove() },
    form("stack", submit, h("h2", {}, title), children, failure, buttons),
  );
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
}
