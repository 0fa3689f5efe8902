/* What the database has recorded of migrations.
 *
 * _migrations has the names of applied files, and is shared with aws-blocks. So their checksums
 * have a table of their own, and a file that another program recorded lacks one. */
#ifndef TALLY_SQLTOOLS_MIGRATE_HISTORY_H
#define TALLY_SQLTOOLS_MIGRATE_HISTORY_H

#include "engines/postgres/client/pool.h"
#include "sqltools/migrate/migration.h"

struct sql_record {
    const char *name;
    bool applied;
    bool has_checksum;
    uint64_t checksum;
    bool begun; /* it has a row in _migrations_progress, with these two */
    uint64_t done;
    uint64_t digest;
    bool in_folder; /* for the plan to set */
};

/* Starts zeroed. */
struct sql_history {
    VECTOR(struct sql_record) records; /* by name */
    int server_version;
    const char *schema;                 /* the store's */
    VECTOR(const char *) store_schemas; /* that one, and all that hold a store */
    VECTOR(const char *) tables;        /* the names of those that may be another tool's history */
    struct arena arena;
};

/* It changes nothing, and Tally's tables may be missing. The free follows in any case. */
tally_status sql_history_read(struct sql_history *history, struct sql_pool *pool,
                              struct call *call);
void sql_history_free(struct sql_history *history);

/* NULL if there is none. */
struct sql_record *sql_history_find(const struct sql_history *history, const char *name);

tally_status sql_history_create_tables(struct sql_pool *pool, struct call *call);

/* Begins a transaction, during which on PostgreSQL other runs stay out of the schema. It fails
 * transiently if one is in. */
tally_status sql_migration_begin(struct sql_connection *connection);

/* That transient failure. */
tally_status sql_migration_give_way(struct sql_connection *connection);

#define SQL_MIGRATION_LOCK_KEY "'_migrations'::regclass::oid::bigint"

/* In one transaction, records the migration with its checksum and deletes its progress. `prefix`
 * goes before the tables' names. `*added` is set if no rival had recorded it. */
tally_status sql_history_record(struct sql_connection *connection, const char *prefix,
                                const struct sql_migration *migration, bool *added);

/* Deletes the record of a repeatable migration if it is of other text, so that it runs again. */
tally_status sql_history_forget_changed(struct sql_connection *connection,
                                        const struct sql_migration *migration);

/* Carries the digest of a file's progress on over the statements [from, to). */
uint64_t sql_history_digest(const struct sql_script *script, uint64_t digest, size_t from,
                            size_t to);

#endif
