// Counters and read models in a transaction of your own, on node-postgres, or on Drizzle or Kysely
// above it. This module loads no addon.
import type {
  AnyEvent,
  CounterEntry,
  ListOptions,
  Matching,
  Query,
  QueryFor,
  ReadModelOptions,
  Runner,
  Sql,
  SqlCounter,
  SqlTransaction,
  StoredEvent,
} from "./index.js";

export {
  AbortError,
  BusyError,
  ClosedError,
  ConflictError,
  DamagedError,
  DeclinedError,
  InvalidError,
  IOError,
  NoMemoryError,
  NotReadyError,
  OutcomeUnknownError,
  OverflowError,
  TallyError,
  UnsupportedError,
} from "./index.js";

/**
 * A counter on `tx`: a node-postgres client, or a Drizzle or Kysely transaction. Changing it outside
 * a transaction is an `InvalidError`. The driver's own errors are passed on.
 */
export function counter(tx: object, name: string, options?: SchemaOptions): SqlCounter;

/** In the byte order of their names. It needs no transaction. */
export function counters(
  db: object,
  options?: ListOptions & SchemaOptions,
): Promise<CounterEntry[]>;

export interface SchemaOptions {
  /** Where Tally's tables are; by default on the connection's search path. */
  schema?: string | undefined;
}

/**
 * Runs `work` under snapshot isolation, and again after a conflict, so it should have no effect
 * outside the transaction. `db` is a node-postgres pool or client, or a Drizzle or Kysely database.
 * A commit whose outcome is unknown is an `OutcomeUnknownError`, and is never retried.
 */
export function withRetry<Db extends object, Result>(
  db: Db,
  work: (tx: TransactionOf<Db>) => Result | Promise<Result>,
  options?: RetryOptions,
): Promise<Result>;

export interface RetryOptions {
  /** Then it throws `ConflictError`. By default it tries until the timeout, and `BusyError`. */
  maxAttempts?: number | undefined;
  /** No attempt begins after this; 60,000 by default. */
  timeoutMs?: number | undefined;
  /** After an abort nothing begins or commits. It does not interrupt a statement. */
  signal?: AbortSignal | undefined;
}

/**
 * A runner for `store.run` that applies each event exactly once. It handles each batch in one
 * transaction with its row of `read_model_positions`, on condition that nobody else has moved that.
 * `db` is `store.sql`, or what `withRetry` takes. A handler may run again, so it should have no
 * effect outside the transaction.
 */
export function readModel<
  Db extends object,
  E extends AnyEvent = AnyEvent,
  Q extends QueryFor<E> = Query,
>(
  db: Db,
  options: ReadModelOptions<Q> &
    RowsOptions<Db extends Sql ? SqlTransaction : TransactionOf<Db>, StoredEvent<Matching<E, Q>>>,
): Runner<E, Q, never>;

export type RowsOptions<Tx, Event> = {
  /** Where `read_model_positions` is; by default on the connection's search path. */
  schema?: string | undefined;
} & (
  | { handle: (tx: Tx, event: Event) => unknown; handleBatch?: never }
  | { handleBatch: (tx: Tx, events: Event[]) => unknown; handle?: never }
);

/** What `work` gets from Kysely, from Drizzle, from a pool, and from a client. */
export type TransactionOf<Db> = Db extends {
  isTransaction: boolean;
  transaction(): { execute(work: (tx: infer Tx) => never): unknown };
}
  ? Tx
  : Db extends { transaction(work: (tx: infer Tx) => never): unknown }
    ? Tx
    : Db extends {
          totalCount: number;
          connect(): Promise<infer Client>;
          connect(callback: never): void;
        }
      ? Client
      : Db;
