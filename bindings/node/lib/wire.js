// The JavaScript half of the format that addon/wire.h describes.
import { types } from "node:util";

import * as check from "./check.js";
import { InvalidError } from "./errors.js";
import { parseJson, RawJson, stringifyJson } from "./json.js";

/** @import { StoredEvent } from "../types/index.js" */

const NONE = 0;
const JSON_TEXT = 1;
const BYTES = 2;

const EVENT_FIELDS = [
  "type",
  "tags",
  "data",
  "data_base64",
  "metadata",
  "position",
  "time",
  "erased",
];

/** @param {Record<string, unknown>} event */
function dataOf({ data, data_base64: base64 }) {
  if (base64 === undefined) return data;
  if (data !== undefined) throw new InvalidError("an event has data or data_base64, not both");
  const bytes = Buffer.from(check.text(base64, "data_base64"), "base64");
  if (bytes.toString("base64") !== base64) throw new InvalidError("data_base64 is not base64");
  return bytes;
}

/** Checks values as it writes them. Its methods chain. */
export class Writer {
  #buffer = Buffer.allocUnsafe(256);
  /** @type {number[]} */
  #eventOffsets = [];
  size = 0;

  get bytes() {
    return this.#buffer.subarray(0, this.size);
  }

  get hasEvents() {
    return this.#eventOffsets.length > 0;
  }

  /** The type and data of each event written so far, as a read would give them. */
  *writtenEvents() {
    for (const offset of this.#eventOffsets) {
      yield new Reader(this.#buffer.subarray(offset, this.size)).typeAndData();
    }
  }

  /** @param {number} more */
  #reserve(more) {
    if (this.size + more > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.size + more, this.size * 2));
      this.#buffer.copy(larger, 0, 0, this.size);
      this.#buffer = larger;
    }
    return this.#buffer;
  }

  /** @param {number | boolean} value */
  number(value) {
    const buffer = this.#reserve(8);
    let rest = Number(value);
    for (; rest >= 128; rest = Math.floor(rest / 128)) buffer[this.size++] = (rest % 128) + 128;
    buffer[this.size++] = rest;
    return this;
  }

  /** @param {bigint} value */
  int64(value) {
    this.size = this.#reserve(8).writeBigInt64LE(value, this.size);
    return this;
  }

  /**
   * @param {unknown} value
   * @param {string} what
   */
  string(value, what) {
    const text = check.text(value, what);
    this.size += this.#reserve(text.length * 3).write(text, this.size);
    return this.number(0);
  }

  /**
   * @param {unknown} value
   * @param {string} what
   */
  optionalString(value, what) {
    return value === undefined ? this.number(false) : this.number(true).string(value, what);
  }

  /** @param {check.Increment} increment */
  increment({ by, key, min, max }) {
    this.int64(by).optionalString(key, "key");
    for (const bound of [min, max]) {
      this.number(bound !== undefined);
      if (bound !== undefined) this.int64(bound);
    }
    return this;
  }

  /**
   * @param {unknown} values
   * @param {"type" | "tag" | "field"} what
   */
  strings(what, values = []) {
    const strings = check.list(values, `${what}s`);
    this.number(strings.length);
    for (const string of strings) this.string(string, `a ${what}`);
    return this;
  }

  /** @param {Writer} other whose bytes it adds */
  written(other) {
    return this.#copy(other.bytes);
  }

  /** @param {Uint8Array} bytes */
  #copy(bytes) {
    this.#reserve(bytes.length).set(bytes, this.size);
    this.size += bytes.length;
    return this;
  }

  /**
   * @param {unknown} value
   * @param {string} what
   */
  #json(value, what) {
    if (value === undefined) return this.number(NONE);
    if (ArrayBuffer.isView(value)) throw check.refuse(what, "a JSON value", value);
    let json;
    try {
      json = stringifyJson(value);
    } catch (error) {
      throw check.locate(error, what);
    }
    const size = Buffer.byteLength(json);
    this.number(JSON_TEXT).number(size).#reserve(size).write(json, this.size);
    this.size += size;
    return this;
  }

  /** @param {unknown} value */
  event(value) {
    const event = check.fields(value, "an event", EVENT_FIELDS);
    const data = dataOf(event);
    this.#eventOffsets.push(this.size);
    this.string(event.type, "type").strings("tag", event.tags);
    if (types.isUint8Array(data)) this.number(BYTES).number(data.length).#copy(data);
    else this.#json(data, "data");
    return this.#json(event.metadata, "metadata");
  }

  /** @param {unknown} values an array, or a Writer that has written one */
  events(values) {
    if (values instanceof Writer) {
      for (const offset of values.#eventOffsets) this.#eventOffsets.push(this.size + offset);
      return this.#copy(values.bytes);
    }
    const events = check.list(values, "events");
    const count = events.length;
    this.number(count);
    for (let index = 0; index < count; index++) {
      try {
        this.event(events[index]);
      } catch (error) {
        throw check.locate(error, `event ${index + 1}`);
      }
    }
    return this;
  }

  /** @param {readonly unknown[]} commands */
  commands(commands) {
    this.number(commands.length);
    for (const [index, given] of commands.entries()) {
      try {
        const { events, condition } = check.fields(given, "a command", ["events", "condition"]);
        this.condition(condition).events(events);
      } catch (error) {
        throw check.locate(error, `command ${index + 1}`);
      }
    }
    return this;
  }

  /** @param {unknown} value */
  query(value) {
    const items = check.list(check.fields(value, "a query", ["items"]).items, "a query's items");
    this.number(items.length);
    for (const given of items) {
      const item = check.fields(given, "a query item", ["types", "tags"]);
      this.strings("type", item.types).strings("tag", item.tags);
    }
    return this;
  }

  /** @param {unknown} value */
  optionalQuery(value) {
    return value === undefined ? this.number(0) : this.query(value);
  }

  /** @param {unknown} value */
  condition(value) {
    if (value === undefined) return this.number(false);
    const condition = check.fields(value, "a condition", ["failIfEventsMatch", "after"]);
    check.fields(condition.failIfEventsMatch, "failIfEventsMatch");
    return this.number(true)
      .query(condition.failIfEventsMatch)
      .number(check.optionalWhole(condition.after, "after"));
  }
}

