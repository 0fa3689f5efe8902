// What can be known of a projection's state: whether a snapshot would bring it back, and whether it
// has changed. Both err on the side of "no", which costs time and never changes a result.
import { isDeepStrictEqual, types } from "node:util";

/** @import { Codec } from "../types/index.js" */

/** Starts a codec's bytes. No JSON text starts with it. */
const BYTES_MARK = 0;

/**
 * @param {unknown} value
 * @returns {value is object}
 */
const isObject = (value) => typeof value === "object" && value !== null;

/**
 * Told by name, since in Jest values come from two realms, each with its own prototypes.
 * @param {object} object
 * @returns {string | undefined} the built-in class that made it, if not through a subclass
 */
function builtInClassOf(object) {
  if (types.isProxy(object)) return undefined;
  const prototype = Object.getPrototypeOf(object);
  if (prototype === Object.prototype) return "Object";
  if (prototype === Array.prototype) return "Array";
  const kind = prototype && Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  const isBuiltIn = typeof kind === "function" && /\{ \[native code\] \}$/.test(String(kind));
  return isBuiltIn ? kind.name : undefined;
}

/**
 * What JSON would lose of this value itself, leaving aside its members.
 * @param {unknown} value
 */
function lostInJson(value) {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return undefined;
  if (typeof value === "number") {
    return Object.is(value, -0) ? "-0" : Number.isFinite(value) ? undefined : String(value);
  }
  if (typeof value !== "object") return value === undefined ? "undefined" : `a ${typeof value}`;
  const kind = builtInClassOf(value);
  if (kind === "Object") return undefined;
  if (kind !== "Array") return `an instance of ${value.constructor?.name ?? "no class"}`;
  const { length } = /** @type {unknown[]} */ (value);
  const keys = Reflect.ownKeys(value);
  const isDense = keys.length === length + 1 && keys[length] === "length";
  return isDense ? undefined : "an array with holes or named members";
}

/**
 * @param {unknown} root
 * @throws {Error} if JSON.parse would not give an equal value
 */
function exactJson(root) {
  const seen = new Set();
  for (const pending = [root]; pending.length > 0;) {
    const value = pending.pop();
    const lost = seen.has(value) ? "one object in two places" : lostInJson(value);
    if (lost) throw new Error(`JSON cannot carry ${lost}`);
    if (!isObject(value)) continue;
    seen.add(value);
    for (const key of Array.isArray(value) ? value.keys() : Reflect.ownKeys(value)) {
      const member = Object.getOwnPropertyDescriptor(value, key);
      if (typeof key === "symbol" || !member?.enumerable || !("value" in member)) {
        throw new Error("JSON cannot carry a getter or a hidden member");
      }
      pending.push(member.value);
    }
  }
  return JSON.stringify(root);
}

/**
 * @param {Buffer} bytes
 * @param {Codec<unknown> | undefined} codec
 */
export function decodeState(bytes, codec) {
  if (!codec) return JSON.parse(bytes.toString());
  const isBytes = bytes[0] === BYTES_MARK;
  return codec.decode(isBytes ? Buffer.from(bytes.subarray(1)) : JSON.parse(bytes.toString()));
}

/**
 * @param {unknown} state
 * @param {Codec<unknown> | undefined} codec
 * @throws {unknown} if the bytes would not bring the state back
 */
export async function encodeState(state, codec) {
  if (!codec) return Buffer.from(exactJson(state));
  const encoded = await codec.encode(state);
  const bytes = types.isUint8Array(encoded)
    ? Buffer.concat([Uint8Array.of(BYTES_MARK), encoded])
    : Buffer.from(exactJson(encoded));
  if (!isCopyOf(await decodeState(bytes, codec), state)) {
    throw new Error("its codec does not bring the state back, with its members in their order");
  }
  return bytes;
}

/**
 * Every key and value that can be reached from a state, with objects by identity. While this list
 * stays the same, so has the state. A copy would not do: a state may point at the program's own
 * constants, and be compared with them.
 * @param {unknown} state
 * @returns {unknown[] | undefined} nothing if a part can hide a change, as a private field can
 */
export function contentsOf(state) {
  const contents = [state];
  const seen = new Set();
  for (const value of contents) {
    if (typeof value === "function") return undefined;
    if (!isObject(value) || seen.has(value)) continue;
    seen.add(value);
    const kind = builtInClassOf(value);
    if (types.isDate(value) && kind === "Date") {
      contents.push(value.getTime());
    } else if ((types.isMap(value) && kind === "Map") || (types.isSet(value) && kind === "Set")) {
      contents.push(value.size);
      value.forEach((member, key) => contents.push(key, member));
    } else if (kind !== "Object" && kind !== "Array") {
      return undefined;
    }
    const keys = Reflect.ownKeys(value);
    contents.push(keys.length);
    for (const key of keys) {
      const member = Object.getOwnPropertyDescriptor(value, key);
      contents.push(key, member?.get ?? member?.value);
    }
  }
  return contents;
}

/**
 * @param {unknown} state
 * @param {unknown[] | undefined} contents as they were
 */
export function isUnchanged(state, contents) {
  const now = contents && contentsOf(state);
  if (!now || now.length !== contents.length) return false;
  return now.every((value, index) => Object.is(value, contents[index]));
}

/**
 * Whether no fold could tell them apart. `isDeepStrictEqual` would miss a change of order and a
 * shared object that has become two, and in Jest it tells the two realms' classes apart.
 * @param {unknown} copy
 * @param {unknown} state
 */
function isCopyOf(copy, state) {
  const [ours, theirs] = [contentsOf(state), contentsOf(copy)];
  if (!ours || !theirs) return isDeepStrictEqual(copy, state);
  const [copyOf, originalOf] = [new Map(), new Map()];
  /** @type {(value: unknown, index: number) => boolean} */
  const matches = (value, index) => {
    const other = theirs[index];
    if (!isObject(value) || !isObject(other)) return Object.is(value, other);
    if (copyOf.has(value) || originalOf.has(other)) return copyOf.get(value) === other;
    copyOf.set(value, other);
    originalOf.set(other, value);
    return builtInClassOf(value) === builtInClassOf(other);
  };
  return ours.length === theirs.length && ours.every(matches);
}
