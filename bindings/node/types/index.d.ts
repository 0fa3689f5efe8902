/// <reference lib="esnext.disposable" />

import type { DecideOptions, DecisionReceipt, Folded, Projections, Proposal } from "./decisions.js";
import type {
  AnyEvent,
  EventsOf,
  Matching,
  NewEvent,
  Query,
  QueryFor,
  SchemaIssue,
  Schemas,
  StoredEvent,
} from "./events.js";
import type { ListedCheckpoint, Runner, RunResult } from "./runner.js";
import type { Stats, StatsOptions } from "./stats.js";

export * from "./decisions.js";
export * from "./events.js";
export * from "./read-model.js";
export * from "./runner.js";
export * from "./stats.js";

/** The version of the C library. */
export const version: string;

/**
 * Opens a store: a path, `memory:`, `dynamodb://TABLE`, `postgres://…` or `dsql://HOST`.
 * `dynamodb://TABLE?namespace=NAME` is a separate store in that table.
 * Open it once and share it, since calls that wait on one store share commits.
 * Its events are typed by `schemas`, or by a union: `open<WalletEvent>(url)`.
 */
export function open<S extends Schemas>(
  url: string | URL,
  options: OpenOptions & { schemas: S },
): Promise<StoreOf<S>>;
export function open<E extends AnyEvent = AnyEvent>(
  url: string | URL,
  options?: OpenOptions & { schemas?: Schemas<E> | undefined },
): Promise<Store<E>>;

export type StoreOf<S extends Schemas> = Store<EventsOf<S>, EventsOf<S, "input">>;

/**
 * Creates Tally's tables in the database at `url`, which names an administrator, and applies the
 * files that are not yet recorded there. It is safe to repeat. Its errors are `MigrateError`s.
 */
export function migrate(url: string | URL, options?: MigrateOptions): Promise<MigrateReport>;

/** What every call takes. An unknown option is refused. */
export interface CallOptions {
  /**
   * Ends the call promptly with an `AbortError`. A write that is under way gives its result instead,
   * or an `OutcomeUnknownError` if that has not arrived.
   */
  signal?: AbortSignal | undefined;
  /** The longest that any one wait or retry loop may last; by default the store's. */
  timeoutMs?: number | undefined;
  /** Called once, when the call has ended, also by a failure. Given to `open`, for every call. */
  onReport?: ((report: Report) => unknown) | undefined;
}

export interface Report {
  /** Such as "append", "decide" or "counter.next". */
  operation: string;
  cost: Cost;
  /** Above 1 when a decision or an SQL transaction started again; 0 if the call never started. */
  attempts: number;
  durationMs: number;
  /** What the call threw, if it failed. */
  error?: unknown;
}

/** The property is not enumerable, so equal results compare equal whatever they cost. */
export type WithCost<Result> = Result & { readonly cost: Cost };

/** Its `timeoutMs`, by default 60,000, also becomes the store's. */
export interface OpenOptions extends CallOptions {
  /** Create the DynamoDB table or SQL schema if it is missing. */
  initialize?: boolean | undefined;
  /** Do not create a missing embedded store. */
  mustExist?: boolean | undefined;
  /**
   * Open an embedded store whose `-wal` file is missing, damaged or another's. What is sound is
   * kept, and the commits that are not are given up for good.
   */
  acceptLoss?: boolean | undefined;
}

/** It reads events of the union `E`. It appends those of `New`, which differs if schemas transform. */
export interface Store<
  E extends AnyEvent = AnyEvent,
  New extends AnyEvent = E,
