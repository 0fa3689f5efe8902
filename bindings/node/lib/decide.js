// Decisions. The library drives them; addon/callbacks.c describes its questions.
import { throwIfAborted } from "./abort.js";
import { listOf } from "./append.js";
import * as check from "./check.js";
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
 * @param {Session["schemas"]} schemas
 */
function answerDecision(projections, propose, signal, schemas) {
  /** @type {unknown[] | undefined} */
  let folded;
  return async (/** @type {Reader} */ question) => {
    const states = (folded ??= await Promise.all(projections.map(({ initial }) => initial())));
    for (let number; (number = question.number()) > 0;) {
      const state = projections[number - 1].fold(
        states[number - 1],
        await schemas.read(question.stored()),
      );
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
    session.schemas,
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

/** @type {typeof import("../types/index.js").projectionFor} */
export const projectionFor = () => (projection) => projection;
