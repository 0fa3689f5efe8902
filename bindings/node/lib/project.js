// Decisions and runners. The library drives both; addon/callbacks.c describes its questions.
import { throwIfAborted } from "./abort.js";
import { listOf } from "./append.js";
import * as check from "./check.js";
import { ClosedError } from "./errors.js";
import { closedError } from "./session.js";
import { Writer } from "./wire.js";

/**
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

/**
 * @param {Writer} writer gets the projections' queries
 * @param {unknown} given
 */
function takeProjections(writer, given) {
  const entries = Object.entries(check.fields(given, "the projections"));
  writer.number(entries.length);
  return entries.map(([name, value]) => {
    try {
      const { query, initial, fold } = check.fields(value, "it", ["query", "initial", "fold"]);
      writer.query(query);
      return {
        name,
        initial: check.callable(initial, "initial").bind(value),
        fold: check.callable(fold, "fold").bind(value),
      };
    } catch (error) {
      throw check.locate(error, `projection ${JSON.stringify(name)}`);
    }
  });
}

/**
 * @param {ReturnType<typeof takeProjections>} projections
 * @param {(states: object) => unknown} propose
 * @param {AbortSignal | undefined} signal
 */
function answerDecision(projections, propose, signal) {
  /** @type {unknown[] | undefined} */
  let folded;
  return async (/** @type {Reader} */ question) => {
    const states = (folded ??= await Promise.all(projections.map(({ initial }) => initial())));
    for (let number; (number = question.number()) > 0;) {
      const state = projections[number - 1].fold(states[number - 1], question.stored());
      states[number - 1] = state instanceof Promise ? await state : state;
    }
    throwIfAborted(signal);
    if (!question.flag()) return undefined;
    folded = undefined;
    const events = await propose(
      Object.fromEntries(projections.map(({ name }, index) => [name, states[index]])),
    );
    throwIfAborted(signal);
    return new Writer().events(listOf(events ?? []));
  };
}

/**
 * @param {Session} session
 * @param {unknown} projections
 * @param {unknown} propose
 * @param {unknown} given
 */
export async function decide(session, projections, propose, given) {
  const options = check.options(given, "maxAttempts", "latestOnly");
  const request = new Writer();
  const answer = answerDecision(
    takeProjections(request, projections),
    check.callable(propose, "decide"),
    options.signal,
  );
  request
    .number(check.optionalWhole(options.maxAttempts, "maxAttempts", 1))
    .number(check.flag(options.latestOnly, "latestOnly"));
  const reply = await session.call({
    operation: "decide",
    request,
    options,
    answer,
    abortsAnswer: true,
    semaphore: "decide",
  });
  const receipt = reply.result.receipt();
  return receipt.last === 0 ? undefined : receipt;
}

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
      await handle.call(given, question.stored());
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
