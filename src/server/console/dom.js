// Makes elements. Strings only ever become text nodes, and the page's policy refuses any other way.

/** @typedef {Node | string | false | undefined | Children} Child */
/** @typedef {Child[]} Children */

/**
 * @param {Children} children
 * @returns {(Node | string)[]}
 */
const flat = (children) =>
  children.flatMap((child) => (Array.isArray(child) ? flat(child) : child ? [child] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Record<string, string | boolean | undefined | ((event: never) => unknown)>} attributes
 *   a function listens to the event of that name
 * @param {Children} children
 */
export function h(name, attributes = {}, ...children) {
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(key, /** @type {EventListener} */ (value));
    } else if (value !== undefined && value !== false) {
      element.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Children} children which replace those that it has
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of flat(children)) parent.append(child);
  return parent;
}

/**
 * A form that is never sent anywhere.
 * @param {string} className
 * @param {(field: (name: string) => string) => unknown} submit
 * @param {Children} children
 */
export function form(className, submit, ...children) {
  const element = h("form", { class: className }, children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(element);
    submit((name) => String(data.get(name) ?? ""));
  });
  return element;
}

/**
 * @param {string} label
 * @param {Record<string, string | boolean | undefined> & { name: string }} attributes
 */
export const field = (label, attributes) =>
  h(
    "label",
    { class: `field for-${attributes.name}` },
    h("span", {}, label),
    h("input", {
      id: `field-${attributes.name}`,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      ...attributes,
    }),
  );

/**
 * @param {string} className
 * @param {string[]} headings one that starts with "#" stands over numbers
 * @param {Children} rows
 */
export const table = (className, headings, ...rows) =>
  h(
    "table",
    { class: className },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((text) =>
          h("th", { scope: "col", class: text[0] === "#" && "number" }, text.replace("#", "")),
        ),
      ),
    ),
    h("tbody", {}, rows),
  );
