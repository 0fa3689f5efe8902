// What the read models of tally-store/pg and tally-store/dynamodb have in common.
import type { StoredEvent } from "./events.js";

/** The options of `store.run` that apply each event exactly once. Spread it among the others. */
export interface ReadModel<Event = StoredEvent> {
  resume: (run: { checkpoint: string }) => number | Promise<number>;
  handleBatch: (
    events: Event[],
    run: { checkpoint: string; after: number },
  ) => void | Promise<void>;
}
