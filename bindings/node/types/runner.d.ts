import type { Proposal } from "./decisions.js";
import type { AnyEvent, Matching, Query, StoredEvent } from "./events.js";
import type { CallOptions } from "./index.js";

/** What a runner's callbacks are told. */
export interface Run {
  readonly checkpoint: string;
  /** The fencing token: higher for each later holder of the lease. 0 in a store of format 1. */
  readonly token: number;
  /**
   * The position of the last event handled; before that, what `resume` gave, or the checkpoint.
   * A read model that keeps its position stores a delivery only if it still stands here.
   */
  readonly after: number;
  /** Counted from 1. */
  readonly attempt: number;
}

/**
 * It has exactly one of `handle`, `handleBatch` and `react`. Callbacks are awaited one at a time.
 * When a handler or `resume` has thrown `maxAttempts` times, the run ends with that error.
 */
export interface Runner<
  E extends AnyEvent = AnyEvent,
  Q = Query,
  New extends AnyEvent = E,
> extends CallOptions {
  checkpoint: string;
  query?: Q | undefined;
  handle?: ((event: StoredEvent<Matching<E, Q>>, run: Run) => unknown) | undefined;
  /** Takes the events that are there. A batch that fails comes again in halves. */
  handleBatch?: ((events: StoredEvent<Matching<E, Q>>[], run: Run) => unknown) | undefined;
  /** By default 100. */
  batchSize?: number | undefined;
  /** What it returns is appended once for each event, whatever a repeat would return. */
  react?:
    | ((event: StoredEvent<Matching<E, Q>>, run: Run) => Proposal<New> | Promise<Proposal<New>>)
    | undefined;
  /**
   * Gives the position that a read model stores in the same transaction as its work. The run starts
   * above that, whatever the checkpoint says. It is asked again after each failure.
   */
  resume?: ((run: Run) => StoredPosition | Promise<StoredPosition>) | undefined;
  /** Makes the work on all events so far durable. The checkpoint moves only after it. */
  flush?: ((run: Run) => unknown) | undefined;
  /** Called once, when the saved checkpoint covers all that was appended before the run. */
  onCaughtUp?: (() => unknown) | undefined;
  /** Resolve then, rather than follow the log. */
  untilCaughtUp?: boolean | undefined;
  /**
   * A deadline, such as Lambda's `context.getRemainingTimeInMillis()`. The run stops in time to
   * save and free its lease. If it was to catch up and has not, that is a `BusyError`.
   */
  timeLeftMs?: number | undefined;
  /** On one event; by default 5. The pauses double from 100 ms. */
  maxAttempts?: number | undefined;
  /** How long the checkpoint waits for a runner that dies or freezes; by default 10,000. */
  leaseMs?: number | undefined;
  /** For listings; by default the machine's name and the process id. */
  owner?: string | undefined;
}

/** Nothing, for a read model that has handled no event. */
export type StoredPosition = number | bigint | null | undefined;

export interface RunResult {
  /** Of the checkpoint, as last saved or seen. */
  position: number;
  /** How many events this run handled. */
  handled: number;
  caughtUp: boolean;
}

export interface ListedCheckpoint {
  name: string;
  position: number;
  lag: number;
  /** While a runner holds its lease. */
  owner?: string;
  /** After a callback failed. A failure of a whole batch, `flush` or `resume` has no position. */
  error?: { position?: number; message: string };
}
