// A read model in PostgreSQL, for kills.js.
import pg from "pg";
import { readModel } from "tally-store/pg";

export const ADD_ONE = (position) =>
  `INSERT INTO counts AS c VALUES (${position}, 1) ON CONFLICT (id) DO UPDATE SET n = c.n + 1`;

/** `setting` is "store.sql", or the options of a pool as JSON. */
export const counting = (store, setting, onEvent) =>
  readModel(
    setting === "store.sql"
      ? store.sql
      : new pg.Pool({ ...JSON.parse(setting), allowExitOnIdle: true }).on("error", () => {}),
    {
      handle(tx, { position }) {
        onEvent();
        return tx.query(ADD_ONE(position));
      },
    },
  );
