// What the types of events accept, narrow and refuse. It is compiled, not run.
import {
  type EventsOf,
  match,
  type NewEvent,
  open,
  type Projection,
  projectionFor,
  type Query,
  type Store,
  type StoredEvent,
  type StoreOf,
  tags,
} from "tally-store";
import { TallyEventStore } from "tally-store/dcb-es";
import { given } from "tally-store/testing";
import * as v from "valibot";
import { z } from "zod";

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** `is<T>()(value, true)` compiles if the value has just that type, and not `any`. */
declare function is<Wanted>(): <Given>(value: Given, same: Same<Given, Wanted>) => void;

type WalletEvent =
  | { type: "Opened"; data: { owner: string } }
  | { type: "Deposited"; data: { amount: number } }
  | { type: "Withdrawn"; data: { amount: number }; metadata?: { by: string } }
  | { type: "Closed" };
type AllTypes = WalletEvent["type"];

const store = await open<WalletEvent>("memory:");
const account = "a1";
const money = match.types("Deposited", "Withdrawn").tags({ account });
declare const missing: string | undefined;

// ---- Appends ----

await store.append({ type: "Deposited", tags: tags({ account }), data: { amount: 1 } });
await store.append([{ type: "Closed" }, { type: "Opened", data: { owner: "Ada" }, metadata: 1 }]);
await store.append({ events: [{ type: "Closed" }], condition: { failIfEventsMatch: money } });
// @ts-expect-error: no such type
await store.append({ type: "Depositted", data: { amount: 1 } });
// @ts-expect-error: another type's data
await store.append({ type: "Deposited", data: { owner: "Ada" } });
// @ts-expect-error: no data
await store.append([{ type: "Deposited" }]);
// @ts-expect-error: data where there is none
await store.append({ type: "Closed", data: 1 });
// @ts-expect-error: declared metadata is checked too
await store.append({ type: "Withdrawn", data: { amount: 1 }, metadata: { by: 1 } });
// @ts-expect-error: in a command
await store.append({ events: [{ type: "Clossed" }] });
// @ts-expect-error: in a transaction
await store.transaction((transaction) => transaction.append({ type: "Clossed" }));
const misspelt = match.types("Closed", "Depositted");
// @ts-expect-error: a condition that would never fail
await store.append({ type: "Closed" }, { condition: { failIfEventsMatch: misspelt } });

// ---- Queries ----

// @ts-expect-error: the value may be missing
match.tags({ account: missing });
// @ts-expect-error: no such type
store.read(misspelt);
// @ts-expect-error: nor among others
store.subscribe(match.anyOf(money, misspelt));

for await (const event of store.read(money)) is<number>()(event.data.amount, true);
for await (const { type } of store.read()) is<AllTypes>()(type, true);
for await (const { type } of store.read(match.tags({ account }))) is<AllTypes>()(type, true);
for await (const { type } of store.read(match.everything())) is<AllTypes>()(type, true);
for await (const { data } of store.read(money, { raw: true })) is<unknown>()(data, true);
for await (const { type } of store.subscribe(match.anyOf(match.types("Closed"), [money]))) {
  is<"Closed" | "Deposited" | "Withdrawn">()(type, true);
}
for await (const { type } of store.read(match.anyOf(money, match.tags("vip")))) {
  is<AllTypes>()(type, true);
}
for await (const { type } of store.read({ items: [{ types: ["Closed"] }, { tags: ["vip"] }] })) {
  is<AllTypes>()(type, true);
}
is<string>()((await store.readAll(match.types(["Opened"]))).events[0].data.owner, true);
await store.run({
  checkpoint: "c",
  query: money,
  handle: ({ data }) => is<number>()(data.amount, true),
});

// ---- Projections ----

const projection = projectionFor<WalletEvent>();
const balance = projection({
  query: money,
  initial: () => 0,
  fold: (sum, { type, data }) => (type === "Deposited" ? sum + data.amount : sum - data.amount),
  snapshot: "balance-v1",
});
const count: Projection<number> = { query: money, initial: () => 0, fold: (sum) => sum + 1 };

