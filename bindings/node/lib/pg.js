// tally-store/pg: counters, read models and the retry loop on the user's own driver. It must load
// no addon.
export * from "./errors.js";
export { counter, counters } from "./pg/counter.js";
export { readModel } from "./pg/read-model.js";
export { withRetry } from "./pg/retry.js";
