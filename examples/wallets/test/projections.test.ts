import assert from "node:assert/strict";
import { test } from "node:test";

import { open } from "tally-store";

import { balancesInMemory } from "../src/balances.ts";
import { openWallet, transfer } from "../src/decisions.ts";
import { schemas } from "../src/events.ts";
import {
  keepBalances,
  payBonuses,
  publish,
  WELCOME_BONUS,
  type PutEvents,
} from "../src/projections.ts";

const once = { untilCaughtUp: true };

test("each wallet gets one bonus, and the balances follow a transfer", async () => {
  await using store = await open("memory:", { schemas });
  await openWallet(store, "ada");
  await openWallet(store, "bob");
  await payBonuses(store, once);
  await store.checkpoint("bonuses").reset();
  await payBonuses(store, once);
  await transfer(store, { from: "ada", to: "bob", amount: 30 });

  const balances = balancesInMemory();
  await keepBalances(store, balances, once);
  assert.equal(await balances.get("ada"), WELCOME_BONUS - 30);
  assert.equal(await balances.get("bob"), WELCOME_BONUS + 30);
});

test("an event that EventBridge refuses is sent again", async () => {
  await using store = await open("memory:", { schemas });
  await openWallet(store, "ada");
  const sent: unknown[] = [];
  const putEvents: PutEvents = async (entries) => {
    sent.push(...entries.map(({ Detail }) => Detail));
    return { Entries: [sent.length === 1 ? { ErrorCode: "ThrottlingException" } : {}] };
  };
  await publish(store, putEvents, once);
  assert.deepEqual(sent, Array(2).fill('{"position":1,"wallet":"ada"}'));
});
