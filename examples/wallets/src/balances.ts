// The read model: each wallet's balance. It keeps its own position, and so counts each event once.
import { GetCommand, type DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";
import { match, type Runner } from "tally-store";
import { readModel } from "tally-store/dynamodb";

import { changesOf, type WalletEvent } from "./events.ts";

export const BALANCES = "balances";

const query = match.types("WalletOpened", "MoneyDeposited", "MoneyTransferred");

export interface Balances {
  get(wallet: string): Promise<number | undefined>;
  runner: Runner<WalletEvent, typeof query>;
}

export function balancesInTable(client: DynamoDBDocumentClient, TableName: string): Balances {
  const itemOf = (wallet: string) => ({ TableName, Key: { id: `wallet/${wallet}` } });
  return {
    async get(wallet) {
      const { Item } = await client.send(
        new GetCommand({ ...itemOf(wallet), ConsistentRead: true }),
      );
      return Item?.balance;
    },
    runner: readModel(client, {
      checkpoint: BALANCES,
      query,
      table: TableName,
      key: { id: "position" },
      handle: (event) =>
        [...changesOf(event)].map(([wallet, amount]) => ({
          Update: {
            ...itemOf(wallet),
            UpdateExpression: "ADD balance :amount",
            ExpressionAttributeValues: { ":amount": amount },
          },
        })),
    }),
  };
}

/** For your machine. It starts at position 0, so each process builds it anew from the log. */
export function balancesInMemory(): Balances {
  const balances = new Map<string, number>();
  let position = 0;
  return {
    get: async (wallet) => balances.get(wallet),
    runner: {
      checkpoint: BALANCES,
      query,
      resume: () => position,
      handleBatch(events) {
        for (const event of events) {
          for (const [wallet, amount] of changesOf(event)) {
            balances.set(wallet, (balances.get(wallet) ?? 0) + amount);
          }
          position = event.position;
        }
      },
    },
  };
}
