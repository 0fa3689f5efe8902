// Builds queries. To the library an empty list restricts nothing, and "account=undefined" is a tag
// like any other, shared by all who make that slip. So both are refused here.
import * as check from "./check.js";
import { InvalidError } from "./errors.js";

/** @import * as api from "../types/index.js" */

/** What a template makes of a value that is missing, or is no text. */
const LOST_VALUE = /=(undefined|null|NaN|\[object \w+\])?$/;

/** @type {api.Query} */
const EVERYTHING = Object.freeze({ items: Object.freeze([]) });

/**
 * @template T
 * @param {T[]} values
 * @param {string} what
 */
function some(values, what) {
  if (values.length > 0) return values;
  throw new InvalidError(`the list of ${what} is empty; to match all, say match.everything()`);
}

/**
 * Arguments that are values or lists of values. An array's holes become undefined.
 * @param {unknown[]} given
 * @param {string} what
 */
const flatten = (given, what) =>
  some(given, what).flatMap((each) => (Array.isArray(each) ? some([...each], what) : [each]));

/**
 * @param {unknown} value
 * @param {string} what
 */
function word(value, what) {
  const text = check.text(value, what);
  if (text === "") throw new InvalidError(`${what} is empty`);
  return text;
}

/** @param {[string, unknown]} entry */
function namedTag([name, value]) {
  const shown = JSON.stringify(word(name, "a tag's name"));
  // Or {"a=b": "c"} and {a: "b=c"} would be one tag.
  if (name.includes("=")) throw new InvalidError(`the name of tag ${shown} has an "="`);
  const what = `the value of tag ${shown}`;
  if (typeof value === "string") return `${name}=${word(value, what)}`;
  if (typeof value === "bigint" || typeof value === "boolean") return `${name}=${value}`;
  // Beyond that, different ids round to one number.
  const isExact = typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (isExact) return `${name}=${value}`;
  throw check.refuse(what, "a string, a safe number, a bigint or a boolean", value);
}

/** @param {unknown} given */
function tagsIn(given) {
  if (typeof given === "object" && given !== null) {
    return some(Object.entries(check.fields(given, "tags")), "tags").map(namedTag);
  }
  const tag = word(given, "a tag");
  if (LOST_VALUE.test(tag)) throw new InvalidError(`tag ${JSON.stringify(tag)} lacks its value`);
  return [tag];
}

/** @param {unknown[]} given */
export const tags = (...given) => flatten(given, "tags").flatMap(tagsIn);

/**
 * A frozen copy of an item that restricts something.
 * @param {unknown} given
 * @returns {api.QueryItem}
 */
function itemOf(given) {
  const item = check.fields(given, "a query item", ["types", "tags"]);
  const typesIn = (/** @type {unknown} */ types) =>
    flatten([check.list(types, "types")], "types").map((type) => word(type, "a type"));
  const copy = {
    ...("types" in item && { types: Object.freeze(typesIn(item.types)) }),
    ...("tags" in item && { tags: Object.freeze(tags(check.list(item.tags, "tags"))) }),
  };
  some(Object.keys(copy), "types and tags");
  return Object.freeze(copy);
}

/** @type {WeakSet<object>} the queries whose items are checked and frozen */
const built = new WeakSet();

/**
 * @param {api.QueryItem[]} items
 * @param {PropertyDescriptorMap} methods not enumerable, so that the query stays plain data
 */
function queryOf(items, methods = {}) {
  const query = { items: Object.freeze(items.map((item) => Object.freeze(item))) };
  built.add(Object.freeze(Object.defineProperties(query, methods)));
  return query;
}

/** @param {unknown} given */
function itemsOf(given) {
  const query = check.fields(given, "a query", ["items"]);
  const items = some([...check.list(query.items, "a query's items")], "a query's items");
  return built.has(query) ? /** @type {api.QueryItem[]} */ (items) : items.map(itemOf);
}

export const match = Object.freeze({
  /** @param {unknown[]} given */
  types(...given) {
    const item = itemOf({ types: flatten(given, "types") });
    const withTags = (/** @type {unknown[]} */ ...more) =>
      queryOf([{ ...item, tags: Object.freeze(tags(...more)) }]);
    return queryOf([item], { tags: { value: withTags } });
  },

  /** @param {unknown[]} given */
  tags: (...given) => queryOf([{ tags: Object.freeze(tags(...given)) }]),

  /** @param {unknown[]} given */
  anyOf(...given) {
    const queries = flatten(given, "queries");
    const items = queries.filter((query) => query !== EVERYTHING).flatMap(itemsOf);
    return queries.includes(EVERYTHING) ? EVERYTHING : queryOf(items);
  },

  everything: () => EVERYTHING,
});
