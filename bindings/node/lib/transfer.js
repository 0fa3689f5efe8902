// Export and import. The library drives both; addon/callbacks.c describes its questions.
import { types } from "node:util";

import { unlessAborted } from "./abort.js";
import * as check from "./check.js";
import { InvalidError } from "./errors.js";
import { closedError } from "./session.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

const END = { bytes: Buffer.alloc(0) };

const ignore = () => {};

/** @param {Reader} result */
const totalsOf = (result) => ({
  events: result.number(),
  counters: result.number(),
  checkpoints: result.number(),
  head: result.number(),
});

/**
 * @param {Session} session
 * @param {unknown} given
 * @returns {api.Export}
 */
export function exportStore(session, given) {
  /** @type {api.Totals | undefined} */
  let totals;
  const pieces = exportPieces(session, given, (result) => (totals = totalsOf(result)));
  return /** @type {never} */ (
    Object.defineProperty(pieces, "totals", {
      get() {
        if (!totals) throw new InvalidError("an export has its totals only once it has ended");
        return totals;
      },
    })
  );
}

/**
 * @param {Session} session
 * @param {unknown} given
 * @param {(result: Reader) => void} takeResult
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
async function* exportPieces(session, given, takeResult) {
  const options = check.options(given, "after", "before");
  const { after, before } = options;
  const request = new Writer()
    .number(after === undefined ? 0 : 1)
    .number(check.optionalWhole(after, "after"))
    .number(before === undefined ? 0 : check.whole(before, "before") || 1); // 0 would be no bound
  // A write waits until its piece is taken, and fails once the iteration has been left.
  const { readable, writable } = new TransformStream();
  const pieces = writable.getWriter();
  const answer = (/** @type {Reader} */ question) => pieces.write(question.bytes);
  const ended = session
    .call({ operation: "export", request, options, answer, idlesWhileAsking: true })
    .then(
      ({ result }) => {
        takeResult(result);
        return pieces.close().catch(ignore);
      },
      (error) => pieces.abort(error),
    );
  try {
    yield* readable;
  } finally {
    await ended;
  }
}

/**
 * Leaves out empty pieces, which the library would take for the end.
 * @param {AsyncIterable<unknown> | Iterable<unknown>} source
 */
async function* piecesOf(source) {
  for await (const bytes of source) {
    if (!types.isUint8Array(bytes)) throw check.refuse("a piece of an export", "bytes", bytes);
    if (bytes.length > 0) yield { bytes: Buffer.from(bytes) };
  }
}

/** @param {unknown} source */
function iterableOf(source) {
  if (types.isUint8Array(source)) return [source];
  if (typeof source !== "object" || !source) throw check.refuse("the source", "a stream", source);
  if (Symbol.asyncIterator in source || Symbol.iterator in source) {
    return /** @type {AsyncIterable<unknown>} */ (source);
  }
  throw check.refuse("the source", "a stream", source);
}

/**
 * @param {Session} session
 * @param {unknown} source
 * @param {unknown} given
 */
export async function importStore(session, source, given) {
  const options = check.options(given, "events");
  const request = new Writer().number(check.flag(options.events, "events"));
  const pieces = piecesOf(iterableOf(source));
  // At once, since a stream that fails before anybody listens ends the process.
  /** @type {ReturnType<typeof pieces.next> | undefined} */
  let first = pieces.next();
  first.catch(ignore);
  const answer = async () => {
    const next = first ?? pieces.next();
    first = undefined;
    // A source may stay silent for ever.
    const piece = unlessAborted(unlessAborted(next, options.signal), session.closing, closedError);
    return (await piece).value ?? END;
  };
  try {
    const { result } = await session.call({ operation: "import", request, options, answer });
    return totalsOf(result);
  } finally {
    pieces.return().catch(ignore);
  }
}
