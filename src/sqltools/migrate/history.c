#include "sqltools/migrate/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"
#include "engines/postgres/client/run.h"
#include "engines/postgres/schema.h"

#define RELATIONS " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE "

static const struct sql_table checksum_tables[] = {
    {.name = "_migrations_checksums", .columns = "name TEXT PRIMARY KEY, checksum BIGINT NOT NULL"},
    {.name = NULL},
};

/* In the order in which they are read: a rival records a name and its checksum together. */
enum table { APPLIED, CHECKSUMS, PROGRESS, TABLE_COUNT };

static const char *const table_queries[TABLE_COUNT] = {
    [APPLIED] = "SELECT name FROM _migrations",
    [CHECKSUMS] = "SELECT name, checksum FROM _migrations_checksums",
    [PROGRESS] = "SELECT name, done, digest FROM _migrations_progress",
};

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const struct sql_record *)a)->name, ((const struct sql_record *)b)->name);
}

static struct sql_record *find_among(const struct sql_history *history, size_t count,
                                     const char *name)
{
    return count == 0 ? NULL
                      : bsearch(&(struct sql_record){.name = name}, history->records.items, count,
                                sizeof(struct sql_record), compare_records);
}

struct sql_record *sql_history_find(const struct sql_history *history, const char *name)
{
    return find_among(history, history->records.count, name);
}

static tally_status read_table(struct sql_history *history, struct sql_connection *connection,
                               enum table table)
{
    PGresult *rows;
    tally_status status = sql_query(connection, table_queries[table], NULL, 0, &rows);
    size_t sorted = history->records.count;
    for (int i = 0; status == TALLY_OK && i < PQntuples(rows); i++) {
        struct sql_record *record = find_among(history, sorted, PQgetvalue(rows, i, 0));
        if (record == NULL) {
            const char *name = arena_printf(&history->arena, "%s", PQgetvalue(rows, i, 0));
            vector_push(&history->records, (struct sql_record){.name = name});
            if (name == NULL || history->records.failed) {
                return call_no_memory(connection->call);
            }
            record = &history->records.items[history->records.count - 1];
        }
        if (table == APPLIED) {
            record->applied = true;
        } else if (table == CHECKSUMS) {
            record->has_checksum = text_to_u64(PQgetvalue(rows, i, 1), &record->checksum);
        } else {
            record->begun = text_to_u64(PQgetvalue(rows, i, 1), &record->done) &&
                            text_to_u64(PQgetvalue(rows, i, 2), &record->digest);
        }
    }
    vector_sort(&history->records, compare_records);
    return status == TALLY_NOT_READY ? TALLY_OK : status;
}

static tally_status read_catalog(struct sql_history *history, struct sql_connection *connection)
{
    PGresult *rows;
    tally_status status = sql_query(connection, "SELECT current_schema()", NULL, 0, &rows);
    if (status != TALLY_OK) {
        return status;
    }
    const char *named = connection->server->config.schema;
    history->schema =
        arena_printf(&history->arena, "%s", named != NULL ? named : PQgetvalue(rows, 0, 0));
    vector_push(&history->store_schemas, history->schema);
    status = history->schema == NULL
                 ? call_no_memory(connection->call)
                 : sql_query(connection,
                             "SELECT c.relname, n.nspname" RELATIONS
                             "c.relname = '_tally_log' OR (c.relkind = 'r'"
                             " AND n.nspname IN ($1, 'drizzle') AND (c.relname LIKE '%migrations'"
                             " OR c.relname IN ('flyway_schema_history', 'goose_db_version')))",
                             &history->schema, 1, &rows);
    for (int i = 0; status == TALLY_OK && i < PQntuples(rows); i++) {
        bool store = strcmp(PQgetvalue(rows, i, 0), "_tally_log") == 0;
        const char *name = arena_printf(&history->arena, "%s", PQgetvalue(rows, i, store ? 1 : 0));
        if (name == NULL) {
            status = call_no_memory(connection->call);
        } else if (store) {
            vector_push(&history->store_schemas, name);
        } else {
            vector_push(&history->tables, name);
        }
    }
    return history->store_schemas.failed || history->tables.failed
               ? call_no_memory(connection->call)
               : status;
}

static tally_status attempt_read(struct sql_connection *connection, void *context)
{
    struct sql_history *history = context;
    sql_history_free(history);
    history->server_version = PQserverVersion(connection->pg) / 10000;
    tally_status status = read_catalog(history, connection);
    for (enum table table = APPLIED; table < TABLE_COUNT && status == TALLY_OK; table++) {
        status = read_table(history, connection, table);
    }
    return status;
}

