// Checks the shape of what users pass. Limits on the values are the library's to enforce.
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

import { InvalidError } from "./errors.js";

/**
 * @param {string} what
 * @param {string} wanted
 * @param {unknown} value
 */
export function refuse(what, wanted, value) {
  const isShown = ["number", "bigint", "boolean", "undefined"].includes(typeof value);
  const given =
    isShown || value === null
      ? inspect(value)
      : `of type ${Object(value).constructor?.name ?? "Object"}`;
  return new InvalidError(`${what} must be ${wanted}, but is ${given}`);
}

/**
 * Puts the place of a mistake before its message.
 * @param {unknown} error
 * @param {string} place
 */
export function locate(error, place) {
  return error instanceof InvalidError
    ? new InvalidError(`${place}: ${error.message}`, error.cause ? { cause: error.cause } : {})
    : error;
}

/**
 * An object with no fields but the known ones, so that a slip such as "tag" cannot lose a boundary.
 * @param {unknown} value
 * @param {string} what
 * @param {readonly string[]} [known] by default any
 * @returns {Record<string, unknown>}
 */
export function fields(value, what, known) {
  if (Object.prototype.toString.call(value) !== "[object Object]") {
    throw refuse(what, "an object", value);
  }
  const object = /** @type {Record<string, unknown>} */ (value);
  const unknown = known && Object.keys(object).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new InvalidError(
      `unknown field ${JSON.stringify(unknown)} in ${what}; the fields are ${known?.join(", ")}`,
    );
  }
  return object;
}

/**
 * @param {unknown} value
 * @param {string} what
 * @returns {readonly unknown[]}
 */
export function list(value, what) {
  if (!Array.isArray(value)) throw refuse(what, "an array", value);
  return value;
}

/**
 * A string that survives the way to C: NUL would end it, and a lone surrogate has no UTF-8.
 * @param {unknown} value
 * @param {string} what
 */
export function text(value, what) {
  if (typeof value !== "string") throw refuse(what, "a string", value);
  if (value.includes("\0")) throw new InvalidError(`${what} has a control character (NUL)`);
  if (/\p{Surrogate}/u.test(value)) throw new InvalidError(`${what} has a lone surrogate`);
  return value;
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function whole(value, what, least = 0) {
  const number = typeof value === "bigint" ? Number(value) : value;
  if (typeof number !== "number" || !Number.isSafeInteger(number) || number < least) {
    throw refuse(what, `a whole number from ${least} to 2^53 - 1`, value);
  }
  return number;
}

/**
 * Gives 0 for a value that is left out.
 * @param {unknown} value
 * @param {string} what
 */
export const optionalWhole = (value, what, least = 0) =>
  value === undefined ? 0 : whole(value, what, least);

/**
 * @param {unknown} value
 * @param {string} what
 */
export function int64(value, what) {
  const integer = Number.isSafeInteger(value) ? BigInt(Number(value)) : value;
  if (typeof integer !== "bigint" || BigInt.asIntN(64, integer) !== integer) {
    throw refuse(what, "a safe integer, or a bigint that fits in 64 bits with its sign", value);
  }
  return integer;
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function flag(value, what) {
  if (value !== undefined && typeof value !== "boolean") throw refuse(what, "a boolean", value);
  return value === true;
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function callable(value, what) {
  if (typeof value !== "function") throw refuse(what, "a function", value);
  return /** @type {(...values: unknown[]) => unknown} */ (value);
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export const optionalCallable = (value, what) =>
  value === undefined ? undefined : callable(value, what);

/**
 * A path or URL as text.
 * @param {unknown} url
 */
export function location(url) {
  if (!(url instanceof URL)) return url;
  return url.protocol === "file:" ? fileURLToPath(url) : url.href;
}

export const unawaitedError = () =>
  new InvalidError(
    "nothing was committed: the function returned before its calls had ended, so await each one",
  );

/** @typedef {{ by: bigint, key?: string, min?: bigint, max?: bigint }} Increment */

/**
 * The arguments of a counter's `next`, which are a step, options, or both.
 * @param {unknown} by
 * @param {unknown} given
 * @param {(options: unknown, ...names: string[]) => Record<string, unknown>} take checks options
 */
export function increment(by, given, take = onlyOptions) {
  if (typeof by === "object" && by !== null && given === undefined) [by, given] = [undefined, by];
  const { key, min, max, ...rest } = take(given, "key", "min", "max");
  /** @type {Increment} */
  const change = { by: by === undefined ? 1n : int64(by, "the step") };
  if (key !== undefined) change.key = text(key, "key");
  if (min !== undefined) change.min = int64(min, "min");
  if (max !== undefined) change.max = int64(max, "max");
  return { change, rest };
}

/**
 * The options of a call that has no signal or timeout of its own.
 * @param {unknown} value
 * @param {string[]} known
 */
export const onlyOptions = (value = {}, ...known) => fields(value, "the options", known);

/** @typedef {{ signal?: AbortSignal, timeoutMs?: number }} CallOptions */

/**
 * The options that every call takes, and the `others` of this call.
 * @param {unknown} value
 * @param {string[]} others
 * @returns {CallOptions & Record<string, unknown>}
 */
export function options(value = {}, ...others) {
  const known = [...others, "signal", "timeoutMs", "onReport"];
  const object = fields(value, "the options", known);
  // Taken by name, since a spread would drop what is inherited, such as a runner's flush method.
  const given = Object.fromEntries(known.map((name) => [name, object[name]]));
  const { signal } = given;
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw refuse("signal", "an AbortSignal", signal);
  }
  optionalCallable(given.onReport, "onReport");
  return {
    ...given,
    signal,
    timeoutMs: optionalWhole(given.timeoutMs, "timeoutMs", 1) || undefined,
  };
}
