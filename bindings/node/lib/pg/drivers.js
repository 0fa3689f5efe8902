// What differs between node-postgres, Drizzle and Kysely. None of them is imported: each is known by
// its methods.
import * as check from "../check.js";
import { InvalidError } from "../errors.js";

/**
 * @typedef {Record<string, string>} Row every column is cast to text, so no type parser applies
 *
 * @typedef {object} Connection
 * @property {object} identity the same for all that share the connection
 * @property {(sql: string, values: string[]) => Promise<Row[]>} query
 * @property {() => boolean} isOutsideTransaction as far as the driver can tell
 *
 * @typedef {object} Progress of one attempt
 * @property {boolean} isCommitting the work has returned, so COMMIT may have been sent
 * @property {boolean} isLost the connection failed, and the next attempt would get another
 *
 * @typedef {(work: (tx: any) => unknown, progress: Progress) => Promise<unknown>} Transact
 */

const SNAPSHOT = "repeatable read";

const isKysely = (/** @type {any} */ db) => typeof db?.executeQuery === "function";
const isPool = (/** @type {any} */ db) => typeof db?.totalCount === "number";
const isClient = (/** @type {any} */ db) =>
  typeof db?.query === "function" && typeof db.on === "function" && !isPool(db);

/** The node-postgres client or pool under a Drizzle database or transaction. */
const underDrizzle = (/** @type {any} */ db) => db?._?.session?.client;

/** @param {any} client */
const isInTransaction = (client) => ["T", "E"].includes(client.getTransactionStatus?.());

/**
 * @param {any} db
 * @returns {Connection}
 */
export function connectionOf(db) {
  if (isKysely(db)) {
    return {
      identity: db,
      async query(sql, parameters) {
        const query = { kind: "RawNode", sqlFragments: [sql], parameters: [] };
        return (await db.executeQuery({ sql, parameters, query, queryId: { queryId: "tally" } }))
          .rows;
      },
      isOutsideTransaction: () => !db.isTransaction,
    };
  }
  const client = underDrizzle(db) ?? db;
  if (!isClient(client) && !isPool(client)) {
    throw check.refuse("the client", "node-postgres's, or a Drizzle or Kysely transaction", db);
  }
  return {
    identity: client,
    query: async (sql, values) => (await client.query(sql, values)).rows,
    isOutsideTransaction: () => isPool(client) || client.getTransactionStatus?.() === "I",
  };
}

/**
 * The SQLSTATE of a driver's error, or "". Drizzle wraps the error as a cause.
 * @param {any} error
 */
export function sqlStateOf(error) {
  const fromServer = [error, error?.cause].find((each) => each?.severity && each.code);
  return String(fromServer?.code ?? "");
}

const alreadyOpenError = () =>
  new InvalidError("withRetry begins the transaction, but this connection is in one already");

const abortedError = () =>
  new InvalidError("nothing was committed: a statement failed, and its error was caught");

/**
 * @param {any} client
 * @returns {Transact}
 */
const onClient = (client) => async (work, progress) => {
  if (isInTransaction(client)) throw alreadyOpenError();
  await client.query(`BEGIN ISOLATION LEVEL ${SNAPSHOT}`);
  try {
    const result = await work(client);
    if (progress.isLost) throw new Error("the connection was lost before the commit");
    progress.isCommitting = true;
    // The server answers the COMMIT of a failed transaction with "ROLLBACK", and no error.
    if ((await client.query("COMMIT")).command === "COMMIT") return result;
    progress.isCommitting = false;
    throw abortedError();
  } catch (error) {
    // Also after a failed COMMIT, whose error comes before the client knows that it is idle.
    await client.query("ROLLBACK").catch(() => {}); // it fails only with its connection
    throw error;
  }
};

/**
 * @param {any} pool
 * @returns {Transact}
 */
const onPool = (pool) => async (work, progress) => {
  const client = await pool.connect();
  const onError = () => (progress.isLost = true); // without a listener it would end the process
  client.on("error", onError);
  try {
    return await onClient(client)(work, progress);
  } catch (error) {
    progress.isLost ||= /^(08|57P)/.test(sqlStateOf(error));
    throw error;
  } finally {
    client.release(progress.isLost || isInTransaction(client));
    if (!progress.isLost) client.off("error", onError);
  }
};

/**
 * For a library that commits by itself, and would not notice that the transaction had failed.
 * @param {(body: (tx: unknown) => Promise<unknown>) => Promise<unknown>} transaction
 * @returns {Transact}
 */
const onLibrary = (transaction) => (work, progress) =>
  transaction(async (tx) => {
    const result = await work(tx);
    await connectionOf(tx)
      .query("SELECT 1", [])
      .catch((error) => Promise.reject(sqlStateOf(error) === "25P02" ? abortedError() : error));
    progress.isCommitting = true;
    return result;
  });

/**
 * @param {any} db
 * @returns {Transact}
 */
export function transactOn(db) {
  if (isKysely(db)) {
    if (db.isTransaction) throw alreadyOpenError();
    return onLibrary((body) => db.transaction().setIsolationLevel(SNAPSHOT).execute(body));
  }
  if (underDrizzle(db)) {
    if ("rollback" in db || isInTransaction(underDrizzle(db))) throw alreadyOpenError();
    return onLibrary((body) => db.transaction(body, { isolationLevel: SNAPSHOT }));
  }
  if (isPool(db)) return onPool(db);
  if (isClient(db)) return onClient(db);
  throw check.refuse("the pool", "node-postgres's, or a Drizzle or Kysely database", db);
}

/**
 * The client that `db` runs all its transactions on, if it has just one.
 * @param {any} db
 * @returns {object | undefined}
 */
export const onlyClientOf = (db) => [db, underDrizzle(db)].find(isClient);
