// Projections, and the decisions that rest on them.
import type { AnyEvent, Matching, NewEvent, Query, QueryFor, StoredEvent } from "./events.js";
import type { CallOptions, Receipt } from "./index.js";

/** A state, folded from those events of the union `E` that the query `Q` matches. */
export interface Projection<State, E extends AnyEvent = AnyEvent, Q = Query> {
  query: Q;
  /** Makes the state before any event, anew each time. */
  initial: () => State;
  /** Gives the next state, and may change the one that it gets. A promise is awaited. */
  fold: (state: State, event: StoredEvent<Matching<E, Q>>) => State | Promise<State>;
  /** Fold only the newest event that matches. */
  latestOnly?: boolean | undefined;
  /**
   * Names the fold and its version, such as "balance-v1". The state is then cached under that name
   * and the query. Change the name whenever `initial`, `fold`, `codec` or a schema changes.
   */
  snapshot?: string | undefined;
  /** For a snapshot of a state that JSON cannot carry, such as a Map or an instance of your class. */
  codec?: Codec<State> | undefined;
}

/** A snapshot is kept only if `decode(encode(state))` deeply equals `state`, in order too. */
export interface Codec<State> {
  /** Gives a JSON value, or bytes. */
  encode(state: State): unknown;
  /** If it throws, the snapshot is passed over. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- it is whatever `encode` gave
  decode(encoded: any): State | Promise<State>;
}

/** Gives a function that types a projection of the union `E`, and returns it as it is. */
export function projectionFor<E extends AnyEvent = AnyEvent>(): <State, Q extends QueryFor<E>>(
  projection: Projection<State, E, Q>,
) => Projection<State, E, Q>;

/**
 * Projections by name. The compiler finds the states in the first half. The second half accepts any
 * query, and is where it finds their types.
 */
export type Projections<States, E extends AnyEvent, Queries> = {
  [Name in keyof States]: Omit<
    Projection<States[Name], E, Name extends keyof Queries ? Queries[Name] : Query>,
    "query"
  > & { query: QueryFor<E> };
} & { [Name in keyof Queries]: { query: Queries[Name] | { items: unknown } } };

export type Proposal<E extends AnyEvent = AnyEvent> =
  NewEvent<E> | readonly NewEvent<E>[] | undefined | void;

export interface DecideOptions extends CallOptions {
  /** Then it throws `ConflictError`. By default it tries until the timeout, and `BusyError`. */
  maxAttempts?: number | undefined;
  /** Sets that option for every projection. */
  latestOnly?: boolean | undefined;
  /**
   * An idempotency key. The first events stored under it stand: a repeat gets their receipt,
   * whatever `decide` would now say. A decision that stores nothing does not use it up.
   */
  key?: string | undefined;
}

export interface DecisionReceipt extends Receipt {
  /** How often it read and decided. */
  attempts: number;
}

export interface Folded<States> {
  states: States;
  /** Safe as the `after` of a condition on the projections' queries. */
  head: number;
}