> extends AsyncDisposable {
  /** Stores all of `input`, as it is at the call, durably; or none of it. */
  append(input: Appendable<New>, options?: AppendOptions<E>): Promise<WithCost<Receipt>>;

  /** One append of any size, in bounded memory. It commits if `work` returns, not if it throws. */
  transaction(
    work: (transaction: Transaction<New>) => unknown,
    options?: AppendOptions<E>,
  ): Promise<WithCost<Receipt>>;

  /** The events that match `query`, or all, as of the first step of the iteration. */
  read<Q extends QueryFor<E> = Query, Raw extends boolean = false>(
    query?: Q,
    options?: ReadOptions<Raw>,
  ): Read<Delivered<E, Q, Raw>>;

  /** The same, in an array. */
  readAll<Q extends QueryFor<E> = Query, Raw extends boolean = false>(
    query?: Q,
    options?: ReadOptions<Raw>,
  ): Promise<WithCost<{ events: StoredEvent<Delivered<E, Q, Raw>>[]; head: number }>>;

  /** How many events the same read would give. */
  count(query?: QueryFor<E>, options?: Omit<ReadOptions, "raw">): Promise<number>;

  /** What the log holds. The first call reads all of it, and later ones only what is new. */
  stats(options?: StatsOptions): Promise<WithCost<Stats>>;

  /** The highest position up to which the whole log is settled. */
  head(options?: CallOptions): Promise<number>;

  /** The last position given out: no acknowledged event lies above it. Not safe as an `after`. */
  lastPosition(options?: CallOptions): Promise<number>;

  /** Catches up, then follows the log: in order, each event once, whoever writes it. */
  subscribe<Q extends QueryFor<E> = Query, Raw extends boolean = false>(
    query?: Q,
    options?: SubscribeOptions<Raw>,
  ): Subscription<Delivered<E, Q, Raw>>;

  /**
   * Folds the projections in one read, and appends what `decide` returns unless one of them has
   * since missed an event. Then it starts again, so `decide` should have no other effect. What it
   * throws is passed on. If it returns no events the result is undefined.
   */
  decide<States extends object, Queries = unknown>(
    projections: Projections<States, E, Queries>,
    decide: (states: States) => Proposal<New> | Promise<Proposal<New>>,
    options?: DecideOptions,
  ): Promise<WithCost<DecisionReceipt> | undefined>;

  /** The read of `decide`, with no append. */
  fold<States extends object, Queries = unknown>(
    projections: Projections<States, E, Queries>,
    options?: CallOptions,
  ): Promise<WithCost<Folded<States>>>;

  /**
   * Hands a runner each event above its checkpoint, and moves the checkpoint on. It works while it
   * holds the checkpoint's lease, and stands by until then. To lose the lease is a `ConflictError`.
   */
  run<Q extends QueryFor<E> = Query>(runner: Runner<E, Q, New>): Promise<RunResult>;

  counter(name: string): Counter;
  /** In the byte order of their names. */
  counters(options?: ListOptions & CallOptions): Promise<CounterEntry[]>;
  checkpoint(name: string): Checkpoint;
  checkpoints(options?: CallOptions): Promise<ListedCheckpoint[]>;

  /** Your own tables, on PostgreSQL and DSQL. On other engines its calls are an `InvalidError`. */
  readonly sql: Sql;

  /** The store, as `tally export` writes it. It is safe beside writers. */
  export(options?: ExportOptions): Export;

  /**
   * Loads an export into this store, which must be empty, or a continuation into one that stands
   * where it starts: all of it, or nothing.
   */
  import(
    source: AsyncIterable<Uint8Array> | Iterable<Uint8Array> | Uint8Array,
    options?: ImportOptions,
  ): Promise<Totals>;

  /** Verifies the whole store, or throws a `DamagedError` with all its `problems`. */
  check(options?: CheckOptions): Promise<{ events: number; head: number }>;

  /**
   * Removes data from the events that match, for good; without `yes` it only counts. After an
   * `OutcomeUnknownError`, call it again or call `recover`.
   */
  erase(query: Query, options?: EraseOptions): Promise<{ matched: number; erased: number }>;

  /** Removes all snapshots, those under retired names too, and gives how many the store had. */
  clearSnapshots(options?: CallOptions): Promise<number>;

  /** Finishes interrupted erasures, and removes what dead writers left on DynamoDB. */
  recover(options?: CallOptions): Promise<Recovery>;

  /** What the calls so far have cost on a remote engine. */
  readonly cost: Cost;

  /**
   * Lets the appends, commits and changes of counters and checkpoints that were already called
   * finish, ends subscriptions and runners, and fails everything else with `ClosedError`.
   */
  close(): Promise<void>;
}

// ---- JSON ----

/** JSON text, kept digit for digit. */
export class RawJson {
  constructor(text: string);
  readonly text: string;
  toString(): string;
}

