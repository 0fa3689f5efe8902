import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { test } from "node:test";

import {
  AppendConditionError,
  buildDecisionModel,
  MemoryEventStore,
  Query,
  SequencePosition,
  streamAllEventsToArray,
  Tags,
} from "@dcb-es/event-store";
import { ClosedError, InvalidError, NotReadyError, open } from "tally-store";
import { TallyEventStore } from "tally-store/dcb-es";

import { engine, freshUrl, storeTest, times } from "./support.js";

const TYPES = ["A", "B", "C"];
const TAGS = ["a=1", "a=2", "b=1", "b=2", "c=1"];

const dcbEvent = (type, ...tags) => ({ type, tags: Tags.from(tags), data: {}, metadata: {} });
const readAll = (store, query = Query.all(), options) =>
  streamAllEventsToArray(store.read(query, options));

/** The same operations on Tally and on MemoryEventStore. Their positions differ, so a place in the
 * log is given as the number of events up to it. */
class Twins {
  positions = [[SequencePosition.initial()], [SequencePosition.initial()]];
  seen = { appended: 0, refused: 0, read: 0 };

  constructor(store, seed) {
    this.stores = [new TallyEventStore(store), new MemoryEventStore()];
    this.state = seed;
  }

  below(bound) {
    this.state = (this.state * 48271) % 2147483647;
    return this.state % bound;
  }

  some(values, least, most) {
    const count = least + this.below(most - least + 1);
    return [...new Set(times(count, () => values[this.below(values.length)]))];
  }

  query(leastTags) {
    const item = () => ({
      types: this.some(TYPES, 1, 2),
      tags: Tags.from(this.some(TAGS, leastTags, 2)),
    });
    return Query.fromItems(times(1 + this.below(2), item));
  }

  /** Mostly near the end, where conditions may go either way. */
  place() {
    const count = this.positions[0].length;
    const back = this.below(this.below(4) === 0 ? count + 1 : 6);
    return back < count ? count - 1 - back : undefined;
  }

  command(leastEvents) {
    const events = times(leastEvents + this.below(3), () => ({
      ...dcbEvent(TYPES[this.below(3)], ...this.some(TAGS, 0, 3)),
      data: { n: this.below(1000) },
    }));
    const query = this.below(3) > 0 ? this.query(1) : undefined;
    return { events: events.length === 1 ? events[0] : events, query, place: this.place() };
  }

  commandFor(side, { events, query, place }) {
    return {
      events,
      condition: query && { failIfEventsMatch: query, after: this.positions[side][place] },
    };
  }

  async append() {
    const plans = times(1 + this.below(3), (index) => this.command(index === 0 ? 3 : 0));
    if (this.below(2) === 0) plans.reverse();
    const commands = [0, 1].map((side) => plans.map((plan) => this.commandFor(side, plan)));
    const [ours, theirs] = await Promise.allSettled(
      this.stores.map((store, side) => store.append(commands[side])),
    );
    assert.equal(ours.status, theirs.status, ours.reason);
    if (ours.reason) return this.checkRefusal(ours.reason, theirs.reason, commands);

    this.seen.appended++;
    for (const [side, known] of this.positions.entries()) {
      const added = await readAll(this.stores[side], Query.all(), { after: known.at(-1) });
      known.push(...added.map(({ position }) => position));
    }
    assert.ok(ours.value.equals(this.positions[0].at(-1)));
    assert.equal(this.positions[0].length, this.positions[1].length);
  }

  /** Where several conditions fail, Tally may name any of them. */
  async checkRefusal(ours, theirs, commands) {
    this.seen.refused++;
    assert.ok(ours instanceof AppendConditionError, ours);
    assert.equal(typeof ours.commandIndex, typeof theirs.commandIndex);
    assert.equal(ours.appendCondition, commands[0][ours.commandIndex ?? 0].condition);
    const { failIfEventsMatch, after } = commands[1][ours.commandIndex ?? 0].condition;
    assert.notEqual((await readAll(this.stores[1], failIfEventsMatch, { after })).length, 0);
  }

