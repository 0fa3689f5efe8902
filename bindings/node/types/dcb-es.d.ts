import type {
  AppendCommand,
  EventStore,
  Query,
  ReadOptions,
  SequencedEvent,
  SequencePosition,
  SubscribeOptions,
} from "@dcb-es/event-store";

import type { CallOptions, OpenOptions, Store, Totals } from "./index.js";

/** A Tally store as an `EventStore` of `@dcb-es/event-store` 7. */
export class TallyEventStore implements EventStore {
  /** Takes a store's URL, which it opens when first used, or a store that is already open. */
  constructor(source: string | URL | Store, options?: OpenOptions);

  /**
   * Gives the last event's position, or throws `AppendConditionError`. A condition whose `after` the
   * log has not given out is checked against the whole log.
   */
  append(command: AppendCommand | AppendCommand[]): Promise<SequencePosition>;

  read(query: Query, options?: ReadOptions): AsyncGenerator<SequencedEvent>;

  /** Ends quietly when its signal aborts. `pollIntervalMs` is ignored: the engine sets the pace. */
  subscribe(query: Query, options?: SubscribeOptions): AsyncGenerator<SequencedEvent>;

  /** Closes the store, if it was given as a URL. */
  close(): Promise<void>;
}

export interface CopyOptions extends CallOptions {
  /**
   * The highest position that a bookmark may have, if that can be above the source's last event.
   * Tally's own positions start above it. A `PostgresEventStore` is asked for its own.
   */
  head?: number | SequencePosition;

  /** An event's time, such as one from its metadata. By default, the time of the copy. */
  timeOf?: (event: SequencedEvent) => Date | string | undefined;
}

/**
 * Copies all events of any `EventStore` into an empty Tally store, at the same positions: all of
 * them, or none. Stop the source's writers first.
 */
export function copyEventStore(
  source: Pick<EventStore, "read">,
  target: string | URL | Store,
  options?: CopyOptions,
): Promise<Totals>;
