// What both functions use. It is opened once, and shared by the invocations of a process.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";
import { open } from "tally-store";

import { balancesInTable } from "./balances.ts";
import { schemas } from "./events.ts";

export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

export const store = await open(setting("TALLY_STORE"), { schemas });

export const balances = balancesInTable(
  DynamoDBDocumentClient.from(new DynamoDBClient()),
  setting("BALANCES_TABLE"),
);