export class Reader {
  #bytes;
  #at = 0;

  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  get bytes() {
    return this.#bytes;
  }

  get hasMore() {
    return this.#at < this.#bytes.length;
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#bytes.readUInt8(this.#at++);
      value += (byte % 128) * scale;
      if (byte < 128) return value;
    }
  }

  flag() {
    return this.number() !== 0;
  }

  int64() {
    this.#at += 8;
    return this.#bytes.readBigInt64LE(this.#at - 8);
  }

  string() {
    const start = this.#at;
    this.#at = this.#bytes.indexOf(0, start) + 1;
    return this.#bytes.toString("utf8", start, this.#at - 1);
  }

  /** @param {boolean} raw */
  #payload(raw) {
    const kind = this.number();
    if (kind === NONE) return undefined;
    const size = this.number();
    const start = this.#at;
    this.#at += size;
    if (kind === BYTES) return Buffer.from(this.#bytes.subarray(start, this.#at));
    const json = this.#bytes.toString("utf8", start, this.#at);
    return raw ? new RawJson(json) : parseJson(json);
  }

  typeAndData() {
    const type = this.string();
    for (let tags = this.number(); tags > 0; tags--) this.string();
    return { type, data: this.#payload(false) };
  }

  stored(raw = false) {
    const position = this.number();
    const time = this.string();
    /** @type {StoredEvent} */
    const event = { position, time, type: this.string(), tags: [] };
    for (let left = this.number(); left > 0; left--) event.tags.push(this.string());
    const data = this.#payload(raw);
    if (data !== undefined) event.data = data;
    const metadata = this.#payload(raw);
    if (metadata !== undefined) event.metadata = metadata;
    if (this.flag()) event.erased = true;
    return event;
  }

  /** @param {boolean} raw */
  page(raw) {
    const events = [];
    while (this.flag()) events.push(this.stored(raw));
    return { events, isLast: this.flag(), freshness: this.freshness(), position: this.number() };
  }

  freshness() {
    return { erasures: this.number(), trustMs: this.number() / 1000 };
  }

  /** The bytes from here to the end. */
  rest() {
    return this.#bytes.subarray(this.#at);
  }

  /** The strings from here to the end. */
  strings() {
    const strings = [];
    while (this.hasMore) strings.push(this.string());
    return strings;
  }

  receipt() {
    return { first: this.number(), last: this.number(), repeated: this.flag() };
  }

  conflict() {
    this.receipt();
    return { commandIndex: this.number(), position: this.number() };
  }
}
