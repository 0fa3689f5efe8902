// Numbers, times and names, for people.

/** What would hide or reorder the text around it. */
export const INVISIBLE = /[\p{Cc}\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff]/gu;

/**
 * Spells those out. Inside a string of JSON, TypeScript or Python the value stays the same.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(INVISIBLE, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {number | bigint} value */
export const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 1 });

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return power === 0 ? counted(size, "byte") : `${number(size / 1000 ** power)} ${" kMGT"[power]}B`;
}

/**
 * In UTC, to the second.
 * @param {string} text in RFC 3339, as the server writes it
 */
export const time = (text) => text.slice(0, 19).replace("T", " ");

/** @type {[string, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

/** @param {number} seconds rounded down to the largest unit that fits */
export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? UNITS[3];
  return counted(Math.floor(seconds / size), unit);
}

const YEAR_SECONDS = 365.25 * 86400;

/** @param {string} text in RFC 3339 */
export function ago(text) {
  const seconds = (Date.now() - Date.parse(text)) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  const years = Math.floor(Math.abs(seconds) / YEAR_SECONDS);
  const length = (years >= 2 ? counted(years, "year") : duration(Math.abs(seconds)))
    .replace(/seconds?/, "s")
    .replace(/minutes?/, "min");
  return seconds > 0 ? `${length} ago` : `in ${length}`;
}
