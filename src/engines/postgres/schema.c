#include "engines/postgres/schema.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/engine.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/log.h"
#include "format/version.h"

#define INSUFFICIENT_PRIVILEGE "42501"

#define REGISTER_COLUMNS "name TEXT PRIMARY KEY, value BIGINT NOT NULL DEFAULT 0"

/* So that listings in byte order can use the key. DSQL has no other collation. */
#define REGISTER_TUNING "ALTER name TYPE TEXT COLLATE \"C\""

const struct sql_table sql_store_tables[] = {
    {"_blocks_counters", REGISTER_COLUMNS, REGISTER_TUNING},
    {"_tally_checkpoints", REGISTER_COLUMNS, REGISTER_TUNING},
    {"_tally_entries",
     "space INTEGER NOT NULL, name TEXT NOT NULL, value BIGINT NOT NULL, detail BIGINT NOT NULL,"
     " bytes BYTEA, PRIMARY KEY (space, name)",
     REGISTER_TUNING},

    /* A chunk that fits a page stays there, and is not compressed. */
    {"_tally_chunks", "last BIGINT PRIMARY KEY, bytes BYTEA NOT NULL",
     "SET (toast_tuple_target = 8160)"},
    {"_tally_postings",
     "term BIGINT NOT NULL, last BIGINT NOT NULL, bytes BYTEA NOT NULL, PRIMARY KEY (term, last)"},
    {"_tally_log",
     "id INTEGER PRIMARY KEY, format BIGINT NOT NULL, head BIGINT NOT NULL,"
     " import_id BIGINT NOT NULL, erasures BIGINT, stager_id BIGINT, stager_until_ms BIGINT,"
     " staged_from BIGINT",
     "SET (fillfactor = 10)"}, /* old versions of the row are then pruned early */
    {NULL},
};

/* What format 2 adds to the head row. Each is a BIGINT whose null means 0, since DSQL adds no
 * column with a default. */
static const char *const head_row_columns[] = {"erasures", "stager_id", "stager_until_ms",
                                               "staged_from"};

const struct sql_table sql_migration_tables[] = {
    {"_migrations", "id TEXT PRIMARY KEY DEFAULT gen_random_uuid(), name TEXT NOT NULL UNIQUE,"
                    " applied_at TIMESTAMP NOT NULL DEFAULT NOW()"},
    {"_migrations_progress",
     "name TEXT PRIMARY KEY, done BIGINT NOT NULL, digest BIGINT NOT NULL, doubt BIGINT NOT NULL"},
    {NULL},
};

/* Runs `script`, which is one transaction, unless the query `exists` finds `name`. */
static tally_status create(struct sql_connection *connection, const char *exists, const char *name,
                           struct buffer *script)
{
    PGresult *found;
    struct sql_step step = {.text = buffer_text(script), .several = true};
    tally_status status = step.text == NULL ? call_no_memory(connection->call)
                                            : sql_query(connection, exists, &name, 1, &found);
    if (status == TALLY_OK && PQntuples(found) == 0) {
        status = sql_run(connection, &step, 1);
        connection->transient |= sql_state_in(connection, SQL_CREATED_MEANWHILE);
    }
    buffer_free(script);
    return call_wrap(connection->call, status, "create %s", name);
}

static tally_status create_schema(struct sql_connection *connection, const char *name)
{
    struct buffer script = {0};
    buffer_put_text(&script, "CREATE SCHEMA IF NOT EXISTS ");
    sql_put_quoted(&script, name, '"');
    return create(connection, "SELECT 1 FROM pg_namespace WHERE nspname = $1", name, &script);
}

static tally_status create_table(struct sql_connection *connection, const struct sql_table *table)
{
    struct buffer script = {0};
    buffer_printf(&script, "CREATE TABLE %s (%s)", table->name, table->columns);
    if (table->tuning != NULL && !connection->server->config.aurora) {
        buffer_printf(&script, "; ALTER TABLE %s %s", table->name, table->tuning);
    }
    return create(connection,
                  "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                  " WHERE c.relname = $1 AND n.nspname = ANY (current_schemas(false))",
                  table->name, &script);
}

static tally_status attempt_tables(struct sql_connection *connection, void *context)
{
    const char *schema = connection->server->config.schema;
    tally_status status = schema == NULL ? TALLY_OK : create_schema(connection, schema);
    for (const struct sql_table *table = *(const struct sql_table **)context;
         table->name != NULL && status == TALLY_OK; table++) {
        status = create_table(connection, table);
    }
    return status;
}

tally_status sql_create_tables(struct sql_pool *pool, const struct sql_table *tables,
                               struct call *call)
{
    return sql_pool_run(pool, attempt_tables, &tables, call);
}

static tally_status attempt_look(struct sql_connection *connection, void *context)
{
    return sql_head_row_get(connection, &(struct sql_head_row){0});
}

tally_status sql_require_store(struct sql_pool *pool, struct call *call)
{
    return sql_pool_run(pool, attempt_look, NULL, call);
}

