// A read model in DynamoDB, for kills.js.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";
import { readModel } from "tally-store/dynamodb";

const endpoint = process.env.TALLY_TEST_DYNAMODB;
export const client = DynamoDBDocumentClient.from(new DynamoDBClient({ endpoint }));

export const key = { id: "position" };

export const addOne = (TableName, id) => ({
  Update: {
    TableName,
    Key: { id: String(id) },
    UpdateExpression: "ADD n :one",
    ExpressionAttributeValues: { ":one": 1 },
  },
});

export const counting = (_, table, onEvent) =>
  readModel(client, {
    table,
    key,
    handle({ position }) {
      onEvent();
      return [addOne(table, position)];
    },
  });
