// What the store holds.
import { get } from "./api.js";
import { chart } from "./chart.js";
import { acceptCost, isBilled, sample } from "./cost.js";
import { fill, h, table } from "./dom.js";
import { ago, bytes, counted, number, time } from "./format.js";
import { empty, heading, later, refreshButton, snippetCard, typeLink, urlOf } from "./parts.js";

/**
 * @import { Checkpoint, Stats, Status, Visit } from "./api.js"
 * @import { Child } from "./dom.js"
 */

const EVENTS_A_STEP = 100_000;
const TYPES_A_STEP = 30;
const MOST_CHECKPOINTS = 500;

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} note
 */
const tile = (label, value, note) =>
  h(
    "div",
    { class: "tile" },
    h("dt", {}, label),
    h("dd", {}, h("b", {}, value), h("small", {}, note)),
  );

/** @param {Checkpoint[]} checkpoints */
function projectionsTile(checkpoints) {
  const failed = checkpoints.filter(({ error }) => error).length;
  const lag = Math.max(0, ...checkpoints.map(({ lag }) => lag));
  const note =
    failed > 0 ? `${failed} failed` : lag > 0 ? `up to ${number(lag)} behind` : "none behind";
  return tile(
    "Projections",
    `${checkpoints.length}${checkpoints.length === MOST_CHECKPOINTS ? "+" : ""}`,
    checkpoints.length > 0 &&
      h("a", { href: urlOf("projections"), class: failed > 0 && "bad" }, note),
  );
}

/** @param {Status} status */
const billingTiles = ({ unfinished_appends: unfinished, head, last_position: last, spent }) => [
  tile("Unfinished appends", number(unfinished), last > head && `hold the head below ${last}`),
  tile("Requests", number(spent.requests), "sent by this server"),
  tile("Read units", number(spent.read_units), "spent by this server"),
  tile("Write units", number(spent.write_units), "spent by this server"),
];

/** @param {Stats} stats */
function typesCard({ types, events }) {
  const sorted = Object.entries(types).sort(([, one], [, other]) => other - one);
  const list = table("types", ["Type", "#Events", "Share"]);
  const more = h(
    "button",
    { class: "quiet", click: () => show(2 * list.rows.length) },
    "Show more",
  );
  /** @param {number} most */
  function show(most) {
    const rows = sorted.slice(0, most).map(([type, count]) => {
      const bar = h("i");
      bar.style.width = `${(100 * count) / sorted[0][1]}%`;
      const percent = (100 * count) / events;
      const share = h("span", {}, percent < 0.1 ? "<0.1%" : `${percent.toFixed(1)}%`);
      return h(
        "tr",
        {},
        h("td", {}, typeLink(type)),
        h("td", { class: "number" }, number(count)),
        h("td", {}, h("div", { class: "share" }, share, h("div", {}, bar))),
      );
    });
    fill(list.tBodies[0], rows);
    more.hidden = most >= sorted.length;
  }
  show(TYPES_A_STEP);
  return h("section", { class: "card flush" }, list, more);
}

/**
 * Brings the summary up to the head, in steps that show their progress.
 * @param {HTMLElement} place
 * @param {Visit} visit
 * @returns {Promise<Stats>}
 */
async function summarize(place, { status, signal }) {
  let stats = await sample(signal);
  if (isBilled(status) && stats.head < status.head) {
    await acceptCost(place, {
      what: "Counting the types and the activity reads",
      verb: "Read the log",
      positions: status.head - stats.head,
      stats,
      note: "The result is kept, so the next time costs only what is new.",
    });
  }
  for (let last = -1; last < stats.head && stats.head < status.head;) {
    const progress = h("progress", { max: `${status.head}`, value: `${stats.head}` });
    fill(
      place,
      h("label", { class: "card stack" }, `Counted ${counted(stats.events, "event")}…`, progress),
    );
    last = stats.head;
    stats = await get("stats", { limit: EVENTS_A_STEP, no_wait: true }, signal);
  }
  // Steps get nowhere with a summary that is too large to keep.
  return stats.head < status.head ? get("stats", { no_wait: true }, signal) : stats;
}

/** @param {Visit} visit */
export async function overview(visit) {
  const { status, signal } = visit;
  const { checkpoints } = await get("checkpoints", { limit: MOST_CHECKPOINTS }, signal);
  const tiles = h("dl", { class: "tiles" });
  /**
   * @param {Status} now
   * @param {Stats} [stats]
   */
  const showTiles = (now, stats) =>
    fill(
      tiles,
      tile(
        "Events",
        stats ? number(stats.events) : "–",
        stats && `${counted(Object.keys(stats.types).length, "type")}, ${bytes(stats.bytes)}`,
      ),
      tile("Head", `${stats?.head ?? now.head}`, "the last settled position"),
      tile(
        "Latest event",
        stats?.latest ? ago(stats.latest) : "–",
        stats?.latest && `${time(stats.latest)} UTC`,
      ),
      projectionsTile(checkpoints),
      isBilled(now) && billingTiles(now),
    );
  showTiles(status);

  const body = h("div", { class: "stack" });
  later(body, signal, async () => {
    const stats = await summarize(body, visit);
    showTiles(isBilled(status) ? await get("status", {}, signal) : status, stats);
    if (stats.events > 0) return [chart(stats), typesCard(stats)];
    const first = `tally append --type CourseOpened --tag course=c1 --data '{"seats": 1}'`;
    return [
      empty(
        "The store has no events yet",
        h("p", {}, "Append one, and refresh:"),
        h("pre", {}, first),
      ),
    ];
  });
  return [
    heading("Overview", refreshButton()),
    tiles,
    body,
    snippetCard({
      Command: "tally stats",
      TypeScript: "console.log(await store.stats());",
      Python: "print(store.stats())",
    }),
  ];
}
