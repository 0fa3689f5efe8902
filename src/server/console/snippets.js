// What a view shows, as a command and as code.
import { INVISIBLE, visible } from "./format.js";

/**
 * @typedef {{ Command: string, TypeScript: string, Python: string }} Snippets
 *
 * @typedef {object} Read
 * @property {string[]} type
 * @property {string[]} tag
 * @property {string} [since]
 * @property {string} [until]
 * @property {number} [after]
 * @property {number} [before]
 * @property {boolean} [backwards]
 * @property {number} [limit]
 */

/** @param {string} character */
function printed(character) {
  const codes = [...new TextEncoder().encode(character)];
  return `"$(printf '${codes.map((code) => `\\${code.toString(8).padStart(3, "0")}`).join("")}')"`;
}

/**
 * One word for sh, bash, zsh and fish. Backslashes stand outside the quotes, where all agree on them.
 * @param {string} text
 */
export const shellWord = (text) =>
  /^\w[\w=:.,/+@-]*$/.test(text)
    ? text
    : `'${text.replace(/['\\]/g, "'\\$&'").replace(INVISIBLE, (one) => `'${printed(one)}'`)}'`;

/**
 * @param {string} name
 * @param {string} value
 */
export const option = (name, value) =>
  `--${name}${value[0] === "-" ? "=" : " "}${shellWord(value)}`;

/**
 * For TypeScript and for Python.
 * @param {string} text
 */
export const literal = (text) => visible(JSON.stringify(text));

/** @param {string[]} names */
const literals = (names) => names.map(literal).join(", ");

/** The builders take such a tag for a mistake. */
const LOOKS_UNSET = /=(undefined|null|NaN|None|nan|\[object \w+\]|<.*>)?$/;

/** @param {Read} read */
function queriesOf({ type, tag }) {
  if (tag.some((one) => LOOKS_UNSET.test(one))) {
    const [types, tags] = [literals(type), literals(tag)];
    return [
      `{ items: [{ types: [${types}], tags: [${tags}] }] }`,
      `tally.Query(types=[${types}], tags=[${tags}])`,
    ];
  }
  const types = type.length > 0 ? `.types(${literals(type)})` : "";
  const tags = tag.length > 0 ? `.tags(${literals(tag)})` : "";
  const built = `match${types + tags || ".everything()"}`;
  return [built, built];
}

/**
 * @param {Read} read
 * @param {boolean} follows
 * @returns {Snippets}
 */
export function readSnippets(read, follows = false) {
  const { type, tag, ...range } = read;
  const words = [
    follows ? "tally read --follow" : "tally read",
    ...type.map((one) => option("type", one)),
    ...tag.map((one) => option("tag", one)),
  ];
  const [query, pythonQuery] = queriesOf(read);
  const [fields, keywords] = [/** @type {string[]} */ ([]), ["query"]];
  for (const [name, value] of Object.entries(range)) {
    if (value === undefined || value === false) continue;
    const code = typeof value === "string" ? literal(value) : `${value}`;
    words.push(value === true ? `--${name}` : option(name, `${value}`));
    fields.push(`${name}: ${code}`);
    keywords.push(`${name}=${value === true ? "True" : code}`);
  }
  const method = follows ? "subscribe" : "read";
  const call = `store.${method}(query${fields.length > 0 ? `, { ${fields.join(", ")} }` : ""})`;
  return {
    Command: words.join(" "),
    TypeScript: `const query = ${query};\nfor await (const event of ${call}) console.log(event);`,
    Python: `query = ${pythonQuery}\nfor event in store.${method}(${keywords.join(", ")}):\n    print(event)`,
  };
}
