// JSON that loses no digits. Before version 21, Node cannot show JSON.parse a number's text nor hand one to
// JSON.stringify, so such a number passes through them as a string that starts with MARK.
import { randomUUID } from "node:crypto";
import { types } from "node:util";

import { refuse, text } from "./check.js";
import { InvalidError } from "./errors.js";

const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(\\d+)"`, "g");

// A double keeps any 15 digits that have no exponent.
const MAY_LOSE_DIGITS = /(?:^|[\s:,[])-?(?:[\d.]{16}|[\d.]+e)/i;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;

export class RawJson {
  /** @param {string} json */
  constructor(json) {
    /** @readonly */
    this.text = text(json, "raw JSON");
    try {
      JSON.parse(json);
    } catch (cause) {
      throw new InvalidError(`raw JSON is not JSON: ${cause}`, { cause });
    }
    Object.freeze(this);
  }

  toString() {
    return this.text;
  }
}

/**
 * A number's digits and power of ten, the same however it is spelled.
 * @param {string} number
 */
function normalize(number) {
  const [, integer = "", fraction = "", exponent = "0"] =
    /^-?(\d+)\.?(\d*)(?:e(.+))?$/i.exec(number) ?? [];
  const digits = integer + fraction;
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  const significant = digits.slice(0, end).replace(/^0+/, "");
  return significant && `${significant}e${Number(exponent) + integer.length - end}`;
}

/** @param {string} token */
function exactNumber(token) {
  const number = Number(token);
  if (/^-?\d+$/.test(token) && Number.isFinite(number)) {
    return Number.isSafeInteger(number) ? number : BigInt(token);
  }
  const survives = Number.isFinite(number) && normalize(String(number)) === normalize(token);
  return survives ? number : new RawJson(token);
}

/**
 * @param {string} json
 * @returns {unknown}
 */
export function parseJson(json) {
  const rounded = JSON.parse(json);
  if (!MAY_LOSE_DIGITS.test(json)) return rounded;
  /** @type {unknown[]} */
  const exact = [];
  const marked = json.replace(STRING_OR_NUMBER, (token) => {
    const value = token.startsWith('"') ? 0 : exactNumber(token);
    return typeof value === "number" ? token : `"${MARK}${exact.push(value) - 1}"`;
  });
  if (exact.length === 0) return rounded;
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK)
      ? exact[Number(value.slice(MARK.length))]
      : value,
  );
}

/**
 * The text for a value that JSON.stringify would refuse or that parseJson would not give back.
 * @param {unknown} value
 */
function exactText(value) {
  if (typeof value === "bigint" || value instanceof RawJson) return String(value);
  const looksLikeBigint = Number.isInteger(value) && !Number.isSafeInteger(value);
  return looksLikeBigint ? Number(value).toExponential() : undefined;
}

/**
 * Whether JSON.stringify would drop the value, or write null or {} for it.
 * @param {unknown} value
 */
function wouldVanish(value) {
  if (typeof value === "object") {
    return [types.isMap, types.isSet, types.isPromise, types.isAnyArrayBuffer].some((is) =>
      is(value),
    );
  }
  if (typeof value === "number") return !Number.isFinite(value);
  return typeof value === "function" || typeof value === "symbol";
}

/** @param {unknown} root */
export function stringifyJson(root) {
  /** @type {string[]} */
  const exact = [];
  /** @type {(this: Record<string, unknown>, key: string, value: unknown) => unknown} */
  function replace(key, value) {
    if (wouldVanish(value)) {
      throw refuse(key === "" ? "the value" : JSON.stringify(key), "a JSON value", value);
    }
    // Programs often give bigints a toJSON, whose result `value` then is.
    const json = exactText(typeof this[key] === "bigint" ? this[key] : value);
    return json === undefined ? value : MARK + (exact.push(json) - 1);
  }
  let json;
  try {
    json = JSON.stringify(root, replace);
  } catch (cause) {
    throw cause instanceof InvalidError ? cause : new InvalidError(String(cause), { cause });
  }
  if (json === undefined) throw refuse("the value", "a JSON value", undefined);
  return exact.length === 0 ? json : json.replace(MARKED, (_, index) => exact[index]);
}
