// A Tally store as an EventStore of @dcb-es/event-store, and the way to move into one.
import { types } from "node:util";

import { listOf } from "./append.js";
import * as check from "./check.js";
import { AbortError, ClosedError, ConflictError, InvalidError } from "./errors.js";
import { stringifyJson } from "./json.js";
import { open } from "./store.js";
import { Writer } from "./wire.js";

/**
 * @import * as dcb from "@dcb-es/event-store"
 * @import * as api from "../types/index.js"
 * @import { CopyOptions, TallyEventStore as Declared } from "../types/dcb-es.js"
 * @typedef {{ condition: dcb.AppendCondition, commandIndex: number }} Placed
 */

/**
 * That library cannot be required, only imported. So it is loaded with the first store.
 * @type {typeof import("@dcb-es/event-store")}
 */
let peer;

const loadPeer = async () => (peer ??= await import("@dcb-es/event-store"));

/** @param {dcb.SequencePosition | undefined} position */
const numberOf = (position) => (position ? Number(position.toString()) : undefined);

/** @param {number} number */
const positionOf = (number) => peer.SequencePosition.fromString(String(number));

/** @param {dcb.Tags | undefined} tags */
function valuesOf(tags) {
  if (tags && !Array.isArray(tags.values)) throw check.refuse("tags", "a Tags", tags);
  return tags?.values;
}

/**
 * @param {dcb.Query} query
 * @returns {api.Query}
 */
const queryOf = (query) => ({
  items: query.isAll ? [] : query.items.map(({ types, tags }) => ({ types, tags: valuesOf(tags) })),
});

/**
 * @param {api.StoredEvent} stored
 * @param {dcb.SequencePosition} position
 * @returns {dcb.SequencedEvent}
 */
function sequenced({ type, tags: values, data, metadata }, position) {
  // Tags.from refuses spaces, which other writers of the store may have used.
  const tags = peer.Tags.createEmpty();
  tags.values.push(...values);
  return { event: { type, tags, data, metadata }, position };
}

/**
 * Gives each condition an event to stand before: its command's first. Tally has no commands without
 * events, so around one the conditions shift, in order. That changes nothing, since no condition
 * sees its own append.
 * @param {dcb.AppendCommand[]} commands
 */
function placeConditions(commands) {
  /** @type {{ event: dcb.DcbEvent, placed?: Placed }[]} */
  const places = [];
  const conditions = [];
  for (const [commandIndex, { events, condition }] of commands.entries()) {
    if (condition) conditions.push({ condition, commandIndex, first: places.length });
    for (const event of listOf(events)) places.push({ event });
  }
  const spare = places.length - conditions.length;
  if (places.length === 0) throw new InvalidError("Cannot append zero events");
  if (spare < 0) throw new InvalidError("an append has more conditions than events");
  let at = -1;
  for (const [index, placed] of conditions.entries()) {
    at = Math.min(Math.max(at + 1, placed.first), index + spare);
    places[at].placed = placed;
  }
  return places;
}

/**
 * Takes a copy of everything, since the store may not be open before the caller runs again.
 * @param {ReturnType<typeof placeConditions>} places
 */
function commandsOf(places) {
  /** @type {{ events: api.NewEvent[], placed?: Placed }[]} */
  const commands = [];
  for (const { event, placed } of places) {
    if (placed || commands.length === 0) commands.push({ events: [], placed });
    const { type, tags, data, metadata } = event;
    commands[commands.length - 1].events.push({ type, tags: valuesOf(tags), data, metadata });
  }
  return commands.map(({ events, placed }) => ({
    // Store.append takes events that are already encoded, though it declares no such thing.
    events: /** @type {never} */ (new Writer().events(events)),
    query: placed && structuredClone(queryOf(placed.condition.failIfEventsMatch)),
    after: numberOf(placed?.condition.after) ?? 0,
    placed,
  }));
}

/** @implements {Declared} */
export class TallyEventStore {
  #source;
  #options;
  /** @type {Promise<api.Store> | undefined} */
  #opening;
  /** @type {Promise<void> | undefined} */
  #closed;
  /** @type {Set<Promise<unknown>>} */
  #appends = new Set();
  /** An `after` up to this needs no request to know that the log gave it out. */
  #highestSeen = 0;

  /**
   * @param {string | URL | api.Store} source
   * @param {api.OpenOptions} [options]
   */
  constructor(source, options) {
    this.#source = source;
    this.#options = options;
  }

  async #store() {
    return (await Promise.all([this.#open(), loadPeer()]))[0];
  }

  /** A failed open is tried again by the next call. */
  async #open() {
    const source = this.#source;
    if (this.#closed) throw new ClosedError("the event store is closed");
    if (typeof source === "object" && !(source instanceof URL)) return source;
    this.#opening ??= open(source, this.#options).catch((error) => {
      this.#opening = undefined;
      throw error;
    });
    return this.#opening;
  }

  /** @param {dcb.AppendCommand | dcb.AppendCommand[]} input */
  async append(input) {
    const given = listOf(input);
    const isBatch = given.length > 1;
    const commands = commandsOf(placeConditions(given));
    const appending = this.#store().then((store) => this.#append(store, commands));
    this.#appends.add(appending);
    try {
      return this.#seen((await appending).last);
    } catch (error) {
      const placed = error instanceof ConflictError && commands[error.commandIndex].placed;
      if (!placed) throw error;
      const commandIndex = isBatch ? placed.commandIndex : undefined;
      throw Object.assign(new peer.AppendConditionError(placed.condition, commandIndex), {
        cause: error,
      });
    } finally {
      this.#appends.delete(appending);
    }
  }

