// A CommonJS program with no union of events, in the ways that the types of 0.1.0 allowed.
import {
  type AppendOptions,
  type Command,
  type NewEvent,
  open,
  type OpenOptions,
  type Projection,
  type Proposal,
  type Query,
  type Read,
  type ReadOptions,
  type Receipt,
  type Runner,
  type Store,
  type StoredEvent,
  type SubscribeOptions,
  type Subscription,
  type Transaction,
} from "tally-store";
export { counter } from "tally-store/pg";
export { given } from "tally-store/testing";

declare const query: Query;
declare const options: OpenOptions & AppendOptions & ReadOptions & SubscribeOptions;

class Opened implements NewEvent {
  type = "Opened";
}

class Count implements Projection<number> {
  query = query;
  initial = () => 0;
  fold(count: number, event: StoredEvent) {
    return count + event.tags.length;
  }
}

export function decideOn<States extends object>(
  store: Store,
  projections: { [Name in keyof States]: Projection<States[Name]> },
  decide: (states: States) => Proposal,
): Promise<Receipt | undefined> {
  return store.decide(projections, decide);
}

export function stateOf<State>(store: Store, it: Projection<State>, use: (state: State) => void) {
  return store.decide({ it }, (states) => use(states.it));
}

export async function main(runner: Runner, command: Command, many: Record<string, Count>) {
  const store: Awaited<ReturnType<typeof open>> = await open("memory:", options);
  await store.append(new Opened(), options);
  await store.transaction((transaction: Transaction) => transaction.append(command));
  await store.decide({ count: new Count() }, ({ count }) => ({ type: count.toFixed() }));
  await store.decide(many, (states) => ({ type: states.first.toFixed() }));
  await store.decide({}, () => []);
  await store.decide(
    { last: { query, initial: (): string | null => null, fold: (_, event) => event.type } },
    ({ last }) => (last ? [{ type: last }] : undefined),
  );
  await store.run(runner);
  const read: Read = store.read(undefined, options);
  const subscription: Subscription = store.subscribe(Math.random() ? query : undefined, options);
  const events: StoredEvent[] = (await store.readAll({ items: [] }, options)).events;
  return [read, subscription, events.map(({ data }) => data as { amount: number })];
}
