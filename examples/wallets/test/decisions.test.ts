import assert from "node:assert/strict";
import { test } from "node:test";

import { open, tags } from "tally-store";
import { given } from "tally-store/testing";

import { deposit, issueInvoice, openWallet, transfer } from "../src/decisions.ts";
import { schemas } from "../src/events.ts";

const opened = (wallet: string) =>
  ({ type: "WalletOpened", tags: tags({ wallet }), data: { wallet } }) as const;

const deposited = (wallet: string, amount: number) =>
  ({ type: "MoneyDeposited", tags: tags({ wallet }), data: { wallet, amount } }) as const;

const transferred = (from: string, to: string, amount: number) =>
  ({
    type: "MoneyTransferred",
    tags: tags({ wallet: from }, { wallet: to }),
    data: { from, to, amount },
  }) as const;

test("a wallet is opened once", () =>
  given([opened("ada")], { schemas })
    .when((store) => openWallet(store, "ada"))
    .thenThrows(/exists/));

test("a deposit needs a wallet", () =>
  given([opened("ada")], { schemas })
    .when((store) => deposit(store, { wallet: "bob", amount: 5 }))
    .thenThrows(/no wallet bob/));

test("money that was received can be sent on", () =>
  given([opened("ada"), opened("bob"), deposited("ada", 5), transferred("ada", "bob", 5)], {
    schemas,
  })
    .when((store) => transfer(store, { from: "bob", to: "ada", amount: 5 }))
    .then([transferred("bob", "ada", 5)]));

test("money that was sent cannot be sent again", () =>
  given([opened("ada"), opened("bob"), deposited("ada", 5), transferred("ada", "bob", 3)], {
    schemas,
  })
    .when((store) => transfer(store, { from: "ada", to: "bob", amount: 3 }))
    .thenThrows(/holds only 2/));

test("a transfer to the same wallet is declined", () =>
  given([opened("ada"), deposited("ada", 5)], { schemas })
    .when((store) => transfer(store, { from: "ada", to: "ada", amount: 5 }))
    .thenThrows(/two wallets/));

test("transfers that race never overdraw", async () => {
  await using store = await open("memory:", { schemas });
  await store.append([opened("ada"), opened("bob"), deposited("ada", 3)]);
  const outcomes = await Promise.allSettled(
    Array.from({ length: 10 }, () => transfer(store, { from: "ada", to: "bob", amount: 1 })),
  );
  assert.equal(outcomes.filter(({ status }) => status === "fulfilled").length, 3);
});

test("invoices that race, fail and repeat are numbered without a gap", async () => {
  await using store = await open("memory:", { schemas });
  await store.append([opened("ada"), opened("bob"), opened("cy")]);
  await Promise.allSettled(
    ["ada", "nobody", "bob", "ada", "cy"].map((wallet) =>
      issueInvoice(store, { wallet, amount: 1 }, { key: wallet }),
    ),
  );
  const { events } = await store.readAll();
  const numbers = events.flatMap(({ type, data }) => (type === "InvoiceIssued" ? data.number : []));
  assert.deepEqual(numbers, [1, 2, 3]);
});
