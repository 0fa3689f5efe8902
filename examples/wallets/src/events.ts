// The events. Each is checked against its schema when it is written and when it is read.
import type { EventsOf, StoreOf } from "tally-store";
import * as z from "zod";

export const Wallet = z.string().regex(/^[\w-]{1,64}$/);
export const Cents = z.int().positive().max(1_000_000_000);

export const Deposit = z.object({ wallet: Wallet, amount: Cents });
export const Transfer = z.object({ from: Wallet, to: Wallet, amount: Cents });
export const Invoice = z.object({ wallet: Wallet, amount: Cents });

export const schemas = {
  WalletOpened: z.object({ wallet: Wallet }),
  MoneyDeposited: Deposit,
  MoneyTransferred: Transfer,
  InvoiceIssued: Invoice.extend({ number: z.int().positive() }),
};

export type WalletEvent = EventsOf<typeof schemas>;
export type WalletStore = StoreOf<typeof schemas>;

/** What an event adds to each wallet's balance. */
export function changesOf({ type, data }: WalletEvent): Map<string, number> {
  switch (type) {
    case "WalletOpened":
      return new Map([[data.wallet, 0]]);
    case "MoneyDeposited":
      return new Map([[data.wallet, data.amount]]);
    case "MoneyTransferred":
      return new Map([
        [data.from, -data.amount],
        [data.to, data.amount],
      ]);
    case "InvoiceIssued":
      return new Map();
  }
}