/**
 * `JSON.parse`, but an integer beyond 2^53 - 1 becomes a bigint, and any other number that a
 * JavaScript number would change becomes a `RawJson`.
 */
export function parseJson(text: string): unknown;

/** Its inverse. It refuses what `JSON.stringify` would lose, such as NaN, a Map or an Error. */
export function stringifyJson(value: unknown): string;

// ---- Appending ----

/**
 * Fails if an event above position `after` (by default 0) matches. An `after` that the log has not
 * given out is an `InvalidError`.
 */
export interface Condition<E extends AnyEvent = AnyEvent> {
  failIfEventsMatch: QueryFor<E>;
  after?: number | undefined;
}

export interface Command<E extends AnyEvent = AnyEvent> {
  events: readonly NewEvent<E>[];
  condition?: Condition<E> | undefined;
}

export type Appendable<E extends AnyEvent = AnyEvent> =
  NewEvent<E> | readonly NewEvent<E>[] | Command<E> | readonly Command<E>[];

export interface AppendOptions<E extends AnyEvent = AnyEvent> extends CallOptions {
  /** Checked as if it were the first command's. */
  condition?: Condition<E> | undefined;
  /** An idempotency key: a repeat with the same events stores nothing and gets the same positions. */
  key?: string | undefined;
  /** Conditions do not see the earlier commands of this append. */
  ignoreOwnEvents?: boolean | undefined;
}

export interface Receipt {
  first: number;
  last: number;
  /** The key was known, so nothing new was stored. */
  repeated: boolean;
}

/** Steps run in order. After one fails, so do all later ones and the commit. */
export interface Transaction<E extends AnyEvent = AnyEvent> {
  /** Adds commands, or more events to the last command, as they are at the call. Await it to keep
   * memory bounded. */
  append(input: Appendable<E>): Promise<void>;
  /** Hands what is staged to the engine now. On DynamoDB that checks conditions and locks tags. */
  flush(): Promise<void>;
}

// ---- Reading ----

export interface ReadOptions<Raw extends boolean = boolean> extends CallOptions {
  /** Only positions above this. */
  after?: number | undefined;
  /** Only positions below this. */
  before?: number | undefined;
  /** Only events timed from this on. A string is a date, which starts at midnight UTC, or RFC 3339. */
  since?: Date | string | undefined;
  /** Only events timed before this. */
  until?: Date | string | undefined;
  /** At most this many events; 0 gives none. */
  limit?: number | undefined;
  /** Newest first. The bounds keep their meaning. */
  backwards?: boolean | undefined;
  /** Stop short of an unfinished append that overlaps, rather than wait for it. */
  noWait?: boolean | undefined;
  /** Give JSON `data` and `metadata` as `RawJson`, just as they were written. No schema applies. */
  raw?: Raw | undefined;
}

export type Delivered<E extends AnyEvent, Q, Raw> = [Raw] extends [false]
  ? Matching<E, Q>
  : AnyEvent;

export interface Read<E extends AnyEvent = AnyEvent> extends AsyncIterableIterator<StoredEvent<E>> {
  /** Safe as a condition's `after` and as a checkpoint. It is set when the iteration has ended. */
  readonly head: number | undefined;
}

export interface SubscribeOptions<Raw extends boolean = boolean>
  extends CallOptions, Pick<ReadOptions<Raw>, "after" | "raw"> {
  /** Called once, when every event acknowledged before the start has been taken. */
  onCaughtUp?: (() => unknown) | undefined;
}

/** It starts with the first step of the iteration, and keeps the process alive while it waits. */
export interface Subscription<E extends AnyEvent = AnyEvent> extends AsyncIterableIterator<
  StoredEvent<E>
> {
  /** Every matching event at or below this has been delivered: the place to resume from. */
  readonly position: number;
  /** Ends the iteration quietly, also while it waits. */
  close(): Promise<void>;
}

// ---- Runners ----

// ---- Counters and checkpoints ----

/** A signed 64-bit integer that starts at 0. */
export interface Counter {
  readonly name: string;
  /** Adds `by`, by default 1, and gives the sum once it is durable. */
  next(by?: number | bigint, options?: NextOptions & CallOptions): Promise<bigint>;
  next(options: NextOptions & CallOptions): Promise<bigint>;
  current(options?: CallOptions): Promise<bigint>;
  /** Sets the value, by default to 0. Numbers above it will be handed out again. */
  reset(value?: number | bigint, options?: CallOptions): Promise<void>;
  /** Removes it, with its keys. */
  delete(options?: CallOptions): Promise<void>;
}

