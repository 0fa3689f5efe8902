// A program that must compile against the installed types. It is not run.
import { buildDecisionModel, type EventStore } from "@dcb-es/event-store";
import { ConflictError, open, type Receipt } from "tally-store";
import { TallyEventStore } from "tally-store/dcb-es";
export * as pg from "tally-store/pg";
export * as testing from "tally-store/testing";

await using store = await open("memory:");
const query = { items: [{ tags: ["course=c1"] }] };

export const invoice: bigint = await store.counter("invoice").next();

export const receipt: Receipt | undefined = await store.decide(
  { taken: { query, initial: () => 0, fold: (count) => count + 1 } },
  ({ taken }) => (taken < 3 ? { type: "Booked", data: taken.toFixed() } : undefined),
);

const read = store.read(query);
for await (const event of read) {
  await store
    .append(event, { condition: { failIfEventsMatch: query, after: read.head } })
    .catch((error) => error instanceof ConflictError && error.commandIndex);
}

export const { events } = await (await open("memory:")).import(store.export());

// @ts-expect-error: it is "tags"
await store.append({ type: "A", tag: ["x"] });

const eventStore: EventStore = new TallyEventStore(store);
await buildDecisionModel(eventStore, {});
