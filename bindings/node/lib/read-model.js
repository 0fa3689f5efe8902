// What the read models of tally-store/pg and tally-store/dynamodb share. It must load no addon.
import * as check from "./check.js";
import { ConflictError, InvalidError } from "./errors.js";

/**
 * @typedef {{ position: number }} Event
 * @typedef {{ checkpoint: string, after: number }} Run
 */

/**
 * Takes the handler out of the options. `store.run` checks those that it is passed.
 * @param {unknown} given
 */
export function takeHandler(given) {
  const { handle, handleBatch, resume, ...others } = check.fields(given, "the options");
  const takesBatches = handleBatch !== undefined;
  if (takesBatches === (handle !== undefined) || resume !== undefined) {
    throw new InvalidError("a read model takes either handle or handleBatch, and no resume");
  }
  const handler = check.callable(handle ?? handleBatch, takesBatches ? "handleBatch" : "handle");
  return { handler: handler.bind(given), takesBatches, others };
}

/** @param {Event[]} events */
export const lastPosition = (events) => events[events.length - 1].position;

/** @param {Run} run */
export const movedError = ({ checkpoint, after }) =>
  new ConflictError(`read model "${checkpoint}" is no longer at position ${after}`);