export interface NextOptions {
  /** It counts once for each key. A repeat gives the first sum; with another step it is invalid. */
  key?: string | undefined;
  /** A sum below this is a `ConflictError`, and changes nothing. */
  min?: number | bigint | undefined;
  /** So is a sum above this. */
  max?: number | bigint | undefined;
}

export interface ListOptions {
  /** Only the names that start with this. */
  prefix?: string | undefined;
}

export interface CounterEntry {
  name: string;
  value: bigint;
}

/** How far a named consumer has come. It starts at 0. */
export interface Checkpoint {
  readonly name: string;
  get(options?: CallOptions): Promise<number>;
  /** How many positions lie between it and `lastPosition`: at most that many events wait. */
  lag(options?: CallOptions): Promise<number>;
  /** Raises it, never lowers it, and gives the position that it then has. */
  advance(position: number, options?: CallOptions): Promise<number>;
  /** Sets it, by default to 0. This, `skip` and `delete` end the run that holds its lease. */
  reset(position?: number, options?: CallOptions): Promise<void>;
  /** Moves past the event that its handler failed on, and gives that event's position. */
  skip(options?: CallOptions): Promise<number>;
  delete(options?: CallOptions): Promise<void>;
  /** Waits until it has reached `position`, such as a receipt's `last`. */
  wait(position: number, options?: CallOptions): Promise<void>;
}

// ---- SQL ----

export interface Sql {
  /**
   * Runs `work` under snapshot isolation, and gives its result once that has committed. If `work`
   * throws, or any of its steps fails, nothing commits. An unknown commit is never retried.
   */
  transaction<Result>(
    work: (tx: SqlTransaction) => Result | Promise<Result>,
    options?: SqlTransactionOptions,
  ): Promise<Result>;

  /** For your tests: the store's next commit is rolled back, and fails as a conflict does. */
  simulateConflict(options?: CallOptions): Promise<void>;
}

export interface SqlTransactionOptions extends CallOptions {
  /**
   * After a conflict, or a connection lost before the commit, run `work` again. It should then have
   * no effect outside the transaction.
   */
  retryOnConflict?: boolean | undefined;
  /** With `retryOnConflict`; by default as many as the timeout allows. */
  maxAttempts?: number | undefined;
}

/** Steps run in the order of their calls. If `work` returns before they end, nothing commits. */
export interface SqlTransaction {
  /** Runs one statement, with `values` for $1, $2 and so on. docs/sql.md lists the types. */
  query<Row = Record<string, unknown>>(
    statement: string,
    values?: readonly SqlValue[],
  ): Promise<SqlResult<Row>>;
  counter(name: string): SqlCounter;
  counters(options?: ListOptions): Promise<CounterEntry[]>;
}

/** An array is an SQL array, bytes are `bytea`, and any other object but a `Date` is JSON. */
export type SqlValue = null | boolean | number | bigint | string | object;

export interface SqlResult<Row> {
  rows: Row[];
  columns: string[];
  /** The rows that the statement changed, or else those that it gave. */
  rowCount: number;
}

/** A counter whose changes commit, or roll back, with their transaction. */
export interface SqlCounter {
  readonly name: string;
  /** Adds `by`, by default 1. The sum holds only once the transaction has committed. */
  next(by?: number | bigint, options?: NextOptions): Promise<bigint>;
  next(options: NextOptions): Promise<bigint>;
  /** Like any read, it is not checked at the commit. */
  current(): Promise<bigint>;
  /** Removes it, with its keys. */
  delete(): Promise<void>;
}

export interface MigrateOptions extends CallOptions {
  /** The folder of migrations. Without one, only Tally's tables and the role are made. */
  directory?: string | URL | undefined;
  /** The application's database role, which is created and given its rights. */
  appRole?: string | undefined;
  /** The IAM role that may connect as `appRole`, on DSQL. */
  iamArn?: string | undefined;
  /** Check everything and change nothing. The report names the files that a run would apply. */
  dryRun?: boolean | undefined;
  /** Record this file and those before it, without running them. */
  baseline?: string | undefined;
}