const receipt = await store.decide(
  {
    balance,
    count,
    owners: {
      query: match.types("Opened"),
      initial: (): string[] => [],
      fold: async (owners, event) => {
        is<"Opened">()(event.type, true);
        return [...owners, event.data.owner];
      },
    },
    isClosed: {
      query: match.tags({ account }),
      initial: () => false,
      fold: (_, event) => {
        is<AllTypes>()(event.type, true);
        return event.type === "Closed";
      },
      latestOnly: true,
    },
  },
  (states) => {
    is<number>()(states.balance, true);
    is<string[]>()(states.owners, true);
    is<boolean>()(states.isClosed, true);
    if (states.isClosed) return;
    return { type: "Withdrawn", data: { amount: states.balance } };
  },
  { key: "request-1" },
);
is<number | undefined>()(receipt?.attempts, true);
is<number>()((await store.fold({ balance })).states.balance, true);
await store.decide({ balance }, async () => [{ type: "Closed" }]);

// @ts-expect-error: a proposal is checked
await store.decide({ balance }, () => ({ type: "Withdrawn", data: { amount: "1" } }));
// @ts-expect-error: no such type
projection({ query: misspelt, initial: () => 0, fold: (sum) => sum });
// @ts-expect-error: nor in place
await store.fold({ a: { query: misspelt, initial: () => 0, fold: () => 1 } });
// @ts-expect-error: the query does not bring it
projection({ query: money, initial: () => false, fold: (_, { type }) => type === "Closed" });
// @ts-expect-error: the fold cannot take all that the query brings
await store.fold({ balance: { ...balance, query: match.tags({ account }) } });
// @ts-expect-error: the state changes its type
projection({ query: money, initial: () => 0, fold: (sum) => `${sum}` });

// ---- Schemas ----

const schemas = {
  Due: z.object({ at: z.iso.datetime().transform((text) => new Date(text)) }),
  Paid: v.object({ cents: v.number(), currency: v.optional(v.string(), "EUR") }),
  Noted: null,
};
const checked: StoreOf<typeof schemas> = await open("memory:", { schemas });
is<"Due" | "Paid" | "Noted">()(({} as EventsOf<typeof schemas>).type, true);
await checked.append([{ type: "Paid", data: { cents: 1 } }, { type: "Noted" }]);
// @ts-expect-error: what is written is the schema's input
await checked.append({ type: "Due", data: { at: new Date() } });
for await (const { data } of checked.read(match.types("Due"))) is<Date>()(data.at, true);
for await (const { data } of checked.read(match.types("Paid"))) is<string>()(data.currency, true);

type Paid = { type: "Paid"; data: { cents: number } };
await open<Paid>("memory:", { schemas: { Paid: schemas.Paid } });
// @ts-expect-error: the schema does not give the declared data
await open<Paid>("memory:", { schemas: { Paid: schemas.Due } });

// ---- Tests ----

declare function withdraw(store: Store<WalletEvent>): Promise<void>;
const outcome = given<WalletEvent>([{ type: "Closed" }]).when(withdraw);
await outcome.then({ type: "Withdrawn", data: { amount: 1 } });
await outcome.thenThrows(RangeError);
// @ts-expect-error: no such type
await outcome.then({ type: "Withdrawnn" });
// @ts-expect-error: it expects nothing
await outcome;
// @ts-expect-error: the history is checked
given([{ type: "Paid", data: { cents: "1" } }], { schemas });
await given([{ type: "Noted" }], { schemas })
  .when((each) => is<typeof checked>()(each, true))
  .then([]);
await given([{ type: "A" }])
  .when((each) => each.append({ type: "B" }))
  .then({ type: "B" });

// ---- Without a union, anything goes ----

const untyped: Store = await open("memory:");
interface Mine extends NewEvent {
  data: number;
}
interface Seen extends StoredEvent {
  data: number;
}
declare const mine: [Mine, Seen];
declare const query: Query;
await untyped.append(mine, { condition: { failIfEventsMatch: misspelt } });
await untyped.append({ type: "Bytes", data_base64: "AA==" });
for await (const { data } of untyped.read(misspelt)) is<unknown>()(data, true);
await untyped.decide<{ n: number }>({ n: { query, initial: () => 0, fold: (n) => n } }, () => []);
await untyped.fold({ count });
new TallyEventStore(store);
