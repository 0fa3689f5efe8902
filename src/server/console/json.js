// JSON as it was written. JSON.parse would round numbers, reorder members and drop repeated ones.
import { h } from "./dom.js";
import { visible } from "./format.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s{}[\]:,"]+/gs;

/** What follows so many is left as it is, since laying it out would stall the page. */
const MOST_TOKENS = 20_000;

/** @param {string} token */
const isNumber = (token) => /^[-\d]/.test(token);

/** @param {string} token */
const opens = (token) => token === "{" || token === "[";

/** @param {string} token */
const closes = (token) => token === "}" || token === "]";

/**
 * As JSON.parse, but each number becomes the string of its digits.
 * @param {string} text
 */
export const parseKeepingDigits = (text) =>
  JSON.parse(text.replace(TOKEN, (token) => (isNumber(token) ? `"${token}"` : token)));

/**
 * The text of each member of an object.
 * @param {string} text
 */
export function membersOf(text) {
  /** @type {Map<string, string>} */
  const members = new Map();
  let [depth, name, start] = [0, "", 0];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && token === ":") {
      start = index + 1;
    } else if (depth === 1 && start > 0 && (token === "," || token === "}")) {
      members.set(name, text.slice(start, index));
      start = 0;
    } else if (depth === 1 && start === 0 && token[0] === '"') {
      name = JSON.parse(token);
    }
    depth += Number(opens(token)) - Number(closes(token));
  }
  return members;
}

/**
 * @param {string} token
 * @param {string | undefined} next the character after it
 */
function kindOf(token, next) {
  if (token[0] === '"') return next === ":" ? "name" : "string";
  return isNumber(token) ? "digits" : "word";
}

/**
 * Indented and coloured.
 * @param {string} text without spacing
 */
export function layOut(text) {
  const block = h("pre", { class: "json" });
  let [depth, count, previous] = [0, 0, ""];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (++count > MOST_TOKENS) {
      block.append(visible(text.slice(index)));
      break;
    }
    depth -= Number(closes(token));
    if (previous === "," || opens(previous) !== closes(token)) {
      block.append(`\n${"  ".repeat(depth)}`);
    }
    if (/^[{}[\]:,]$/.test(token)) block.append(token === ":" ? ": " : token);
    else
      block.append(h("span", { class: kindOf(token, text[index + token.length]) }, visible(token)));
    depth += Number(opens(token));
    previous = token;
  }
  return block;
}
