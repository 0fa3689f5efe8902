// The package. types/index.d.ts is its manual.
export { version } from "./addon.js";
export { projectionFor } from "./decide.js";
export * from "./errors.js";
export { parseJson, RawJson, stringifyJson } from "./json.js";
export { match, tags } from "./match.js";
export { migrate } from "./migrate.js";
export { open } from "./store.js";
