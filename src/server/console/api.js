// The server's API. The token stays in this tab's session storage, and travels only in a header.
import { membersOf } from "./json.js";

/**
 * @typedef {Record<string, string | number | boolean | string[] | undefined>} Parameters
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {"embedded" | "dynamodb" | "postgres" | "dsql"} engine
 * @property {number} head
 * @property {number} last_position
 * @property {number} unfinished_appends
 * @property {{ requests: number, read_units: number, write_units: number }} spent
 * @property {string} [token] its name
 * @property {string[]} permissions
 *
 * @typedef {object} Stats
 * @property {number} events
 * @property {number} head
 * @property {Record<string, number>} types
 * @property {number} bytes
 * @property {string} [earliest]
 * @property {string} [latest]
 * @property {number} period_seconds
 * @property {Record<string, number>} activity
 *
 * @typedef {object} Checkpoint
 * @property {string} name
 * @property {number} position
 * @property {number} lag
 * @property {string} [owner]
 * @property {{ position?: number, message: string }} [error]
 *
 * @typedef {object} StoredEvent
 * @property {number} position
 * @property {string} time
 * @property {string} type
 * @property {string[]} tags
 * @property {string | undefined} data JSON, as it was written
 * @property {string | undefined} metadata the same
 * @property {string | undefined} base64 instead of `data`
 * @property {boolean} erased
 * @property {string} text of the whole event
 *
 * @typedef {object} Visit what a view is given
 * @property {Status} status
 * @property {URLSearchParams} parameters of its URL
 * @property {AbortSignal} signal aborts when another view takes its place
 */

const TOKEN_KEY = "tally-token";

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** @param {string | undefined} token */
export const setToken = (token) =>
  token === undefined
    ? sessionStorage.removeItem(TOKEN_KEY)
    : sessionStorage.setItem(TOKEN_KEY, token);

export class Problem extends Error {
  /**
   * @param {string} code the server's, or "unreachable"
   * @param {string} detail
   */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** @param {Parameters} parameters */
export function encode(parameters) {
  const encoded = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) {
      if (value !== undefined && value !== false && value !== "") encoded.append(name, `${value}`);
    }
  }
  const text = encoded.toString();
  return text && `?${text}`;
}

/**
 * @param {unknown} error
 * @returns {never}
 */
function rethrow(error) {
  throw error instanceof TypeError ? new Problem("unreachable", "The connection failed.") : error;
}

/**
 * @param {string} path below /v1/
 * @param {Parameters} parameters
 * @param {RequestInit} options
 */
async function request(path, parameters, options) {
  const headers = new Headers(options.headers);
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const url = `../v1/${path}${encode(parameters)}`;
  const reply = await fetch(url, { ...options, headers }).catch(rethrow);
  if (reply.ok) return reply;
  const { code, detail } = await reply.json().catch(() => ({}));
  throw new Problem(code ?? "unknown", detail ?? `The reply was ${reply.status}.`);
}

/**
 * @param {string} path
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 * @param {(text: string) => ReturnType<typeof JSON.parse>} parse
 */
export async function get(path, parameters, signal, parse = JSON.parse) {
  const reply = await request(path, parameters, { signal });
  return parse(await reply.text().catch(rethrow));
}

/**
 * @param {"POST" | "PUT"} method
 * @param {string} path
 * @param {string} [body]
 */
export async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, {}, { method, headers, body })).json();
}

/**
 * The whole lines of a reply, as they come.
 * @param {string} path
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 */
export async function* linesOf(path, parameters, signal) {
  const headers = { Accept: "application/x-ndjson, text/event-stream" };
  const { body } = await request(path, parameters, { signal, headers });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader;) {
    const { value, done } = await reader.read().catch(rethrow);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * @param {string} text
 * @returns {StoredEvent}
 */
export function eventOf(text) {
  const members = membersOf(text);
  /** @param {string} name */
  const value = (name) => JSON.parse(members.get(name) ?? "null") ?? undefined;
  return {
    position: value("position"),
    time: value("time"),
    type: value("type"),
    tags: value("tags"),
    data: members.get("data"),
    metadata: members.get("metadata"),
    base64: value("data_base64"),
    erased: value("erased") === true,
    text,
  };
}

/**
 * A read that never waits for an unfinished append. It returns the head.
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 * @param {(event: StoredEvent) => unknown} take
 * @returns {Promise<number>}
 */
export async function read(parameters, signal, take) {
  for await (const line of linesOf("read", { ...parameters, no_wait: true }, signal)) {
    if (line.startsWith('{"head":')) return JSON.parse(line).head;
    take(eventOf(line));
  }
  throw new Problem("unreachable", "The reply was cut short.");
}
