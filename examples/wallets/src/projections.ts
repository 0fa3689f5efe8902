// What follows the log. Each has a checkpoint, whose lease lets one process at a time run it.
import type { PutEventsRequestEntry, PutEventsResponse } from "@aws-sdk/client-eventbridge";
import { match, tags } from "tally-store";

import type { Balances } from "./balances.ts";
import type { WalletStore } from "./events.ts";

export const WELCOME_BONUS = 100;

/** EventBridge, or a mock of it. */
export type PutEvents = (entries: PutEventsRequestEntry[]) => Promise<PutEventsResponse>;

export interface RunOptions {
  untilCaughtUp?: boolean;
  timeLeftMs?: number;
}

/** Exactly once, by the read model's own position. */
export const keepBalances = (store: WalletStore, balances: Balances, options: RunOptions) =>
  store.run({ ...balances.runner, ...options });

/** Exactly once, since a reaction is stored once for each source event. */
export const payBonuses = (store: WalletStore, options: RunOptions) =>
  store.run({
    checkpoint: "bonuses",
    query: match.types("WalletOpened"),
    react: ({ data: { wallet } }) => ({
      type: "MoneyDeposited",
      tags: tags({ wallet }),
      data: { wallet, amount: WELCOME_BONUS },
    }),
    ...options,
  });

/** At least once: EventBridge shares no transaction, so consumers drop repeats by `position`. */
export const publish = (store: WalletStore, putEvents: PutEvents, options: RunOptions) =>
  store.run({
    checkpoint: "publisher",
    query: match.types("WalletOpened", "MoneyDeposited", "MoneyTransferred", "InvoiceIssued"),
    batchSize: 10, // the most that PutEvents takes
    async handleBatch(events) {
      const reply = await putEvents(
        events.map(({ type, position, time, data }) => ({
          Source: "wallets",
          DetailType: type,
          Time: new Date(time),
          Detail: JSON.stringify({ position, ...data }),
        })),
      );
      const refused = reply.Entries?.find((entry) => entry.ErrorCode);
      if (refused) throw new Error(`EventBridge refused an event: ${refused.ErrorCode}`);
    },
    ...options,
  });
