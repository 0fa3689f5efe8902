// The HTTP interface, the same on Lambda and on your machine.
import { BusyError, DeclinedError, InvalidError, match, OutcomeUnknownError } from "tally-store";
import type { DecideOptions, Receipt } from "tally-store";
import * as z from "zod";

import { BALANCES, type Balances } from "./balances.ts";
import { deposit, issueInvoice, openWallet, transfer } from "./decisions.ts";
import { Deposit, Invoice, schemas, Transfer, Wallet, type WalletStore } from "./events.ts";

export interface Request {
  method: string;
  path: string;
  query: URLSearchParams;
  /** The header Idempotency-Key. */
  key: string | undefined;
  body: string;
  /** For each of up to two calls of the store, so that there is time left to answer. */
  timeoutMs: number;
}

export interface Reply {
  status: number;
  body: object;
}

type Command = (
  store: WalletStore,
  body: unknown,
  options: DecideOptions,
) => Promise<Receipt | undefined>;

const commands = new Map<string, Command>([
  [
    "/wallets",
    (store, body, options) => openWallet(store, schemas.WalletOpened.parse(body).wallet, options),
  ],
  ["/deposits", (store, body, options) => deposit(store, Deposit.parse(body), options)],
  ["/transfers", (store, body, options) => transfer(store, Transfer.parse(body), options)],
  ["/invoices", (store, body, options) => issueInvoice(store, Invoice.parse(body), options)],
]);

const Position = z.coerce.number().int().nonnegative();

const failure = (status: number, error: string): Reply => ({ status, body: { error } });

/** Answers with the stored event, which for a repeated key is that of the first request. */
async function post(store: WalletStore, command: Command, request: Request): Promise<Reply> {
  const { path, key, body, timeoutMs } = request;
  if (!key) return failure(400, "send an Idempotency-Key, so that the request is safe to repeat");
  const receipt = await command(store, JSON.parse(body), { key: `${path}/${key}`, timeoutMs });
  const { first, repeated } = receipt!; // each command gives an event, or throws
  const range = { after: first - 1, before: first + 1, timeoutMs };
  const [{ position, type, data }] = (await store.readAll(match.everything(), range)).events;
  return { status: repeated ? 200 : 201, body: { position, type, data } };
}

/** With the position of a write, the balance includes that write. */
async function getWallet(store: WalletStore, balances: Balances, request: Request): Promise<Reply> {
  const wallet = Wallet.parse(request.path.slice("/wallets/".length));
  const position = Position.parse(request.query.get("position") ?? 0);
  if (position > 0)
    await store.checkpoint(BALANCES).wait(position, { timeoutMs: request.timeoutMs });
  const balance = await balances.get(wallet);
  if (balance === undefined) return failure(404, `there is no wallet ${wallet}`);
  return { status: 200, body: { wallet, balance } };
}

export async function respond(
  store: WalletStore,
  balances: Balances,
  request: Request,
): Promise<Reply> {
  const { method, path } = request;
  const command = commands.get(path);
  try {
    if (method === "POST" && command) return await post(store, command, request);
    if (method === "GET" && path.startsWith("/wallets/"))
      return await getWallet(store, balances, request);
    return failure(404, "there is no such route");
  } catch (error) {
    if (error instanceof z.ZodError) return failure(400, z.prettifyError(error));
    if (error instanceof SyntaxError || error instanceof InvalidError)
      return failure(400, error.message);
    if (error instanceof DeclinedError) return failure(409, error.message);
    if (error instanceof BusyError || error instanceof OutcomeUnknownError) {
      return failure(503, "send the request again, with the same key");
    }
    throw error;
  }
}
