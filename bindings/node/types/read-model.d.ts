// What the read models of tally-store/pg and tally-store/dynamodb have in common.
import type { Runner } from "./runner.js";

/** The options of `store.run` that a read model passes on. */
export type ReadModelOptions<Q> = Omit<
  Runner,
  "query" | "handle" | "handleBatch" | "react" | "resume"
> & { query?: Q | undefined };
