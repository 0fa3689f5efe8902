// Counters in the user's own transaction, at any isolation level. This follows the rules of
// src/engines/postgres/registers/counters.h, as does bindings/python/tally/dbapi/_counter.py.
import * as check from "../check.js";
import {
  ConflictError,
  InvalidError,
  NotReadyError,
  OverflowError,
  UnsupportedError,
} from "../errors.js";
import { connectionOf, sqlStateOf } from "./drivers.js";

/** @import { Connection } from "./drivers.js" */

const NEWEST_FORMAT = 2;
const MAX_NAME_BYTES = 512;
const MAX_NAME_AND_KEY_BYTES = 1000;

/** No name is this long, so a prefix and this sort after every name with that prefix. */
const AFTER_ALL = "\u{10FFFF}".repeat(MAX_NAME_BYTES / 4 + 1);

const importError = () =>
  new NotReadyError("the store has an unfinished import: wait for it, or run it again");

const outsideError = () =>
  new InvalidError(
    "a counter must be changed inside a transaction, or a failure after it would leave a gap: " +
      "use withRetry, and the client or transaction that it passes",
  );

/** @param {string} name */
const overflowError = (name) => new OverflowError(`counter "${name}" would overflow`);

/**
 * @param {unknown} value
 * @param {string} what
 */
function checkName(value, what) {
  const name = check.text(value, what);
  if (name === "") throw new InvalidError(`${what} must not be empty`);
  if (/\p{Cc}/u.test(name)) throw new InvalidError(`${what} has a control character`);
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw new InvalidError(`${what} is longer than ${MAX_NAME_BYTES} bytes`);
  }
  return name;
}

/**
 * @param {string} name
 * @param {check.Increment} increment
 */
function checkIncrement(name, { key, min, max }) {
  if (
    key !== undefined &&
    Buffer.byteLength(name + checkName(key, "key")) > MAX_NAME_AND_KEY_BYTES
  ) {
    throw new InvalidError(`a counter's name and key exceed ${MAX_NAME_AND_KEY_BYTES} bytes`);
  }
  if (min !== undefined && max !== undefined && min > max) {
    throw new InvalidError(`min ${min} is above max ${max}`);
  }
}

/** @param {unknown} schema */
export const schemaPrefix = (schema) =>
  schema === undefined ? "" : `"${checkName(schema, "schema").replaceAll('"', '""')}".`;

/** Only DSQL has this table. */
export const FIND_DSQL = `SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname = 'sys' AND c.relname = 'jobs'`;

/**
 * The writes of one call must not mix with those of another on the same connection. This has each
 * connection's last call, until it ends.
 * @type {WeakMap<object, Promise<unknown>>}
 */
const lastCalls = new WeakMap();

/** @param {Connection} connection */
export const unfinishedCallOn = (connection) => lastCalls.get(connection.identity);

/** One call on the tables of a store. */
class Call {
  #connection;
  #counters;
  #entries;
  #log;

  // As `#open` found them.
  #format = 0;
  #hasEvents = false;
  #began = "";

  /**
   * @param {Connection} connection
   * @param {unknown} schema
   */
  constructor(connection, schema) {
    const prefix = schemaPrefix(schema);
    this.#connection = connection;
    this.#counters = `${prefix}_blocks_counters`;
    this.#entries = `${prefix}_tally_entries`;
    this.#log = `${prefix}_tally_log`;
  }

  /**
   * @template T
   * @param {unknown} db
   * @param {unknown} schema
   * @param {(call: Call) => Promise<T>} body
   */
  static run(db, schema, body) {
    const connection = connectionOf(db);
    const call = new Call(connection, schema);
    // It opens at once, since by its turn the connection may be in someone else's transaction.
    const opened = call.#open();
    /** @type {Promise<T>} */
    const outcome = Promise.allSettled([unfinishedCallOn(connection), opened])
      .then(() => opened)
      .then(() => body(call))
      .finally(() => {
        if (unfinishedCallOn(connection) === outcome) lastCalls.delete(connection.identity);
      });
    lastCalls.set(connection.identity, outcome);
    return outcome;
  }

