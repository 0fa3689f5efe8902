#include "sqltools/transaction/budget.h"

#include "base/text.h"
#include "engines/postgres/client/limits.h"

/* So many rows, made of so little, cannot pass a limit unless something computes them. */
#define FEW_ROWS (DSQL_MAX_BYTES / DSQL_MAX_ROW_BYTES - 1)
#define FEW_BYTES (DSQL_MAX_COLUMN_BYTES / 4)

/* Likewise for a key, in which a value may stand twice. */
#define MOST_KEY_BYTES KIB
#define FEW_KEY_BYTES (MOST_KEY_BYTES / 2)

#define THIS_TRANSACTION "xid(pg_current_xact_id_if_assigned())"

/* For each table that the transaction has written, a query of what it left there: the number of
 * rows, their bytes, the largest row and the largest value. Sizes are those before compression. */
static const char measures[] =
    "SELECT format('SELECT count(*), coalesce(sum(%1$s), 0), coalesce(max(%1$s), 0),"
    " coalesce(max(greatest(%2$s)), 0) FROM ONLY %3$s WHERE xmin = " THIS_TRANSACTION "',"
    " string_agg(size, '::bigint + '), string_agg(size, ', '), relation::regclass)"
    " FROM (SELECT l.relation, format(CASE WHEN a.attlen > 0 THEN a.attlen::text"
    "   WHEN a.atttypid = 'bytea'::regtype THEN 'coalesce(octet_length(%I), 0)'"
    "   ELSE 'coalesce(octet_length(%I::text), 0)' END, a.attname) AS size"
    "  FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_attribute a ON a.attrelid = "
    "c.oid"
    "  WHERE l.pid = pg_backend_pid() AND l.mode = 'RowExclusiveLock' AND c.relkind = 'r'"
    "   AND c.relnamespace <> 'pg_catalog'::regnamespace AND a.attnum > 0 AND NOT a.attisdropped"
    "   AND has_table_privilege(c.oid, 'SELECT')) columns GROUP BY relation";

/* The limit that a table or index made or changed by the transaction is beyond, if any. */
static const char excess[] =
    "WITH fresh AS (SELECT * FROM pg_index WHERE xmin = " THIS_TRANSACTION
    "  AND indrelid IN (SELECT oid FROM pg_class WHERE relkind = 'r'))"
    " SELECT 'a key of type ' || a.atttypid::regtype || ': use TEXT, UUID or a number'"
    "  FROM fresh JOIN pg_attribute a ON a.attrelid = indexrelid AND a.attnum <= indnkeyatts"
    "  WHERE a.atttypid = ANY ('{bytea,json,jsonb,interval,timetz}'::regtype[])"
    " UNION ALL SELECT 'keys of more than 8 columns' FROM fresh WHERE indnkeyatts > 8"
    " UNION ALL SELECT 'more than 24 indexes on a table' FROM pg_index"
    "  WHERE indrelid IN (SELECT indrelid FROM fresh) GROUP BY indrelid HAVING count(*) > 24"
    " UNION ALL SELECT 'more than 255 columns in a table' FROM pg_class c"
    "  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
    "  WHERE c.xmin = " THIS_TRANSACTION
    " AND c.relkind = 'r' GROUP BY c.oid HAVING count(*) > 255";

/* For each index with a key of varying size that the transaction has made or written to, a query of
 * its name and its largest new key. Tally bounds the keys of its own tables itself. */
static const char key_measures[] =
    "SELECT format('SELECT %L, coalesce(max(%s), 0) FROM ONLY %s WHERE (%s) AND %s',"
    " i.indexrelid::regclass, k.size, i.indrelid::regclass,"
    " coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'),"
    " CASE WHEN i.xmin = " THIS_TRANSACTION " THEN 'true' ELSE 'xmin = " THIS_TRANSACTION "' END)"
    " FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid, LATERAL (SELECT bool_or(attlen < 0)"
    "  AS varies, string_agg(CASE WHEN attlen > 0 THEN attlen::text ELSE format("
    "   'coalesce(octet_length((%s)::text), 0)', pg_get_indexdef(attrelid, attnum, true)) END,"
    "  ' + ') AS size FROM pg_attribute WHERE attrelid = i.indexrelid AND attnum <= i.indnkeyatts) "
    "k"
    " WHERE k.varies AND c.relkind = 'r' AND c.relnamespace <> 'pg_catalog'::regnamespace"
    " AND c.relname !~ '^_(tally_|blocks_counters$|migrations)'"
    " AND has_table_privilege(c.oid, 'SELECT') AND (i.xmin = " THIS_TRANSACTION
    "  OR i.indrelid = ANY (ARRAY(SELECT relation FROM pg_locks WHERE pid = pg_backend_pid()"
    "   AND mode = 'RowExclusiveLock')))";

static const char drops_primary_key[] =
    "SELECT FROM pg_constraint WHERE contype = 'p' AND conrelid = to_regclass(concat_ws('.',"
    " quote_ident(nullif($1, '')), quote_ident($2)))"
    " AND (conname = ANY (string_to_array($3, chr(10))) OR EXISTS (SELECT FROM pg_attribute"
    "  WHERE attrelid = conrelid AND attnum = ANY (conkey)"
    "  AND attname = ANY (string_to_array($4, chr(10)))))";

