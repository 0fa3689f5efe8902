import type {
  AppendCommand,
  EventStore,
  Query,
  ReadOptions,
  SequencedEvent,
  SequencePosition,
  SubscribeOptions,
} from "@dcb-es/event-store";

import type { OpenOptions, Store } from "./index.js";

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