  /**
   * @param {string} sql
   * @param {(string | bigint)[]} values
   */
  #query(sql, ...values) {
    return this.#connection.query(sql, values.map(String));
  }

  async #open() {
    const missing = "Tally's tables are missing: run `tally migrate`, or give the option `schema`";
    const [row] = await this.#query(
      `SELECT format::text AS format, head::text AS head, import_id::text AS importing,
         now()::text AS began FROM ${this.#log} WHERE id = 1`,
    ).catch((cause) => {
      throw /^(42P01|3F000)$/.test(sqlStateOf(cause))
        ? new NotReadyError(missing, { cause })
        : cause;
    });
    if (!row) throw new NotReadyError(missing);
    this.#format = Number(row.format);
    this.#hasEvents = row.head !== "0";
    this.#began = row.began;
    if (this.#format > NEWEST_FORMAT) {
      throw new UnsupportedError(`the store has format ${row.format}: upgrade tally-store`);
    }
    if (row.importing !== "0") throw importError();
  }

  /** @param {string} what */
  #requireKeys(what) {
    if (this.#format < 2) throw new NotReadyError(`${what} needs format 2: run \`tally migrate\``);
  }

  /**
   * Makes the call's first write, which holds the counter's row from then on. It writes only in the
   * transaction that `#open` ran in: now() is the time at which a transaction began.
   * @param {string} name
   * @param {bigint} by
   * @param {string} onConflict
   */
  async #insert(name, by, onConflict) {
    if (this.#connection.isOutsideTransaction()) throw outsideError();
    const [row] = await this.#query(
      `INSERT INTO ${this.#counters} AS c (name, value) SELECT $1::text, $2::bigint
       FROM ${this.#log} WHERE id = 1 AND import_id = 0 AND now()::text = $3::text
       ON CONFLICT (name) ${onConflict} RETURNING value::text AS value`,
      name,
      by,
      this.#began,
    ).catch((error) => Promise.reject(sqlStateOf(error) === "22003" ? overflowError(name) : error));
    return row && BigInt(row.value);
  }

  /** Throws if there is a reason that `#insert` wrote nothing. */
  async #checkUnchanged() {
    const began = this.#began;
    await this.#open();
    if (began !== this.#began) throw outsideError();
  }

  /**
   * An import may begin only in an empty store, and cannot see this transaction. So a store's first
   * counter also writes the head row, as the import does.
   * @param {string} name
   */
  async #excludeImport(name) {
    if (this.#hasEvents) return;
    const [row] = await this.#query(
      `UPDATE ${this.#log} SET head = 0 WHERE id = 1 AND head = 0
       AND NOT EXISTS (SELECT 1 FROM ${this.#counters} WHERE name <> $1::text)
       RETURNING import_id::text AS importing`,
      name,
    );
    if (row && row.importing !== "0") throw importError();
  }

  /**
   * Holds the counter's row, which it creates if need be.
   * @param {string} name
   */
  async #lock(name) {
    for (;;) {
      if ((await this.#insert(name, 0n, "DO NOTHING")) !== undefined) {
        await this.#excludeImport(name);
        return { value: 0n, isNew: true };
      }
      const [row] = await this.#query(
        `UPDATE ${this.#counters} SET value = value WHERE name = $1::text AND now()::text = $2::text
         RETURNING value::text AS value`,
        name,
        this.#began,
      );
      if (row) return { value: BigInt(row.value), isNew: false };
      await this.#checkUnchanged(); // or else a rival has just deleted it
    }
  }

  /**
   * Makes a later write, unless the transaction has ended meanwhile, as when Promise.all rejects.
   * @param {string} sql ends in a WHERE clause, and changes one row
   * @param {(string | bigint)[]} values
   */
  async #write(sql, ...values) {
    const guarded = `${sql} AND now()::text = $${values.length + 1}::text RETURNING name`;
    if ((await this.#query(guarded, ...values, this.#began)).length === 0) throw outsideError();
  }

  /** @param {string} name */
  #deleteRow(name) {
    return this.#write(`DELETE FROM ${this.#counters} WHERE name = $1::text`, name);
  }

  /**
   * @param {string} name
   * @param {bigint} by
   */
  async add(name, by) {
    const sum = await this.#insert(name, by, "DO UPDATE SET value = c.value + excluded.value");
    if (sum === undefined) {
      await this.#checkUnchanged();
      throw importError();
    }
    if (sum === by) await this.#excludeImport(name);
    return sum;
  }

  /**
   * @param {string} name
   * @param {check.Increment} increment
   */
  async addChecked(name, { by, key, min, max }) {
    if (key !== undefined) this.#requireKeys("a counter's key");
    const { value, isNew } = await this.#lock(name);
    const entry = `${name}\t${key}`;
    if (key !== undefined) {
      const [known] = await this.#query(
        `SELECT value::text AS value, detail::text AS step FROM ${this.#entries}
         WHERE space = 1 AND name = $1::text`,
        entry,
      );
      if (known && BigInt(known.step) !== by) {
        throw new InvalidError(`key "${key}" of counter "${name}" was used to add ${known.step}`);
      }
      if (known) return BigInt(known.value);
    }
    const sum = value + by;
    if (sum < (min ?? sum) || sum > (max ?? sum)) {
      if (isNew) await this.#deleteRow(name);
      const bound = sum < (min ?? sum) ? `below the min ${min}` : `above the max ${max}`;
      throw new ConflictError(`counter "${name}" is ${value}, and ${sum} would be ${bound}`);
    }
    if (BigInt.asIntN(64, sum) !== sum) throw overflowError(name);
    await this.#write(
      `UPDATE ${this.#counters} SET value = $2::bigint WHERE name = $1::text`,
      name,
      sum,
    );
    if (key !== undefined) {
      await this.#write(
        `INSERT INTO ${this.#entries} (space, name, value, detail)
         SELECT 1, $1::text, $2::bigint, $3::bigint WHERE true`,
        entry,
        sum,
        by,
      );
    }
    return sum;
  }

  /** @param {string} name */
  async delete(name) {
    this.#requireKeys("deleting a counter");
    await this.#lock(name);
    await this.#query(
      `DELETE FROM ${this.#entries} WHERE space = 1 AND name >= $1::text AND name < $2::text
       AND now()::text = $3::text`,
      `${name}\t`,
      `${name}\n`,
      this.#began,
    );
    await this.#deleteRow(name);
  }

  /** @param {string} name */
  async current(name) {
    const sql = `SELECT value::text AS value FROM ${this.#counters} WHERE name = $1::text`;
    return BigInt((await this.#query(sql, name))[0]?.value ?? 0);
  }

  /** @param {string} prefix */
  async list(prefix) {
    // DSQL has only the order of bytes, and to name a collation there could cost the use of the key.
    const name = (await this.#query(FIND_DSQL)).length > 0 ? "name" : 'name COLLATE "C"';
    const rows = await this.#query(
      `SELECT name, value::text AS value FROM ${this.#counters}
       WHERE ${name} >= $1::text AND ${name} < $2::text ORDER BY ${name}`,
      prefix,
      prefix + AFTER_ALL,
    );
    return rows.map(({ name, value }) => ({ name, value: BigInt(value) }));
  }
}

/** @type {typeof import("../../types/pg.js").counter} */
export function counter(db, name, options) {
  const { schema } = check.onlyOptions(options, "schema");
  checkName(name, "a counter's name");
  return {
    name,
    async next(/** @type {unknown} */ by, /** @type {unknown} */ given = undefined) {
      const { change } = check.increment(by, given);
      checkIncrement(name, change);
      const isPlain = (change.key ?? change.min ?? change.max) === undefined;
      return Call.run(db, schema, (call) =>
        isPlain ? call.add(name, change.by) : call.addChecked(name, change),
      );
    },
    current: async () => Call.run(db, schema, (call) => call.current(name)),
    delete: async () => Call.run(db, schema, (call) => call.delete(name)),
  };
}

/** @type {typeof import("../../types/pg.js").counters} */
export async function counters(db, options) {
  const { schema, prefix = "" } = check.onlyOptions(options, "schema", "prefix");
  const start = prefix === "" ? "" : checkName(prefix, "prefix");
  return Call.run(db, schema, (call) => call.list(start));
}