export interface MigrateReport {
  /** The files that this call applied, in order. */
  applied: string[];
  /** How many were recorded before, or by `baseline`. */
  skipped: number;
  /** How many statements this call ran. */
  statements: number;
}

export interface MigrateError extends TallyError {
  /** The files that were applied before the failure, and stay so. */
  readonly applied?: readonly string[];
  /** Every cause for which the files were refused. */
  readonly problems?: readonly string[];
}

// ---- Maintenance ----

/** With neither `fields` nor `untag`, an erasure removes data and metadata. */
export interface EraseOptions extends CallOptions {
  /** JSON Pointers into an event, such as "/data/email", or "/data" for all of that. */
  fields?: readonly string[] | undefined;
  /** Tags to remove, from the index too. */
  untag?: readonly string[] | undefined;
  yes?: boolean | undefined;
}

export interface CheckOptions extends CallOptions {
  /** First build an embedded store's index anew from its log. */
  rebuildIndex?: boolean | undefined;
}

/** Only DynamoDB has capacity units. */
export interface Cost {
  requests: number;
  readUnits: number;
  writeUnits: number;
}

/** What an import has loaded. */
export interface ExportOptions extends CallOptions {
  /** A continuation of an export whose head was this. */
  after?: number;
  /** The log as it was below this position, cut between appends. It cannot go with `after`. */
  before?: number;
}

export interface Export extends AsyncIterableIterator<Uint8Array> {
  /** Once the iteration has ended. The next continuation comes after its `head`. */
  readonly totals: Totals;
}

export interface ImportOptions extends CallOptions {
  /** The source is another store's history, as the lines of `tally read`. */
  events?: boolean;
}

export interface Totals {
  events: number;
  counters: number;
  checkpoints: number;
  head: number;
}

export interface Recovery {
  appendsSettled: number;
  transactionsCleaned: number;
  itemsRemoved: number;
  locksReleased: number;
}

// ---- Errors. A write that throws any but OutcomeUnknownError has changed nothing. ----

export type Status =
  | "conflict"
  | "invalid"
  | "busy"
  | "outcome_unknown"
  | "damaged"
  | "io"
  | "no_memory"
  | "overflow"
  | "not_ready"
  | "unsupported"
  | "cancelled"
  | "declined";

export class TallyError extends Error {
  constructor(message?: string, options?: { cause?: unknown });
  readonly status: Status;
  /** The server's code for a failure in an SQL transaction, such as "23505" for a duplicate key. */
  readonly sqlState?: string;
}

/** A condition failed, a counter would pass a bound, or an SQL transaction lost to a rival. */
export class ConflictError extends TallyError {
  /** A command whose condition failed, counted from 0. */
  readonly commandIndex: number;
  /** The position of an event that matched. */
  readonly position: number;
}

/** Bad input: the same call will fail again. */
export class InvalidError extends TallyError {}
/** The store or transaction has ended. */
export class ClosedError extends InvalidError {}
/** An event that was to be written, or was read, does not fit its schema. */
export class SchemaError extends InvalidError {
  readonly issues: readonly SchemaIssue[];
  /** The event's position, if it was read. */
  readonly position?: number;
}
/** Locked, throttled or timed out: try again. */
export class BusyError extends TallyError {}
/** The write may have been applied. An append with a key is safe to repeat. */
export class OutcomeUnknownError extends TallyError {}
/** Stored data failed a check. */
export class DamagedError extends TallyError {
  /** Every finding, when `check` threw this. */
  readonly problems: readonly string[];
}
/** The disk, network or service failed, or denied access. */
export class IOError extends TallyError {}
export class NoMemoryError extends TallyError {}
/** A counter would leave its 64 bits. */
export class OverflowError extends TallyError {}
/** The store is missing, is not Tally's, or has an unfinished import. */
export class NotReadyError extends TallyError {}
/** A newer format, or an engine left out of this build. */
export class UnsupportedError extends TallyError {}
/** For your decisions to throw. */
export class DeclinedError extends TallyError {}

/** The call's signal aborted. `cause` is the signal's reason. */
export class AbortError extends TallyError {
  readonly code: "ABORT_ERR";
}
