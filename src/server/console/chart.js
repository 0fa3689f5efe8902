// Activity over time, as bars that lead to their events.
import { h } from "./dom.js";
import { counted, duration, number, time } from "./format.js";
import { urlOf } from "./parts.js";

/**
 * @import { Stats } from "./api.js"
 * @typedef {{ start: number, events: number }} Period which starts so many seconds after 1970
 */

const DAY = 86400;
const STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200].concat(
  [1, 2, 7, 14, 28, 56, 182, 364].map((days) => days * DAY),
);
const YEAR_10000 = 253402300800;

/**
 * A writer with a wrong clock would squeeze all the rest into one bar. So a gap that is far longer
 * than all else on its busier side is left out.
 * @param {Period[]} periods
 * @returns {Period[][]} runs, with such a gap between each and the next
 */
function runsOf(periods, cuts = 2) {
  const gaps = periods.map(({ start }, i) => (i === 0 ? 0 : start - periods[i - 1].start));
  const at = gaps.indexOf(Math.max(...gaps));
  const sides = [periods.slice(0, at), periods.slice(at)];
  const busier = sides[0].length > sides[1].length ? sides[0] : sides[1];
  const middle = busier.slice(1, -1);
  if (cuts === 0 || middle.length < 8 || gaps[at] < 5 * extentOf(middle)) return [periods];
  return sides.flatMap((side) => runsOf(side, cuts - 1));
}

/** @param {Period[]} run */
const extentOf = (run) => run[run.length - 1].start - run[0].start;

/**
 * @param {Period[]} run
 * @param {number} step
 * @returns {Period[]} of that length, the empty ones too
 */
function regroup(run, step) {
  const first = Math.floor(run[0].start / step);
  /** @type {Period[]} */
  const bars = [];
  for (const { start, events } of run) {
    const at = Math.floor(start / step) - first;
    while (bars.length <= at) bars.push({ start: (first + bars.length) * step, events: 0 });
    bars[at].events += events;
  }
  return bars;
}

/**
 * @param {number} seconds
 * @param {number} step
 */
function boundOf(seconds, step) {
  if (seconds >= YEAR_10000) return undefined;
  const text = new Date(seconds * 1000).toISOString();
  return step >= DAY ? text.slice(0, 10) : `${text.slice(0, 19)}Z`;
}

/**
 * Makes the bars one stop for the Tab key, and moves among them by the arrows.
 * @param {HTMLElement} plot
 */
function moveByArrows(plot) {
  const links = [...plot.querySelectorAll("a")];
  links[links.length - 1].tabIndex = 0;
  plot.addEventListener("keydown", (event) => {
    const at = links.findIndex((link) => link === event.target);
    /** @type {Record<string, number>} */
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: links.length - 1 };
    const next = links[moves[event.key]];
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    links[at].tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  });
}

/** @param {Stats} stats with at least one event */
export function chart({ activity, period_seconds: period }) {
  const runs = runsOf(
    Object.entries(activity).map(([start, events]) => ({
      start: Date.parse(start) / 1000,
      events,
    })),
  );
  const least = runs.reduce((sum, run) => sum + extentOf(run), 0) / (innerWidth < 700 ? 40 : 120);
  const step =
    STEPS.find((one) => one % period === 0 && one >= least) ??
    period * Math.max(Math.ceil(least / period), 1);
  const groups = runs.map((run) => regroup(run, step));
  const bars = groups.flat();
  const peak = Math.max(...bars.map(({ events }) => events));

  const legend = `Each bar is ${duration(step)}, in UTC`;
  const readout = h("span", { class: "muted" }, legend);
  /** @param {Period} bar */
  const nameOf = ({ start }) => time(boundOf(start, step) ?? "");
  /** @param {Period} bar */
  function barOf(bar) {
    if (bar.events === 0) return h("span");
    const label = `${nameOf(bar)}: ${counted(bar.events, "event")}`;
    const [since, until] = [boundOf(bar.start, step), boundOf(bar.start + step, step)];
    const show = () => (readout.textContent = label);
    const column = h("i");
    column.style.height = `${(100 * bar.events) / peak}%`;
    const href = urlOf("events", { since, until });
    return h(
      "a",
      { href, tabindex: "-1", "aria-label": label, focus: show, pointerenter: show },
      column,
    );
  }
  const plot = h(
    "div",
    {
      class: "plot",
      "data-peak": number(peak),
      pointerleave: () => (readout.textContent = legend),
    },
    groups.map((group, i) => [
      i > 0 && h("span", { class: "gap", title: "A long time without events" }),
      group.map(barOf),
    ]),
  );
  moveByArrows(plot);
  const marks = [...new Set([0, bars.length >> 1, bars.length - 1])];
  const axis = h(
    "div",
    { class: "axis" },
    marks.map((at) => h("span", {}, nameOf(bars[at]))),
  );
  const title = h("div", { class: "title" }, h("h2", {}, "Activity"), readout);
  return h("section", { class: "card chart" }, title, plot, axis);
}
