// tally-store/dynamodb: a read model in DynamoDB items, which keeps its position in the transaction
// that changes them. It must load no addon. bindings/python/tally/dynamodb.py does the same.
import { GetCommand, TransactWriteCommand } from "@aws-sdk/lib-dynamodb";

import * as check from "./check.js";
import { InvalidError } from "./errors.js";
import { lastPosition, movedError, takeHandler } from "./read-model.js";

/** @import { Event, Run } from "./read-model.js" */

/** A transaction has 100 actions, and the position takes one. */
const MOST_ACTIONS = 99;

/** Each checkpoint has its own, so read models may share an item. */
const attributeOf = (/** @type {string} */ checkpoint) => `position:${checkpoint}`;

/**
 * @param {any} client
 * @param {unknown} given
 */
export function readModel(client, given) {
  const { handler, takesBatches, others } = takeHandler(given);
  const { table, key, ...runner } = others;
  if (typeof client?.send !== "function") {
    throw check.refuse("the client", "a DynamoDBDocumentClient", client);
  }
  const item = { TableName: check.text(table, "table"), Key: check.fields(key, "key") };

  /** @param {unknown} input */
  const actionsFor = async (input) =>
    /** @type {object[]} */ (
      check.list(await handler(input), "the actions that a handler returns")
    );

  /**
   * Applies the actions of `events`, unless the position has left `run.after`.
   * @param {object[]} actions
   * @param {Event[]} events
   * @param {Run} run
   */
  async function commit(actions, events, run) {
    const position = lastPosition(events);
    if (actions.length > MOST_ACTIONS) {
      throw new InvalidError(
        `event ${position} has ${actions.length} actions, and a DynamoDB transaction holds ` +
          `${MOST_ACTIONS} beside the position`,
      );
    }
    const Update = {
      ...item,
      UpdateExpression: "SET #position = :position",
      ConditionExpression: `#position = :after${run.after ? "" : " OR attribute_not_exists(#position)"}`,
      ExpressionAttributeNames: { "#position": attributeOf(run.checkpoint) },
      ExpressionAttributeValues: { ":position": position, ":after": run.after },
    };
    try {
      await client.send(new TransactWriteCommand({ TransactItems: [{ Update }, ...actions] }));
    } catch (/** @type {any} */ error) {
      const hasMoved = error?.CancellationReasons?.[0]?.Code === "ConditionalCheckFailed";
      throw hasMoved ? movedError(run) : error;
    }
  }

  /**
   * Each event commits before the next is handled, so a handler may read what the last one wrote.
   * @param {Event[]} events
   * @param {Run} run
   */
  async function applyEach(events, { checkpoint, after }) {
    for (const event of events) {
      const actions = await actionsFor(event);
      if (actions.length === 0 && event !== events.at(-1)) continue;
      await commit(actions, [event], { checkpoint, after });
      after = event.position;
    }
  }

  /**
   * Halves a batch that has too many actions or bytes, or two actions on one item.
   * @param {Event[]} events
   * @param {Run} run
   * @returns {Promise<void>}
   */
  async function applyBatch(events, run) {
    const actions = await actionsFor(events);
    if (actions.length <= MOST_ACTIONS || events.length === 1) {
      try {
        return await commit(actions, events, run);
      } catch (/** @type {any} */ error) {
        if (error?.name !== "ValidationException" || events.length === 1) throw error;
      }
    }
    const first = events.slice(0, events.length >> 1);
    await applyBatch(first, run);
    await applyBatch(events.slice(first.length), {
      checkpoint: run.checkpoint,
      after: lastPosition(first),
    });
  }

  return {
    ...runner,

    /** @param {Run} run */
    async resume({ checkpoint }) {
      const { Item } = await client.send(new GetCommand({ ...item, ConsistentRead: true }));
      return Number(Item?.[attributeOf(checkpoint)] ?? 0);
    },
    handleBatch: takesBatches ? applyBatch : applyEach,
  };
}