  /**
   * The library's interface allows an `after` that the log never gave out, which Tally refuses. It
   * says nothing of what its writer has seen, so its condition is checked against the whole log.
   * @param {api.Store} store
   * @param {ReturnType<typeof commandsOf>} commands
   */
  async #append(store, commands) {
    const appendWithin = (/** @type {number} */ last) =>
      store.append(
        commands.map(({ events, query, after }) => ({
          events,
          condition: query && { failIfEventsMatch: query, after: after > last ? 0 : after },
        })),
        { ignoreOwnEvents: true },
      );
    if (commands.every(({ after }) => after <= this.#highestSeen)) {
      try {
        return await appendWithin(this.#highestSeen);
      } catch (error) {
        // The store may have been restored since that position was seen.
        if (!(error instanceof InvalidError) || !commands.some(({ after }) => after)) throw error;
      }
    }
    this.#highestSeen = await store.lastPosition();
    return appendWithin(this.#highestSeen);
  }

  /** @param {number} position */
  #seen(position) {
    this.#highestSeen = Math.max(this.#highestSeen, position);
    return positionOf(position);
  }

  /**
   * @param {dcb.Query} query
   * @param {dcb.ReadOptions} [options]
   */
  async *read(query, { backwards, after, limit } = {}) {
    const bound = { [backwards ? "before" : "after"]: numberOf(after) };
    const options = { ...bound, backwards, limit: limit || undefined };
    for await (const event of (await this.#store()).read(queryOf(query), options)) {
      yield sequenced(event, this.#seen(event.position));
    }
  }

  /**
   * @param {dcb.Query} query
   * @param {dcb.SubscribeOptions} [options]
   */
  async *subscribe(query, { after, signal } = {}) {
    const options = { after: numberOf(after), signal };
    try {
      for await (const event of (await this.#store()).subscribe(queryOf(query), options)) {
        yield sequenced(event, this.#seen(event.position));
      }
    } catch (error) {
      if (!(error instanceof AbortError)) throw error;
    }
  }

  async close() {
    this.#closed ??= Promise.allSettled(this.#appends)
      .then(() => this.#opening)
      .then(
        (store) => store?.close(),
        () => {},
      );
    await this.#closed;
  }
}

/** Lines go to the library in pieces of about this many characters. */
const PIECE_LENGTH = 65_536;

/**
 * @param {dcb.SequencedEvent} sequenced
 * @param {CopyOptions["timeOf"]} timeOf
 */
function lineOf(sequenced, timeOf) {
  const { type, tags, data, metadata } = sequenced.event;
  const position = check.whole(numberOf(sequenced.position), "a position of the source", 1);
  const payload = types.isUint8Array(data)
    ? { data_base64: Buffer.from(data).toString("base64") }
    : { data };
  try {
    const time = timeOf?.(sequenced);
    return `${stringifyJson({ position, time, type, tags: valuesOf(tags), ...payload, metadata })}\n`;
  } catch (error) {
    throw check.locate(error, `the event at position ${position}`);
  }
}

/**
 * The interface has no word for positions that were given out and have no event. PostgresEventStore
 * reads the last of them as the bound of each read, with a method that it does not declare. Without
 * that method the head is the last event's position, or the option.
 * @param {Pick<dcb.EventStore, "read">} source
 */
async function lastPositionOf(source) {
  const { barrierSnapshot } = Object(source);
  return typeof barrierSnapshot === "function"
    ? Number(await barrierSnapshot.call(source, peer.Query.all()))
    : 0;
}

/**
 * Refuses a source that has an event above `last`, which the copy would lack in silence.
 * @param {Pick<dcb.EventStore, "read">} source
 * @param {number} last
 */
async function requireNoneAbove(source, last) {
  for await (const { position } of source.read(peer.Query.all(), { backwards: true, limit: 1 })) {
    if ((numberOf(position) ?? 0) <= last) return;
    throw new InvalidError(
      `the source got an event at position ${position} during the copy; stop its writers first`,
    );
  }
}

/**
 * The source as the lines of `tally import --events`. The head is fixed before the read, so the read
 * has every event up to it.
 * @param {Pick<dcb.EventStore, "read">} source
 * @param {number} leastHead
 * @param {CopyOptions["timeOf"]} timeOf
 */
async function* historyOf(source, leastHead, timeOf) {
  const head = Math.max(leastHead, await lastPositionOf(source));
  let last = 0;
  let piece = "";
  for await (const sequenced of source.read(peer.Query.all())) {
    piece += lineOf(sequenced, timeOf);
    last = numberOf(sequenced.position) ?? 0;
    if (piece.length >= PIECE_LENGTH) {
      yield Buffer.from(piece);
      piece = "";
    }
  }
  await requireNoneAbove(source, last);
  yield Buffer.from(`${piece}{"head":${Math.max(head, last)}}\n`);
}

/** @type {typeof import("../types/dcb-es.js").copyEventStore} */
export async function copyEventStore(source, target, given) {
  const { head, timeOf, ...options } = check.options(given, "head", "timeOf");
  if (typeof source?.read !== "function") throw check.refuse("the source", "an EventStore", source);
  await loadPeer();
  const history = historyOf(
    source,
    check.optionalWhole(head instanceof peer.SequencePosition ? numberOf(head) : head, "head"),
    /** @type {CopyOptions["timeOf"]} */ (check.optionalCallable(timeOf, "timeOf")),
  );
  const isOpen = typeof target === "object" && !(target instanceof URL);
  if (isOpen && typeof target?.import !== "function") {
    throw check.refuse("the target", "a store or its URL", target);
  }
  const store = isOpen ? target : await open(target);
  try {
    return await store.import(history, { ...options, events: true });
  } finally {
    if (!isOpen) await store.close();
  }
}
