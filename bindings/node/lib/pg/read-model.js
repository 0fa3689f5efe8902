// A read model in SQL tables, which keeps its position in the transaction that changes them.
// bindings/python/tally/dbapi/_read_model.py does the same.
import { NotReadyError } from "../errors.js";
import { lastPosition, movedError, takeHandler } from "../read-model.js";
import { FIND_DSQL, schemaPrefix } from "./counter.js";
import { connectionOf, sqlStateOf } from "./drivers.js";
import { withRetry } from "./retry.js";

/**
 * @import { Event, Run } from "../read-model.js"
 * @import { Connection } from "./drivers.js"
 * @typedef {(work: (tx: unknown, query: Connection["query"]) => Promise<any>) => Promise<any>} Transact
 */

const COLUMNS = "(name text PRIMARY KEY, position bigint NOT NULL)";

/**
 * On PostgreSQL, a runner that froze in its transaction would keep its successor off the rows. The
 * setting's name is a parameter, so that this also runs where PostgreSQL keeps to DSQL's rules.
 */
const LIMIT_STALL =
  "SELECT set_config($1::text, '20s', true) WHERE current_setting($1::text) = '0'";
const STALL_SETTING = "idle_in_transaction_session_timeout";

/**
 * @param {import("../../types/index.js").Sql} sql
 * @returns {Transact}
 */
const onStore = (sql) => (work) =>
  sql.transaction(
    (tx) =>
      work(tx, async (text, values) => /** @type {any} */ (await tx.query(text, values)).rows),
    { retryOnConflict: true },
  );

/**
 * @param {unknown} db
 * @returns {Transact}
 */
function onDriver(db) {
  connectionOf(db); // refuses anything else at once
  return (work) => withRetry(db, (/** @type {unknown} */ tx) => work(tx, connectionOf(tx).query));
}

/**
 * @param {any} db
 * @param {unknown} given
 */
export function readModel(db, given) {
  const { handler, takesBatches, others } = takeHandler(given);
  const { schema, ...runner } = others;
  const table = `${schemaPrefix(schema)}read_model_positions`;
  const transact = typeof db?.simulateConflict === "function" ? onStore(db) : onDriver(db);
  /** @type {boolean | undefined} */
  let isDsql;

  const read = `SELECT position::text AS position FROM ${table} WHERE name = $1::text`;
  const begin = `INSERT INTO ${table} AS p (name, position) VALUES ($1::text, $2::bigint)
    ON CONFLICT (name) DO UPDATE SET position = $2::bigint WHERE p.position = $3::bigint
    RETURNING name`;
  const move = `UPDATE ${table} SET position = $2::bigint
    WHERE name = $1::text AND position = $3::bigint RETURNING name`;

  return {
    ...runner,

    /** @param {Run} run */
    async resume({ checkpoint }) {
      const [row] = await transact((_, query) => query(read, [checkpoint])).catch((cause) => {
        if ((cause?.sqlState ?? sqlStateOf(cause)) !== "42P01") throw cause;
        const advice = `add a migration with CREATE TABLE ${table} ${COLUMNS}`;
        throw new NotReadyError(`a read model needs a table for its position: ${advice}`, {
          cause,
        });
      });
      return Number(row?.position ?? 0);
    },

    /**
     * @param {Event[]} events
     * @param {Run} run
     */
    handleBatch: (events, run) =>
      transact(async (tx, query) => {
        isDsql ??= (await query(FIND_DSQL, [])).length > 0;
        if (!isDsql) await query(LIMIT_STALL, [STALL_SETTING]);
        const values = [run.checkpoint, String(lastPosition(events)), String(run.after)];
        const moved = await query(run.after === 0 ? begin : move, values);
        if (moved.length === 0) throw movedError(run);
        for (const input of takesBatches ? [events] : events) await handler(tx, input);
      }),
  };
}
