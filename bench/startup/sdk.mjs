import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb";

const input = { TableName: "plain", Key: { id: { S: "1" } } };
new DynamoDBClient().send(new GetItemCommand(input)).then(({ Item }) => {
  if (!Item) throw new Error("the item is missing");
});
