// A Tally store as an EventStore of @dcb-es/event-store.
import { AppendConditionError, ensureIsArray, SequencePosition, Tags } from "@dcb-es/event-store";

import { refuse } from "./check.js";
import { AbortError, ClosedError, ConflictError, InvalidError } from "./errors.js";
import { open } from "./store.js";

/**
 * @import * as dcb from "@dcb-es/event-store"
 * @import * as api from "../types/index.js"
 * @import { TallyEventStore as Declared } from "../types/dcb-es.js"
 * @typedef {{ condition: dcb.AppendCondition, commandIndex: number }} Guard
 */

/** @param {dcb.SequencePosition | undefined} position */
const numberOf = (position) => (position ? Number(position.toString()) : undefined);

/** @param {number} number */
const positionOf = (number) => SequencePosition.fromString(String(number));

/** @param {dcb.Tags | undefined} tags */
function valuesOf(tags) {
  if (tags && !Array.isArray(tags.values)) throw refuse("tags", "a Tags", tags);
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
 * @returns {dcb.SequencedEvent}
 */
function sequenced({ position, type, tags: values, data, metadata }) {
  // Tags.from refuses spaces, which other writers of the store may have used.
  const tags = Tags.createEmpty();
  tags.values.push(...values);
  return { event: { type, tags, data, metadata }, position: positionOf(position) };
}

/**
 * Gives each condition an event to stand before: its command's first. Tally has no commands without
 * events, so around one the conditions shift, in order. That changes nothing, since no condition
 * sees its own append.
 * @param {dcb.AppendCommand[]} commands
 */
function placeGuards(commands) {
  /** @type {{ event: dcb.DcbEvent, guard?: Guard }[]} */
  const places = [];
  const guards = [];
  for (const [commandIndex, { events, condition }] of commands.entries()) {
    if (condition) guards.push({ condition, commandIndex, first: places.length });
    for (const event of ensureIsArray(events)) places.push({ event });
  }
  const spare = places.length - guards.length;
  if (places.length === 0) throw new InvalidError("Cannot append zero events");
  if (spare < 0) throw new InvalidError("an append has more conditions than events");
  let at = -1;
  for (const [index, guard] of guards.entries()) {
    at = Math.min(Math.max(at + 1, guard.first), index + spare);
    places[at].guard = guard;
  }
  return places;
}

/** @param {ReturnType<typeof placeGuards>} places */
function commandsOf(places) {
  /** @type {{ events: api.NewEvent[], condition?: api.Condition }[]} */
  const commands = [];
  /** @type {(Guard | undefined)[]} */
  const guards = [];
  for (const { event, guard } of places) {
    if (guard || commands.length === 0) {
      const condition = guard && {
        failIfEventsMatch: queryOf(guard.condition.failIfEventsMatch),
        after: numberOf(guard.condition.after),
      };
      commands.push({ events: [], condition });
      guards.push(guard);
    }
    const { type, tags, data, metadata } = event;
    commands[commands.length - 1].events.push({ type, tags: valuesOf(tags), data, metadata });
  }
  return { commands, guards };
}

/** @implements {Declared} */
export class TallyEventStore {
  #source;
  #options;
  /** @type {Promise<api.Store> | undefined} */
  #opening;
  /** @type {Promise<void> | undefined} */
  #closed;

  /**
   * @param {string | URL | api.Store} source
   * @param {api.OpenOptions} [options]
   */
  constructor(source, options) {
    this.#source = source;
    this.#options = options;
  }

  /** A failed open is tried again by the next call. */
  async #store() {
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
    const given = ensureIsArray(input);
    const { commands, guards } = commandsOf(placeGuards(given));
    const store = await this.#store();
    try {
      return positionOf((await store.append(commands, { ignoreOwnEvents: true })).last);
    } catch (error) {
      const guard = error instanceof ConflictError && guards[error.commandIndex];
      if (!guard) throw error;
      const commandIndex = given.length > 1 ? guard.commandIndex : undefined;
      throw Object.assign(new AppendConditionError(guard.condition, commandIndex), {
        cause: error,
      });
    }
  }

  /**
   * @param {dcb.Query} query
   * @param {dcb.ReadOptions} [options]
   */
  async *read(query, { backwards, after, limit } = {}) {
    const bound = { [backwards ? "before" : "after"]: numberOf(after) };
    const options = { ...bound, backwards, limit: limit || undefined };
    for await (const event of (await this.#store()).read(queryOf(query), options)) {
      yield sequenced(event);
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
        yield sequenced(event);
      }
    } catch (error) {
      if (!(error instanceof AbortError)) throw error;
    }
  }

  async close() {
    // Taking the store as an append does puts the close behind those already called.
    this.#closed ??= (this.#opening ? this.#store() : Promise.resolve(undefined)).then(
      (store) => store?.close(),
      () => {},
    );
    await this.#closed;
  }
}
