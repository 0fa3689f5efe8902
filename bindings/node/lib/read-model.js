// What the read models of tally-store/pg and tally-store/dynamodb share. It must load no addon.
import * as check from "./check.js";
import { ConflictError, InvalidError } from "./errors.js";

/**
 * @typedef {{ position: number }} Event
 * @typedef {{ checkpoint: string, after: number }} Run
 */

/**
 * @param {Record<string, unknown>} options
 * @returns {{ handler: (...values: unknown[]) => unknown, takesBatches: boolean }}
 */
export function takeHandler({ handle, handleBatch }) {
  const takesBatches = handleBatch !== undefined;
  if (takesBatches === (handle !== undefined)) {
    throw new InvalidError("a read model takes either handle or handleBatch");
  }
  const handler = check.callable(handle ?? handleBatch, takesBatches ? "handleBatch" : "handle");
  return { handler, takesBatches };
}

/** @param {Event[]} events */
export const lastPosition = (events) => events[events.length - 1].position;

/** @param {Run} run */
export const movedError = ({ checkpoint, after }) =>
  new ConflictError(`read model "${checkpoint}" is no longer at position ${after}`);
