// Users' own tables. It needs PostgreSQL.
import "./sql-transaction.test.js";
import "./sql-values.test.js";
import "./migrate.test.js";
import "./pg.test.js";
import "./read-model-rows.test.js";
import "./local-dsql.test.js";
