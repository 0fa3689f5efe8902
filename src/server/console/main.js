// Shows the view that the URL names, or the form to sign in.
import { get, hasToken, Problem, setToken } from "./api.js";
import { countersView } from "./counters.js";
import { field, fill, form, h } from "./dom.js";
import { eventView } from "./event.js";
import { eventsView } from "./events.js";
import { liveView } from "./live.js";
import { overview } from "./overview.js";
import { empty, problem, refresh, urlOf } from "./parts.js";
import { projectionsView } from "./projections.js";
import { relatedView } from "./related.js";

/**
 * @import { Status, Visit } from "./api.js"
 * @import { Children } from "./dom.js"
 */

/** @type {[path: RegExp, tab: string, view: (visit: Visit, position: number) => Promise<Children>][]} */
const VIEWS = [
  [/^$/, "Overview", overview],
  [/^events$/, "Events", eventsView],
  [/^events\/([1-9]\d{0,15})$/, "Events", eventView],
  [/^live$/, "Events", liveView],
  [/^related$/, "Events", relatedView],
  [/^projections$/, "Projections", projectionsView],
  [/^counters$/, "Counters", countersView],
];

const ENGINES = {
  embedded: "Embedded",
  dynamodb: "DynamoDB",
  postgres: "PostgreSQL",
  dsql: "Aurora DSQL",
};

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const session = /** @type {HTMLElement} */ (document.getElementById("session"));

/** @param {string | undefined} token */
function signIn(token) {
  setToken(token);
  refresh();
}

function signInForm() {
  const wasRefused = hasToken();
  setToken(undefined);
  fill(session);
  return form(
    "card stack sign-in",
    (typed) => signIn(typed("token").trim()),
    h("h1", {}, "Sign in"),
    h(
      "p",
      { class: "muted" },
      "This server needs one of its tokens. It is kept until you close this tab.",
    ),
    field("Token", {
      name: "token",
      type: "password",
      required: true,
      pattern: "\\s*[!-~]+\\s*",
      title: "A token has only visible ASCII characters",
    }),
    wasRefused && h("p", { class: "bad", role: "alert" }, "The server does not know that token."),
    h("button", { class: "primary" }, "Sign in"),
  );
}

/** @param {Status} status */
const showSession = ({ engine, version, token }) =>
  fill(
    session,
    h("span", { class: "badge", title: `Tally ${version}` }, ENGINES[engine]),
    token && [token, h("button", { class: "quiet", click: () => signIn(undefined) }, "Sign out")],
  );

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Children>}
 */
async function render(signal) {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [pattern, tab, view] = VIEWS.find(([pattern]) => pattern.test(path)) ?? [];
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.textContent === tab ? "page" : null;
  }
  const home = h("a", { href: urlOf("") }, "Go to the overview");
  if (!view) return [empty("The console has no such view", home)];
  try {
    const status = await get("status", {}, signal);
    showSession(status);
    const visit = { status, signal, parameters: new URLSearchParams(query) };
    return await view(visit, Number(pattern?.exec(path)?.[1]));
  } catch (error) {
    if (signal.aborted) return [];
    if (error instanceof Problem && error.code === "unauthorized") return [signInForm()];
    return [problem(error, h("button", { id: "refresh", click: refresh }, "Try again"))];
  }
}

let visit = new AbortController();

/** The control that had the keyboard. It gets it back when the next view has one with its id. */
let focusedId = "";

function restoreFocus() {
  const control = focusedId && document.getElementById(focusedId);
  if (control && document.activeElement === main) control.focus();
}

/** @param {Event} [change] */
async function show(change) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  focusedId = document.activeElement?.id ?? "";
  main.ariaBusy = "true";
  const children = await render(signal);
  if (signal.aborted) return;
  fill(main, children).ariaBusy = null;
  document.title = `${main.querySelector("h1, h2")?.textContent} · Tally`;
  if (change instanceof HashChangeEvent) scrollTo(0, 0);
  const token = document.getElementById("field-token");
  if (token) token.focus();
  else if (change) main.focus({ preventScroll: true });
}

new MutationObserver(restoreFocus).observe(main, { childList: true, subtree: true });
addEventListener("hashchange", show);
void show();