  async read() {
    const query = this.below(4) === 0 ? Query.all() : this.query(0);
    const place = this.place();
    const options = { backwards: this.below(2) === 0, limit: [undefined, 0, 1, 4][this.below(4)] };
    const [ours, theirs] = await Promise.all(
      this.positions.map(async (known, side) => {
        const found = await readAll(this.stores[side], query, { ...options, after: known[place] });
        return found.map(({ event, position }) => ({
          ...event,
          tags: event.tags.values,
          place: known.findIndex((each) => each.equals(position)),
        }));
      }),
    );
    assert.deepEqual(ours, theirs);
    this.seen.read += ours.length;
  }
}

const seed = Number(process.env.TALLY_SEED ?? randomInt(1, 2 ** 31 - 1));

storeTest(`random operations agree with MemoryEventStore (TALLY_SEED=${seed})`, async (store) => {
  const twins = new Twins(store, seed);
  const least = { embedded: 100, postgres: 40, dynamodb: 12 }[engine];
  while (Object.values(twins.seen).some((count) => count < least)) {
    await twins.append();
    await twins.read();
  }
});

storeTest("buildDecisionModel keeps a capacity under races", async (store) => {
  const eventStore = new TallyEventStore(store);
  const taken = {
    tagFilter: Tags.fromObj({ course: "c1" }),
    init: 0,
    when: { Booked: (_, count) => count + 1 },
  };
  async function book() {
    const { state, appendCondition: condition } = await buildDecisionModel(eventStore, { taken });
    if (state.taken >= 3) return false;
    return eventStore.append({ events: dcbEvent("Booked", "course=c1"), condition }).then(
      () => true,
      (error) => (error instanceof AppendConditionError ? book() : Promise.reject(error)),
    );
  }
  assert.equal((await Promise.all(times(6, book))).filter(Boolean).length, 3);
  assert.equal((await readAll(eventStore)).length, 3);
});

storeTest("a position that the log never gave out hides no event", async (store) => {
  const eventStore = new TallyEventStore(store);
  const failIfEventsMatch = Query.fromItems([{ types: ["Claimed"], tags: Tags.from(["n=1"]) }]);
  const after = SequencePosition.fromString("500000");
  const claim = { events: dcbEvent("Claimed", "n=1"), condition: { failIfEventsMatch, after } };
  const results = await Promise.allSettled(times(3, () => eventStore.append(claim)));
  assert.equal(results.filter(({ reason }) => reason instanceof AppendConditionError).length, 2);
  await assert.rejects(eventStore.subscribe(Query.all(), { after }).next(), InvalidError);

  // One that it gave to another client keeps its meaning.
  const known = results.find(({ value }) => value).value;
  await new TallyEventStore(store).append({
    ...claim,
    condition: { failIfEventsMatch, after: known },
  });
  assert.equal((await readAll(eventStore)).length, 2);
});

storeTest("aborting ends a subscription quietly", async (store) => {
  const eventStore = new TallyEventStore(store);
  const after = await eventStore.append({ events: dcbEvent("Before") });
  await store.append({ type: "Foreign", tags: ["with space"] });
  const controller = new AbortController();
  const options = { after, signal: controller.signal, pollIntervalMs: 5 };
  const seen = [];
  for await (const { event } of eventStore.subscribe(Query.all(), options)) {
    if (seen.push(event.tags.values) === 1) await eventStore.append({ events: dcbEvent("A", "t") });
    else setImmediate(() => controller.abort());
  }
  assert.deepEqual(seen, [["with space"], ["t"]]);
  assert.deepEqual(await streamAllEventsToArray(eventStore.subscribe(Query.all(), options)), []);
});

test("an event store opens its URL when first used, and again after a failure", async () => {
  const url = freshUrl();
  const eventStore = new TallyEventStore(url, { mustExist: true });
  await assert.rejects(readAll(eventStore), NotReadyError);
  await (await open(url, { initialize: true })).close();
  await assert.rejects(eventStore.append({ events: [] }), /zero events/);
  await assert.rejects(eventStore.append({ events: { type: "A", tags: ["t"] } }), /must be a Tags/);
  await eventStore.append({ events: dcbEvent("A") });
  assert.equal((await readAll(eventStore)).length, 1);
  await eventStore.close();
  await assert.rejects(readAll(eventStore), ClosedError);
});

storeTest("closing an event store lets an append that was called finish", async (store, url) => {
  const eventStore = new TallyEventStore(url);
  await Promise.all([eventStore.append({ events: dcbEvent("A") }), eventStore.close()]);
  assert.equal((await store.readAll()).events.length, 1);
});
