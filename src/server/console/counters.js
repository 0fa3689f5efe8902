// The counters, by prefix.
import { get } from "./api.js";
import { field, form, h, table } from "./dom.js";
import { number, visible } from "./format.js";
import { parseKeepingDigits } from "./json.js";
import { empty, go, heading, linkButton, refreshButton, snippetCard, urlOf } from "./parts.js";
import { literal, option } from "./snippets.js";

/** @import { Visit } from "./api.js" */

const PAGE_NAMES = 200;

/**
 * What comes before its last slash or colon leads to the counters that share that.
 * @param {{ name: string, value: string }} counter
 */
function row({ name, value }) {
  const prefix = name.slice(0, Math.max(name.lastIndexOf("/"), name.lastIndexOf(":")) + 1);
  const link = prefix && h("a", { href: urlOf("counters", { prefix }) }, visible(prefix));
  return h(
    "tr",
    {},
    h("td", {}, link, visible(name.slice(prefix.length))),
    h("td", { class: "number" }, number(BigInt(value))),
  );
}

/** @param {Visit} visit */
export async function countersView({ parameters, signal }) {
  const [prefix, after] = [parameters.get("prefix") ?? "", parameters.get("after") ?? ""];
  const page = { prefix, start_after: after, limit: PAGE_NAMES + 1 };
  /** @type {{ counters: { name: string, value: string }[] }} */
  const { counters } = await get("counters", page, signal, parseKeepingDigits);
  const hasMore = counters.splice(PAGE_NAMES).length > 0;
  return [
    heading(
      "Counters",
      after && linkButton("First page", urlOf("counters", { prefix })),
      hasMore &&
        linkButton("Next page", urlOf("counters", { prefix, after: counters.at(-1)?.name })),
      refreshButton(),
    ),
    form(
      "card filter",
      (typed) => go(urlOf("counters", { prefix: typed("prefix") })),
      field("Names that start with", { name: "prefix", value: prefix, placeholder: "invoices/" }),
      h("button", { id: "apply", class: "primary" }, "Apply"),
    ),
    snippetCard({
      Command: `tally counter list${prefix && ` ${option("prefix", prefix)}`}`,
      TypeScript: `console.log(await store.counters(${prefix && `{ prefix: ${literal(prefix)} }`}));`,
      Python: `print(store.counters(${prefix && literal(prefix)}))`,
    }),
    counters.length > 0
      ? h(
          "section",
          { class: "card flush" },
          table("counters", ["Name", "#Value"], counters.map(row)),
        )
      : empty(
          prefix ? "No counter's name starts so" : "There are no counters",
          h("p", {}, "A counter appears once it has given a number, as with:"),
          h("pre", {}, "tally counter next invoice"),
        ),
  ];
}
