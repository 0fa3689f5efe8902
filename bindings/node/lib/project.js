// Runners. The library drives them; addon/callbacks.c describes its questions.
import { throwIfAborted } from "./abort.js";
import * as check from "./check.js";
import { ClosedError } from "./errors.js";
import { closedError } from "./session.js";
import { Writer } from "./wire.js";

/**
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

/**
 * @param {Session} session
 * @param {unknown} given
 */
export async function run(session, given) {
  const callbackNames = ["handle", "flush", "onCaughtUp"];
  const options = check.options(given, "checkpoint", "query", "untilCaughtUp", ...callbackNames);
  const handle = check.callable(options.handle, "handle");
  const flush = check.optionalCallable(options.flush, "flush");
  const onCaughtUp = check.optionalCallable(options.onCaughtUp, "onCaughtUp");
  const untilCaughtUp = check.flag(options.untilCaughtUp, "untilCaughtUp");
  const request = new Writer()
    .string(options.checkpoint, "checkpoint")
    .optionalQuery(options.query)
    .number(flush !== undefined)
    .number(onCaughtUp !== undefined)
    .number(untilCaughtUp);
  const answer = async (/** @type {Reader} */ question) => {
    const name = question.string();
    if (name === "handle") {
      throwIfAborted(options.signal);
      await handle.call(given, await session.schemas.read(question.stored()));
    } else {
      await (name === "flush" ? flush : onCaughtUp)?.call(given);
    }
  };
  if (session.closing.aborted) throw closedError();
  try {
    await session.call({ operation: "run", request, options, answer });
  } catch (error) {
    if (untilCaughtUp || !(session.closing.aborted && error instanceof ClosedError)) throw error;
  }
}