tally_status sql_history_read(struct sql_history *history, struct sql_pool *pool, struct call *call)
{
    return sql_pool_run(pool, attempt_read, history, call);
}

void sql_history_free(struct sql_history *history)
{
    vector_free(&history->records);
    vector_free(&history->store_schemas);
    vector_free(&history->tables);
    arena_free(&history->arena);
    *history = (struct sql_history){0};
}

tally_status sql_history_create_tables(struct sql_pool *pool, struct call *call)
{
    tally_status status = sql_create_tables(pool, sql_migration_tables, call);
    return status == TALLY_OK ? sql_create_tables(pool, checksum_tables, call) : status;
}

tally_status sql_migration_give_way(struct sql_connection *connection)
{
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY, "another run is migrating this schema");
}

/* It does not wait in the server, where it would deadlock with CREATE INDEX CONCURRENTLY. */
tally_status sql_migration_begin(struct sql_connection *connection)
{
    bool locks = !connection->server->config.aurora;
    struct sql_step steps[] = {
        sql_begin_step(connection),
        {.text = "SELECT WHERE pg_try_advisory_xact_lock(" SQL_MIGRATION_LOCK_KEY ")"}};
    if (locks) {
        /* A snapshot would be taken before the lock, and could miss what the last holder did. */
        steps[0].text = "BEGIN ISOLATION LEVEL READ COMMITTED";
    }
    tally_status status = sql_run(connection, steps, 1 + locks);
    return status == TALLY_OK && locks && PQntuples(steps[1].result) == 0
               ? sql_migration_give_way(connection)
               : status;
}

tally_status sql_history_record(struct sql_connection *connection, const char *prefix,
                                const struct sql_migration *migration, bool *added)
{
    struct arena arena = {0};
    struct sql_step steps[4] = {
        {.text = arena_printf(
             &arena, "INSERT INTO %s_migrations (name) VALUES ($1) ON CONFLICT (name) DO NOTHING",
             prefix)},
        {.text = arena_printf(&arena,
                              "INSERT INTO %s_migrations_checksums VALUES ($1, %" PRIu64
                              ") ON CONFLICT (name) DO UPDATE SET checksum = excluded.checksum",
                              prefix, migration->source.checksum)},
        {.text =
             arena_printf(&arena, "DELETE FROM %s_migrations_progress WHERE name = $1", prefix)},
    };
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < 3; i++) {
        steps[i].parameters = &migration->name;
        steps[i].parameter_count = 1;
        status = steps[i].text == NULL ? call_no_memory(connection->call) : status;
    }
    status = status == TALLY_OK ? sql_migration_begin(connection) : status;
    status = status == TALLY_OK ? sql_commit(connection, steps, 3) : status;
    *added |= status == TALLY_OUTCOME_UNKNOWN ||
              (status == TALLY_OK && sql_rows_changed(steps[0].result) > 0);
    arena_free(&arena);
    return status;
}

tally_status sql_history_forget_changed(struct sql_connection *connection,
                                        const struct sql_migration *migration)
{
    char checksum[24];
    snprintf(checksum, sizeof checksum, "%" PRIu64, migration->source.checksum);
    const char *values[] = {migration->name, checksum};
    struct sql_step steps[2] = {
        {.text = "DELETE FROM _migrations WHERE name = $1 AND NOT EXISTS (SELECT 1"
                 " FROM _migrations_checksums WHERE name = $1 AND checksum = $2::bigint)",
         .parameters = values,
         .parameter_count = COUNT_OF(values)}};
    tally_status status = sql_migration_begin(connection);
    return status == TALLY_OK ? sql_commit(connection, steps, 1) : status;
}

/* It leaves out line ends, and has 63 bits. Stored rows of progress depend on it. */
uint64_t sql_history_digest(const struct sql_script *script, uint64_t digest, size_t from,
                            size_t to)
{
    for (size_t i = from; i < to; i++) {
        for (const char *line = script->commands[i].text; *line != '\0';) {
            size_t size = strcspn(line, "\r\n");
            digest =
                hash64((struct slice){.bytes = (const uint8_t *)line, .size = size}, digest) >> 1;
            line += size + strspn(line + size, "\r\n");
        }
    }
    return digest;
}
