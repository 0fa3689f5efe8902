// The checkpoints: how far each has come, who runs it, and why it stopped.
import { get, Problem, send } from "./api.js";
import { field, h, table } from "./dom.js";
import { number, visible } from "./format.js";
import {
  confirmChange,
  empty,
  eventLink,
  heading,
  linkButton,
  refreshButton,
  snippetCard,
  urlOf,
} from "./parts.js";

/** @import { Checkpoint, Visit } from "./api.js" */

const PAGE_NAMES = 200;

const RESTART = "A runner that holds it stops. Unless another stands by, start one afterwards.";

/** @param {string} name */
const pathOf = (name) => `checkpoints/${encodeURIComponent(name)}`;

/**
 * @param {Checkpoint} checkpoint
 * @param {() => Promise<Checkpoint[]>} list
 */
function skip({ name, error }, list) {
  async function change() {
    const now = (await list()).find((one) => one.name === name);
    if (now?.error?.position !== error?.position) {
      throw new Problem("invalid", "The projection has moved since this page was shown.");
    }
    await send("POST", `${pathOf(name)}/skip`);
  }
  const text = `${visible(name)} will go on after that event, and never handle it. The event stays in the log.`;
  confirmChange(
    `Skip event ${error?.position}?`,
    "Skip the event",
    change,
    h("p", {}, text),
    error?.message && h("pre", { class: "failure" }, visible(error.message)),
    h("p", { class: "muted" }, RESTART),
  );
}

/** @param {Checkpoint} checkpoint */
function reset({ name, position }) {
  confirmChange(
    `Reset ${visible(name)}?`,
    "Reset the checkpoint",
    (typed) => send("PUT", pathOf(name), `{"position":${BigInt(typed("position"))}}`),
    h(
      "p",
      {},
      `It stands at ${position}. A lower position makes it handle events again, and 0 the whole log. `,
      "A higher one makes it pass over the events in between, and never handle them.",
    ),
    h(
      "p",
      { class: "muted" },
      `${RESTART} A read model that stores its own position goes by that, so reset it there.`,
    ),
    field("New position", {
      name: "position",
      required: true,
      inputmode: "numeric",
      pattern: "\\d+",
    }),
  );
}

/** @param {Checkpoint} checkpoint */
function stateOf({ error, lag, owner }) {
  const [tone, text] = error
    ? ["bad", "Failed"]
    : lag === 0
      ? ["good", "Caught up"]
      : owner
        ? ["", "Running"]
        : ["warn", "Behind"];
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {NonNullable<Checkpoint["error"]>} error */
const errorOf = ({ position, message }) => [
  position !== undefined && ["At ", eventLink(position), ": "],
  h("code", {}, visible(message) || "An erasure has removed the message."),
];

/** @param {Visit} visit */
export async function projectionsView({ parameters, signal, status }) {
  const page = { start_after: parameters.get("after") ?? "", limit: PAGE_NAMES + 1 };
  /** @returns {Promise<Checkpoint[]>} */
  const list = async () => (await get("checkpoints", page, signal)).checkpoints;
  const checkpoints = await list();
  const hasMore = checkpoints.splice(PAGE_NAMES).length > 0;
  const mayMove = status.permissions.includes("consume");

  /** @param {Checkpoint} checkpoint */
  function row(checkpoint) {
    const { name, position, lag, owner, error } = checkpoint;
    const disabled = !mayMove || /^\.\.?$/.test(name); // a browser takes those out of a path
    /**
     * @param {string} verb
     * @param {() => void} click
     */
    const button = (verb, click) =>
      h("button", { disabled, click, "aria-label": `${verb} ${name}` }, verb);
    return h(
      "tr",
      {},
      h("th", { scope: "row" }, visible(name)),
      h("td", {}, stateOf(checkpoint)),
      h("td", { class: "number", "data-label": "Position" }, `${position}`),
      h(
        "td",
        { class: "number", "data-label": "Lag" },
        lag > 0
          ? h("a", { href: urlOf("events", { after: position, order: "oldest" }) }, number(lag))
          : "0",
      ),
      h(
        "td",
        { "data-label": "Owner" },
        owner ? visible(owner) : h("span", { class: "muted" }, "none"),
      ),
      h("td", { class: "error" }, error && errorOf(error)),
      h(
        "td",
        {},
        h(
          "div",
          { class: "actions" },
          error?.position !== undefined && button("Skip", () => skip(checkpoint, list)),
          button("Reset", () => reset(checkpoint)),
        ),
      ),
    );
  }
  const headings = ["Name", "State", "#Position", "#Lag", "Owner", "Last error", "Actions"];
  return [
    heading(
      "Projections",
      page.start_after && linkButton("First page", urlOf("projections")),
      hasMore && linkButton("Next page", urlOf("projections", { after: checkpoints.at(-1)?.name })),
      refreshButton(),
    ),
    checkpoints.length > 0
      ? h("section", { class: "card flush" }, table("projections", headings, checkpoints.map(row)))
      : empty(
          "There are no projections",
          h("p", {}, "One appears here once its runner has a checkpoint, as with:"),
          h("pre", {}, "tally read --follow --checkpoint mailer --exec ./send-mail"),
        ),
    checkpoints.length > 0 &&
      h(
        "p",
        { class: "muted" },
        "Lag counts positions, so at most that many events wait.",
        !mayMove && " To skip or reset, sign in with a token that may consume.",
      ),
    snippetCard({
      Command: "tally checkpoint list",
      TypeScript: "console.log(await store.checkpoints());",
      Python: "print(store.checkpoint_details())",
    }),
  ];
}
