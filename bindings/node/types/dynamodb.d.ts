// A read model in DynamoDB items. This module needs @aws-sdk/lib-dynamodb, and loads no addon.
import type { DynamoDBDocumentClient, TransactWriteCommandInput } from "@aws-sdk/lib-dynamodb";

import type {
  AnyEvent,
  Matching,
  Query,
  QueryFor,
  ReadModelOptions,
  Runner,
  StoredEvent,
} from "./index.js";

/** Up to 99 of `TransactWriteCommand`'s items, on any tables. */
export type Actions = NonNullable<TransactWriteCommandInput["TransactItems"]>;

/**
 * A runner for `store.run` that applies each event exactly once. It commits the actions that a
 * handler returns in one transaction with its position, on condition that nobody else has moved
 * that. A handler may run again, so it writes nothing itself.
 */
export function readModel<E extends AnyEvent = AnyEvent, Q extends QueryFor<E> = Query>(
  client: DynamoDBDocumentClient,
  options: ReadModelOptions<Q> & ItemsOptions<StoredEvent<Matching<E, Q>>>,
): Runner<E, Q, never>;

export type ItemsOptions<Event> = {
  /** A table of yours, not the store's. */
  table: string;
  /** Of the item in it that keeps the position. */
  key: Record<string, string | number | Uint8Array>;
} & (
  | {
      /** Each event commits before the next is handled. */
      handle: (event: Event) => Actions | Promise<Actions>;
      handleBatch?: never;
    }
  | {
      /** If the actions do not fit one transaction, it is called again with each half. */
      handleBatch: (events: Event[]) => Actions | Promise<Actions>;
      handle?: never;
    }
);
