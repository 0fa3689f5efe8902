// JSON that loses no digits. Before version 21, Node cannot show JSON.parse a number's text nor
// hand one to JSON.stringify, so such a number passes through them as a placeholder string.
import { Blob } from "node:buffer";
import { randomUUID } from "node:crypto";
import { types } from "node:util";

import { brand } from "./brand.js";
import { refuse, text } from "./check.js";
import { InvalidError } from "./errors.js";

const PREFIX = randomUUID();
const PLACEHOLDER = new RegExp(`"${PREFIX}(\\d+)"`, "g");

// A double keeps any 15 digits that have no exponent.
const MAY_LOSE_DIGITS = /(?:^|[\s:,[])-?(?:[\d.]{16}|[\d.]+e)/i;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;

const ORDINARY_DEPTH = 100;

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
brand(RawJson, "RawJson");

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
  const replaced = json.replace(STRING_OR_NUMBER, (token) => {
    const value = token.startsWith('"') ? 0 : exactNumber(token);
    return typeof value === "number" ? token : `"${PREFIX}${exact.push(value) - 1}"`;
  });
  if (exact.length === 0) return rounded;
  return JSON.parse(replaced, (_, value) =>
    typeof value === "string" && value.startsWith(PREFIX)
      ? exact[Number(value.slice(PREFIX.length))]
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

/** @param {object} object */
function isPlain(object) {
  const prototype = Object.getPrototypeOf(object);
  return prototype === null || prototype === Object.prototype;
}

/** Their content is in no enumerable property, even if somebody has added one. */
const OPAQUE_KINDS = [
  types.isMap,
  types.isSet,
  types.isWeakMap,
  types.isWeakSet,
  types.isPromise,
  types.isRegExp,
  types.isNativeError,
  types.isAnyArrayBuffer,
  ArrayBuffer.isView,
  (/** @type {unknown} */ value) => value instanceof Error || value instanceof Blob,
];

/**
 * Whether an object without enumerable properties holds something all the same: under hidden keys,
 * or in private fields that its class's members reach. An empty class has no such members.
 * @param {object} object
 */
function hasHiddenState(object) {
  for (let at = object; at !== null; at = Object.getPrototypeOf(at)) {
    // The object may come from another realm, with an Object.prototype of its own.
    if (Object.hasOwn(at, "isPrototypeOf")) break;
    if (Reflect.ownKeys(at).some((key) => key !== "constructor")) return true;
  }
  return false;
}

/**
 * Whether JSON.stringify would drop the value, or write null, {} or [] in place of its content.
 * @param {unknown} value
 */
function wouldVanish(value) {
  if (typeof value === "number") return !Number.isFinite(value);
  if (typeof value !== "object") return typeof value === "function" || typeof value === "symbol";
  if (value === null) return false;
  if (Array.isArray(value)) return value.length === 0 && Object.keys(value).length > 0;
  if (!isPlain(value) && OPAQUE_KINDS.some((is) => is(value))) return true;
  return Object.keys(value).length === 0 && hasHiddenState(value);
}

/**
 * Whether JSON.stringify writes all of the value exactly, which it does several times as fast
 * without a replacer. The depth is bounded so that a cycle ends the search.
 * @param {unknown} value
 * @returns {boolean}
 */
function isOrdinary(value, depth = 0) {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return true;
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || depth === ORDINARY_DEPTH || "toJSON" in value) return false;
  if (!Array.isArray(value) && !isPlain(value)) return false;
  const members = Array.isArray(value) ? value : Object.values(value);
  for (const member of members) if (!isOrdinary(member, depth + 1)) return false;
  return members.length > 0 || !wouldVanish(value);
}

/** @param {unknown} root */
export function stringifyJson(root) {
  /** @type {string[]} */
  const exact = [];
  /** @type {(this: Record<string, unknown>, key: string, result: unknown) => unknown} */
  function replace(key, result) {
    // `result` has been through toJSON, which programs often give to bigints.
    const given = this[key];
    const chosen = typeof given === "bigint" ? given : result;
    const value = types.isBoxedPrimitive(chosen) ? Object(chosen).valueOf() : chosen;

    // An invalid Date turns itself into null, and so do its like from libraries.
    const isInvalid = value === null && given !== null && Number.isNaN(Object(given).valueOf?.());
    if (isInvalid || wouldVanish(value) || (value === undefined && Array.isArray(this))) {
      const place = Array.isArray(this) ? `item ${key}` : key ? JSON.stringify(key) : "the value";
      if (isInvalid)
        throw new InvalidError(`${place} must be a JSON value, but is an invalid date`);
      throw refuse(place, "a JSON value", value);
    }
    const json = exactText(value);
    return json === undefined ? value : PREFIX + (exact.push(json) - 1);
  }
  let json;
  try {
    json = isOrdinary(root) ? JSON.stringify(root) : JSON.stringify(root, replace);
  } catch (cause) {
    throw cause instanceof InvalidError ? cause : new InvalidError(String(cause), { cause });
  }
  if (json === undefined) throw refuse("the value", "a JSON value", undefined);
  return exact.length === 0 ? json : json.replace(PLACEHOLDER, (_, index) => exact[index]);
}
