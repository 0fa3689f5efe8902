#include "engines/postgres/schema.h"

#include "engines/postgres/client/failure.h"
#include "engines/postgres/log.h"

#define REGISTER_COLUMNS "name TEXT PRIMARY KEY, value BIGINT NOT NULL DEFAULT 0"

/* So that listings in byte order can use the key. DSQL has no other collation. */
#define REGISTER_TUNING "ALTER name TYPE TEXT COLLATE \"C\""

const struct sql_table sql_store_tables[] = {
    {"_blocks_counters", REGISTER_COLUMNS, REGISTER_TUNING},
    {"_tally_checkpoints", REGISTER_COLUMNS, REGISTER_TUNING},

    /* A chunk that fits a page stays there, and is not compressed. */
    {"_tally_chunks", "last BIGINT PRIMARY KEY, bytes BYTEA NOT NULL",
     "SET (toast_tuple_target = 8160)"},
    {"_tally_postings",
     "term BIGINT NOT NULL, last BIGINT NOT NULL, bytes BYTEA NOT NULL, PRIMARY KEY (term, last)"},
    {"_tally_log",
     "id INTEGER PRIMARY KEY, format BIGINT NOT NULL, head BIGINT NOT NULL,"
     " import_id BIGINT NOT NULL",
     "SET (fillfactor = 10)"}, /* old versions of the row are then pruned early */
    {NULL},
};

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

/* A log that has lost its head row must not start again from 1. */
static tally_status attempt_head_row(struct sql_connection *connection, void *context)
{
    _Static_assert(SQL_FORMAT == 1, "the statement below has the format");
    tally_status status = sql_query(connection,
                                    "INSERT INTO _tally_log (id, format, head, import_id)"
                                    " SELECT 1, 1, coalesce(max(last), 0), 0 FROM _tally_chunks"
                                    " ON CONFLICT (id) DO NOTHING",
                                    NULL, 0, NULL);
    return status == TALLY_OK ? attempt_look(connection, context) : status;
}

tally_status sql_create_store(struct sql_pool *pool, struct call *call)
{
    tally_status found = sql_require_store(pool, call);
    if (found != TALLY_OK && found != TALLY_NOT_READY) {
        return found;
    }
    tally_status status = sql_create_tables(pool, sql_store_tables, call);
    return status == TALLY_OK && found != TALLY_OK
               ? sql_pool_run(pool, attempt_head_row, NULL, call)
               : status;
}
