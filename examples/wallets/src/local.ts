// `npm start`: the whole application in one process, on a file.
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

import { open } from "tally-store";

import { BALANCES, balancesInMemory } from "./balances.ts";
import { schemas } from "./events.ts";
import { keepBalances, payBonuses, publish, type PutEvents } from "./projections.ts";
import { respond } from "./routes.ts";

// Never the deployed store: its checkpoint "publisher" would pass events that were only printed.
const store = await open("wallets.db", { schemas });
const balances = balancesInMemory();

const printEvents: PutEvents = async (entries) => {
  for (const { DetailType, Detail } of entries) console.log("published", DetailType, Detail);
  return {};
};

async function answer(request: IncomingMessage) {
  const url = new URL(request.url ?? "/", "http://localhost");
  return respond(store, balances, {
    method: request.method ?? "GET",
    path: url.pathname,
    query: url.searchParams,
    key: request.headers["idempotency-key"]?.toString(),
    body: await text(request),
    timeoutMs: 15_000,
  });
}

const server = createServer(async (request, response) => {
  const { status, body } = await answer(request).catch((error) => {
    console.error(error);
    return { status: 500, body: { error: "see the server's output" } };
  });
  response.writeHead(status, { "content-type": "application/json" });
  response.end(`${JSON.stringify(body)}\n`);
});

// Closing the store ends the runs, which free their leases for the next start.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => store.close());

await once(server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1"), "listening");

// With the port free, the saved checkpoint is that of an earlier process's balances.
await store.checkpoint(BALANCES).reset();
console.log(`listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);

await Promise.all([
  keepBalances(store, balances, {}),
  payBonuses(store, {}),
  publish(store, printEvents, {}),
]);
server.close();
server.closeAllConnections();