static tally_status add_head_row_column(struct sql_connection *connection, const char *name)
{
    struct buffer script = {0};
    buffer_printf(&script, "ALTER TABLE _tally_log ADD COLUMN IF NOT EXISTS %s BIGINT", name);
    return create(connection,
                  "SELECT 1 FROM pg_attribute WHERE attrelid = '_tally_log'::regclass"
                  " AND attname = $1",
                  name, &script);
}

static tally_status add_head_row_columns(struct sql_connection *connection)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < COUNT_OF(head_row_columns) && status == TALLY_OK; i++) {
        status = add_head_row_column(connection, head_row_columns[i]);
    }
    return status;
}

/* A log that has lost its head row gets no new one. It must not start again from 1, and its last
 * chunks may be those of an append or an import that never finished. */
static tally_status attempt_create(struct sql_connection *connection, void *context)
{
    _Static_assert(FORMAT_NEWEST == 2, "the statements here have the format");
    const struct sql_table *tables = sql_store_tables;
    tally_status status = attempt_tables(connection, &tables);
    if (status == TALLY_OK) {
        status = add_head_row_columns(connection);
    }
    if (status == TALLY_OK) {
        char erasures[sizeof "18446744073709551615"];
        snprintf(erasures, sizeof erasures, "%" PRIu64,
                 engine_first_erasure_count(connection->call));
        status = sql_query(
            connection,
            "INSERT INTO _tally_log (id, format, head, import_id, erasures)"
            " SELECT 1, 2, 0, 0, $1::bigint WHERE (SELECT min(last) FROM _tally_chunks) IS NULL"
            " ON CONFLICT (id) DO NOTHING",
            (const char *[]){erasures}, 1, NULL);
    }
    if (status != TALLY_OK || (status = attempt_look(connection, context)) != TALLY_NOT_READY) {
        return status;
    }
    return call_fail(connection->call, TALLY_DAMAGED,
                     "the store has events, but the row of _tally_log that tells where they end is "
                     "missing; restore a backup, or see \"A lost head row\" in docs/sql-design.md");
}

/* Whoever may use the counters may use their keys. */
static tally_status grant_as_on_counters(struct sql_connection *connection)
{
    tally_status status =
        sql_query(connection,
                  "SELECT 'GRANT ' || a.privilege_type || ' ON _tally_entries TO '"
                  " || coalesce(quote_ident(r.rolname), 'PUBLIC')"
                  " FROM pg_class c CROSS JOIN aclexplode(c.relacl) a LEFT JOIN pg_roles r ON "
                  "r.oid = a.grantee"
                  " WHERE c.oid = '_blocks_counters'::regclass"
                  " AND a.privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')"
                  " UNION SELECT 'GRANT SELECT, INSERT, UPDATE, DELETE ON _tally_entries TO '"
                  " || quote_ident(r.rolname) FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner"
                  " WHERE c.oid = '_blocks_counters'::regclass",
                  NULL, 0, NULL);
    PGresult *grants = sql_keep_result(connection);
    for (int i = 0; status == TALLY_OK && i < PQntuples(grants); i++) {
        status = sql_query(connection, PQgetvalue(grants, i, 0), NULL, 0, NULL);
        connection->transient |= sql_state_in(connection, "XX000"); /* a rival's same grant */
    }
    PQclear(grants);
    return status;
}

/* Each step commits by itself, as DSQL requires, and can be repeated. Until the last the store is
 * in format 1, whose users ignore what the others add. The columns come first, because only the
 * owner of the tables may add them. */
static tally_status attempt_upgrade(struct sql_connection *connection, void *context)
{
    const struct sql_table *tables = sql_store_tables;
    tally_status status = add_head_row_columns(connection);
    if (status == TALLY_OK) {
        status = attempt_tables(connection, &tables);
    }
    if (status == TALLY_OK) {
        status = grant_as_on_counters(connection);
    }
    if (status == TALLY_OK) {
        status = sql_query(connection,
                           "INSERT INTO _tally_entries (space, name, value, detail)"
                           " VALUES (5, '" SCATTERED_ENTRY "', 0, 1) ON CONFLICT DO NOTHING",
                           NULL, 0, NULL);
    }
    if (status == TALLY_OK) {
        status =
            sql_query(connection, "UPDATE _tally_log SET format = 2 WHERE id = 1 AND format = 1",
                      NULL, 0, NULL);
    }
    if (status == TALLY_OK) {
        return attempt_look(connection, context);
    }
    return sql_state_in(connection, INSUFFICIENT_PRIVILEGE) ? TALLY_OK : status;
}

tally_status sql_create_store(struct sql_pool *pool, struct call *call)
{
    tally_status status = sql_require_store(pool, call);
    if (status == TALLY_NOT_READY) {
        status = sql_pool_run(pool, attempt_create, NULL, call);
    } else if (status == TALLY_OK && atomic_load(&pool->server.format) == FORMAT_NEWEST) {
        status = sql_create_tables(pool, sql_store_tables, call);
    }
    if (status != TALLY_OK || atomic_load(&pool->server.format) == FORMAT_NEWEST) {
        return status;
    }
    return call_wrap(call, sql_pool_run(pool, attempt_upgrade, NULL, call), "upgrade to format %d",
                     FORMAT_NEWEST);
}
