// The emulator as tests of deployments use it: tables, their streams, and the published filter.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";

export const { TALLY_TEST_DYNAMODB: emulator, TALLY_SOURCE: source } = process.env;

export const publishedFilter = JSON.parse(readFileSync(`${source}/docs/stream-filter.json`));

export async function ask(operation, input, service = "DynamoDB") {
  const response = await fetch(emulator, {
    method: "POST",
    headers: {
      "content-type": "application/x-amz-json-1.0",
      "x-amz-target": `${service}_20120810.${operation}`,
    },
    body: JSON.stringify(input),
  });
  if (!response.ok) throw new Error(`${operation}: ${await response.text()}`);
  return response.json();
}

/** Gives its name. */
export async function createTable(properties) {
  const TableName = `t${randomBytes(8).toString("hex")}`;
  await ask("CreateTable", { TableName, BillingMode: "PAY_PER_REQUEST", ...properties });
  return TableName;
}

/** Of Lambda's patterns, this knows nested fields, and lists of exact values and suffixes. */
const passes = (pattern, value) =>
  Array.isArray(pattern)
    ? pattern.some((choice) => (choice.suffix ? value.endsWith(choice.suffix) : choice === value))
    : Object.entries(pattern).every(([name, inner]) => passes(inner, value?.[name]));

/** Gives a function that counts the table's records since its last call, and those that pass. */
export async function followStream(TableName, filter = publishedFilter) {
  const stream = (operation, input) => ask(operation, input, "DynamoDBStreams");
  const StreamArn = (await ask("DescribeTable", { TableName })).Table.LatestStreamArn;
  const [{ ShardId }] = (await stream("DescribeStream", { StreamArn })).StreamDescription.Shards;
  const start = { StreamArn, ShardId, ShardIteratorType: "LATEST" };
  let { ShardIterator } = await stream("GetShardIterator", start);
  return async () => {
    const counts = { all: 0, passed: 0 };
    for (;;) {
      const { Records, NextShardIterator } = await stream("GetRecords", { ShardIterator });
      ShardIterator = NextShardIterator;
      if (Records.length === 0) return counts;
      counts.all += Records.length;
      counts.passed += Records.filter((record) => passes(filter, record)).length;
    }
  };
}
