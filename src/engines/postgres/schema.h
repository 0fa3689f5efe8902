/* Tally's tables. Their format is permanent; docs/sql-design.md describes it. */
#ifndef TALLY_ENGINES_POSTGRES_SCHEMA_H
#define TALLY_ENGINES_POSTGRES_SCHEMA_H

#include "engines/postgres/client/pool.h"

struct sql_table {
    const char *name;
    const char *columns;
    const char *tuning; /* for ALTER TABLE, on PostgreSQL alone; or NULL */
};

/* Both end with a NULL name. */
extern const struct sql_table sql_store_tables[];
extern const struct sql_table sql_migration_tables[];

/* Creates the schema and those of the tables that are missing. It is safe beside another doing the
 * same, and needs no privilege if nothing is missing. */
tally_status sql_create_tables(struct sql_pool *pool, const struct sql_table *tables,
                               struct call *call);

/* That for the store's tables, and then the log's head row, which makes the store ready. It
 * upgrades a store in format 1, unless the role may not, and leaves one in a newer format alone. */
tally_status sql_create_store(struct sql_pool *pool, struct call *call);

/* Errors: TALLY_NOT_READY, TALLY_UNSUPPORTED. */
tally_status sql_require_store(struct sql_pool *pool, struct call *call);

#endif
