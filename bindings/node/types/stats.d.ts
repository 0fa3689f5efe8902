import type { CallOptions } from "./index.js";

export interface StatsOptions extends CallOptions {
  /** Read at most this many new events, and end the head there. */
  limit?: number | undefined;
  /** Stop short of an unfinished append, rather than wait for it. */
  noWait?: boolean | undefined;
}

/** Of the events at or below `head`. Times are in RFC 3339, as an event's. */
export interface Stats {
  events: number;
  head: number;
  /** How many events each type has. */
  types: Record<string, number>;
  /** Of the events as they are encoded, without the index. */
  bytes: number;
  /** Both are missing if there is no event. */
  earliest?: string;
  latest?: string;
  periodSeconds: number;
  /** By its start, the count of each period that has events. There are 400 at most. */
  activity: Record<string, number>;
}
