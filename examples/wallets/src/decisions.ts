// The rules. A decision folds the events that it depends on, and its own events are stored only if
// no other such event has arrived meanwhile. So each rule holds however many requests race.
import { DeclinedError, match, projectionFor, tags, type DecideOptions } from "tally-store";
import type * as z from "zod";

import { changesOf } from "./events.ts";
import type { Deposit, Invoice, Transfer, WalletEvent, WalletStore } from "./events.ts";

const projection = projectionFor<WalletEvent>();

const isOpen = (wallet: string) =>
  projection({
    query: match.types("WalletOpened").tags({ wallet }),
    initial: () => false,
    fold: () => true,
  });

const balanceOf = (wallet: string) =>
  projection({
    query: match.types("MoneyDeposited", "MoneyTransferred").tags({ wallet }),
    initial: () => 0,
    fold: (balance, event) => balance + (changesOf(event).get(wallet) ?? 0),
    snapshot: "balance-v1", // a long history is then not read again
  });

const lastInvoiceNumber = projection({
  query: match.types("InvoiceIssued"),
  initial: () => 0,
  fold: (_, event) => event.data.number,
  latestOnly: true,
});

export function openWallet(store: WalletStore, wallet: string, options?: DecideOptions) {
  return store.decide(
    { open: isOpen(wallet) },
    ({ open }) => {
      if (open) throw new DeclinedError(`wallet ${wallet} exists`);
      return { type: "WalletOpened", tags: tags({ wallet }), data: { wallet } };
    },
    options,
  );
}

export function deposit(
  store: WalletStore,
  data: z.infer<typeof Deposit>,
  options?: DecideOptions,
) {
  const { wallet } = data;
  return store.decide(
    { open: isOpen(wallet) },
    ({ open }) => {
      if (!open) throw new DeclinedError(`there is no wallet ${wallet}`);
      return { type: "MoneyDeposited", tags: tags({ wallet }), data };
    },
    options,
  );
}

/** One event with both wallets' tags, so money is never in one place too few or too many. */
export function transfer(
  store: WalletStore,
  data: z.infer<typeof Transfer>,
  options?: DecideOptions,
) {
  const { from, to, amount } = data;
  return store.decide(
    { balance: balanceOf(from), open: isOpen(to) },
    ({ balance, open }) => {
      if (from === to) throw new DeclinedError("a transfer needs two wallets");
      if (!open) throw new DeclinedError(`there is no wallet ${to}`);
      if (balance < amount) throw new DeclinedError(`wallet ${from} holds only ${balance}`);
      return { type: "MoneyTransferred", tags: tags({ wallet: from }, { wallet: to }), data };
    },
    options,
  );
}

/** The number is part of the event, so a request that fails leaves no gap. */
export function issueInvoice(
  store: WalletStore,
  data: z.infer<typeof Invoice>,
  options?: DecideOptions,
) {
  const { wallet } = data;
  return store.decide(
    { last: lastInvoiceNumber, open: isOpen(wallet) },
    ({ last, open }) => {
      if (!open) throw new DeclinedError(`there is no wallet ${wallet}`);
      return { type: "InvoiceIssued", tags: tags({ wallet }), data: { ...data, number: last + 1 } };
    },
    options,
  );
}
