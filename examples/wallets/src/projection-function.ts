// The projection function. The stream and the schedule only wake it: it reads the log itself.
import { EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import type { Context } from "aws-lambda";

import { balances, setting, store } from "./aws.ts";
import { keepBalances, payBonuses, publish, type PutEvents } from "./projections.ts";

const eventBridge = new EventBridgeClient();
const EventBusName = setting("EVENT_BUS");

const putEvents: PutEvents = (entries) =>
  eventBridge.send(
    new PutEventsCommand({ Entries: entries.map((entry) => ({ ...entry, EventBusName })) }),
  );

export async function handler(_: unknown, context: Context): Promise<void> {
  const options = { untilCaughtUp: true, timeLeftMs: context.getRemainingTimeInMillis() };
  const runs = [
    keepBalances(store, balances, options),
    payBonuses(store, options),
    publish(store, putEvents, options),
  ];
  await Promise.allSettled(runs); // if one fails, the others still end before Lambda freezes them
  await Promise.all(runs);
}
