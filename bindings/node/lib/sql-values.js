// Between JavaScript's values and PostgreSQL's text. What a value could not hold exactly stays text.
import { types } from "node:util";

import * as check from "./check.js";
import { parseJson, stringifyJson } from "./json.js";

// ---- Parameters ----

/** @param {number} number */
function encodeNumber(number) {
  if (Object.is(number, -0)) return "-0";
  // Beyond 2^53 its last digits are made up. Integer columns refuse it in this form.
  return Math.abs(number) > Number.MAX_SAFE_INTEGER ? number.toExponential() : String(number);
}

/**
 * @param {readonly unknown[]} items
 * @param {string} what
 * @returns {string}
 */
function encodeArray(items, what) {
  // "{}" would pass for an empty object in a JSON column. Only an array takes a form feed as space.
  if (items.length === 0) return "{\f}";
  const texts = Array.from(items, (item) => {
    if (item === null) return "NULL";
    if (Array.isArray(item)) return encodeArray(item, what);
    return `"${encode(item, `an element of ${what}`).replace(/["\\]/g, "\\$&")}"`;
  });
  return `{${texts.join(",")}}`;
}

/**
 * @param {unknown} value not null
 * @param {string} what
 * @returns {string}
 */
export function encode(value, what) {
  if (typeof value === "string") return value;
  if (typeof value === "number") return encodeNumber(value);
  if (typeof value === "bigint" || typeof value === "boolean") return String(value);
  if (typeof value !== "object") throw check.refuse(what, "a value or null", value);
  if (Array.isArray(value)) return encodeArray(value, what);
  if (types.isUint8Array(value)) return `\\x${Buffer.from(value).toString("hex")}`;
  if (types.isDate(value) && !Number.isNaN(value.getTime())) return value.toISOString();
  if (ArrayBuffer.isView(value)) throw check.refuse(what, "a Uint8Array or an array", value);
  try {
    return stringifyJson(value);
  } catch (error) {
    throw check.locate(error, what);
  }
}

// ---- Results ----

/** @typedef {(text: string) => unknown} Decoder */

const asText = (/** @type {string} */ text) => text;

/** @param {string} text in either form of the setting bytea_output */
function decodeBytes(text) {
  if (text.startsWith("\\x")) return Buffer.from(text.slice(2), "hex");
  const unescape = (/** @type {string} */ _, /** @type {string} */ code) =>
    code === "\\" ? code : String.fromCharCode(parseInt(code, 8));
  return Buffer.from(text.replace(/\\(\\|\d{3})/g, unescape), "latin1");
}

const TIMESTAMP = /^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(?:\.(\d+))?(?:([+-])([\d:]+))?$/;

/**
 * RFC 3339 with microseconds, which a Date would drop. With a zone, it is in UTC.
 * @param {string} text
 */
function decodeTimestamp(text) {
  const [matched, day, time, fraction = "", sign, offset] = TIMESTAMP.exec(text) ?? [];
  if (!matched) return text;
  const microseconds = fraction.padEnd(6, "0");
  if (!sign) return `${day}T${time}.${microseconds}`;
  const [hours, minutes = 0, seconds = 0] = offset.split(":").map(Number);
  const offsetMs = (sign === "-" ? -1000 : 1000) * (hours * 3600 + minutes * 60 + seconds);
  const utc = new Date(Date.parse(`${day}T${time}Z`) - offsetMs);
  return `${utc.toISOString().slice(0, -4)}${microseconds}Z`;
}

const ARRAY_TOKEN = /[{}]|"([^"\\]*(?:\\.[^"\\]*)*)"|[^{},]+/gs;

/**
 * @param {Decoder} decode
 * @returns {Decoder}
 */
const arrayOf = (decode) => (text) => {
  if (!text.startsWith("{")) return text; // its first index is not 1
  /** @type {unknown[][]} */
  const open = [[]];
  for (const [token, quoted] of text.matchAll(ARRAY_TOKEN)) {
    if (token === "{") {
      open.push([]);
      continue;
    }
    let item;
    if (token === "}") item = open.pop();
    else item = token === "NULL" ? null : decode(quoted?.replace(/\\(.)/gs, "$1") ?? token);
    open[open.length - 1].push(item);
  }
  return open[0][0];
};

/** @type {[type: number, arrayType: number, decode: Decoder][]} The numbers are pg_type's OIDs. */
const TYPES = [
  [16, 1000, (text) => text === "t"], // boolean
  [17, 1001, decodeBytes], // bytea
  [18, 1002, asText], // "char"
  [19, 1003, asText], // name
  [20, 1016, BigInt], // bigint
  [21, 1005, Number], // smallint
  [23, 1007, Number], // integer
  [25, 1009, asText], // text
  [26, 1028, Number], // oid
  [114, 199, parseJson], // json
  [650, 651, asText], // cidr
  [700, 1021, Number], // real
  [701, 1022, Number], // double precision
  [869, 1041, asText], // inet
  [1042, 1014, asText], // character
  [1043, 1015, asText], // character varying
  [1082, 1182, asText], // date
  [1083, 1183, asText], // time
  [1114, 1115, decodeTimestamp], // timestamp
  [1184, 1185, decodeTimestamp], // timestamptz
  [1186, 1187, asText], // interval
  [1266, 1270, asText], // timetz
  [1700, 1231, asText], // numeric
  [2950, 2951, asText], // uuid
  [3802, 3807, parseJson], // jsonb
];

const DECODERS = new Map(
  TYPES.flatMap(([type, arrayType, decode]) => [
    [type, decode],
    [arrayType, arrayOf(decode)],
  ]),
);

/** @param {number} type */
export const decoderFor = (type) => DECODERS.get(type) ?? asText;