tally_status sql_budget_check_command(struct sql_connection *connection,
                                      const struct sql_command *command)
{
    if (!sql_emulates(connection) || command->table == NULL ||
        (command->dropped_constraints[0] == '\0' && command->dropped_columns[0] == '\0')) {
        return TALLY_OK;
    }
    const char *values[] = {command->table_schema, command->table, command->dropped_constraints,
                            command->dropped_columns};
    PGresult *result;
    tally_status status =
        sql_query(connection, drops_primary_key, values, COUNT_OF(values), &result);
    return status == TALLY_OK && PQntuples(result) > 0
               ? call_fail(connection->call, TALLY_INVALID,
                           "DSQL does not support dropping a primary key or its column: create a "
                           "new table, and copy the rows")
               : status;
}

tally_status sql_budget_spend(struct sql_budget *budget, struct sql_connection *connection,
                              const struct sql_command *command, const struct sql_step *step)
{
    if (!sql_emulates(connection)) {
        return TALLY_OK;
    }
    budget->rows += sql_rows_changed(step->result);
    budget->bytes_sent += strlen(command->text);
    for (size_t i = 0; i < step->parameter_count; i++) {
        budget->bytes_sent += step->parameters[i] == NULL ? 0 : strlen(step->parameters[i]);
    }
    budget->ddl_count += command->kind == SQL_KIND_DDL;
    budget->writes |= command->kind == SQL_KIND_WRITE;
    budget->computes |= command->computes;
    budget->copies |= command->copies;
    if (budget->ddl_count + budget->writes > 1) {
        return call_fail(connection->call, TALLY_INVALID,
                         "on DSQL a DDL statement needs a transaction to itself, with no other "
                         "DDL and no change of rows");
    }
    return dsql_require_fit("transaction", budget->rows, 0, connection->call);
}

static uint64_t number_at(const PGresult *result, int column)
{
    uint64_t number = 0;
    text_to_u64(PQgetvalue(result, 0, column), &number);
    return number;
}

static tally_status measure_table(struct sql_connection *connection, const char *query,
                                  uint64_t *rows, uint64_t *bytes)
{
    PGresult *result;
    tally_status status = sql_query(connection, query, NULL, 0, &result);
    if (status != TALLY_OK) {
        return status;
    }
    *rows += number_at(result, 0);
    *bytes += number_at(result, 1);
    bool value = number_at(result, 3) > DSQL_MAX_COLUMN_BYTES;
    if (value || number_at(result, 2) > DSQL_MAX_ROW_BYTES) {
        return call_fail(connection->call, TALLY_INVALID,
                         "the transaction is beyond DSQL's limit of %s",
                         value ? "1 MiB in a column" : "2 MiB in a row");
    }
    return TALLY_OK;
}

static tally_status measure_rows(struct sql_connection *connection)
{
    tally_status status = sql_query(connection, measures, NULL, 0, NULL);
    PGresult *queries = sql_keep_result(connection);
    uint64_t rows = 0;
    uint64_t bytes = 0;
    for (int i = 0; status == TALLY_OK && i < PQntuples(queries); i++) {
        status = measure_table(connection, PQgetvalue(queries, i, 0), &rows, &bytes);
    }
    PQclear(queries);
    return status == TALLY_OK ? dsql_require_fit("transaction", rows, bytes, connection->call)
                              : status;
}

static tally_status measure_keys(struct sql_connection *connection)
{
    tally_status status = sql_query(connection, key_measures, NULL, 0, NULL);
    PGresult *queries = sql_keep_result(connection);
    for (int i = 0; status == TALLY_OK && i < PQntuples(queries); i++) {
        PGresult *result;
        status = sql_query(connection, PQgetvalue(queries, i, 0), NULL, 0, &result);
        if (status == TALLY_OK && number_at(result, 1) > MOST_KEY_BYTES) {
            status = call_fail(connection->call, TALLY_INVALID,
                               "a key of the index %s is beyond DSQL's limit of 1 KiB",
                               PQgetvalue(result, 0, 0));
        }
    }
    PQclear(queries);
    return status;
}

static tally_status measure_tables(struct sql_connection *connection)
{
    PGresult *result;
    tally_status status = sql_query(connection, excess, NULL, 0, &result);
    return status == TALLY_OK && PQntuples(result) > 0
               ? call_fail(connection->call, TALLY_INVALID, "DSQL does not support %s",
                           PQgetvalue(result, 0, 0))
               : status;
}

tally_status sql_budget_check_limits(const struct sql_budget *budget,
                                     struct sql_connection *connection)
{
    if (!sql_emulates(connection)) {
        return TALLY_OK;
    }
    if (call_now_us(connection->call) - budget->begun_us > DSQL_MAX_TRANSACTION_US) {
        return call_fail(connection->call, TALLY_INVALID,
                         "the transaction is beyond DSQL's limit of 5 minutes");
    }
    tally_status status = TALLY_OK;
    if (budget->ddl_count > 0) {
        status = measure_tables(connection);
    } else if (budget->rows > FEW_ROWS || budget->bytes_sent > FEW_BYTES || budget->computes) {
        status = measure_rows(connection);
    }
    bool long_keys = budget->ddl_count > 0 || budget->bytes_sent > FEW_KEY_BYTES ||
                     budget->computes || budget->copies;
    return status == TALLY_OK && long_keys ? measure_keys(connection) : status;
}
