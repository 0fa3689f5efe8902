// Export and import. The library drives both; addon/callbacks.c describes its questions.
import { types } from "node:util";

import { unlessAborted } from "./abort.js";
import * as check from "./check.js";
import { closedError } from "./session.js";

/**
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

const END = { bytes: Buffer.alloc(0) };

const ignore = () => {};

/**
 * @param {Session} session
 * @param {unknown} given
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export async function* exportStore(session, given) {
  const options = check.options(given);
  // A write waits until its piece is taken, and fails once the iteration has been left.
  const { readable, writable } = new TransformStream();
  const pieces = writable.getWriter();
  const answer = (/** @type {Reader} */ question) => pieces.write(question.bytes);
  const ended = session.call({ operation: "export", options, answer, idlesWhileAsking: true }).then(
    () => pieces.close().catch(ignore),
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
  const options = check.options(given);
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
    const { result } = await session.call({ operation: "import", options, answer });
    return {
      events: result.number(),
      counters: result.number(),
      checkpoints: result.number(),
      head: result.number(),
    };
  } finally {
    pieces.return().catch(ignore);
  }
}
