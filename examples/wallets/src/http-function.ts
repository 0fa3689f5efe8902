// The HTTP function, for a function URL or an HTTP API.
import type { APIGatewayProxyEventV2, APIGatewayProxyResultV2, Context } from "aws-lambda";

import { balances, store } from "./aws.ts";
import { respond } from "./routes.ts";

export async function handler(
  event: APIGatewayProxyEventV2,
  context: Context,
): Promise<APIGatewayProxyResultV2> {
  const { status, body } = await respond(store, balances, {
    method: event.requestContext.http.method,
    path: event.rawPath,
    query: new URLSearchParams(event.rawQueryString),
    key: event.headers["idempotency-key"],
    body: Buffer.from(event.body ?? "", event.isBase64Encoded ? "base64" : "utf8").toString(),
    timeoutMs: Math.ceil(context.getRemainingTimeInMillis() / 3),
  });
  return {
    statusCode: status,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  };
}
