/* Applies one migration file, from wherever an earlier run left off. */
#ifndef TALLY_SQLTOOLS_MIGRATE_APPLY_H
#define TALLY_SQLTOOLS_MIGRATE_APPLY_H

#include "engines/postgres/client/pool.h"
#include "sqltools/dsql_rules/script.h"

struct sql_migration {
    const char *name;
    const char *path;
    struct sql_script script;

    /* Out, also after a failure. */
    uint64_t statements; /* that this run applied */
    bool recorded;       /* by this run, rather than by a rival */
};

tally_status sql_migration_apply(struct sql_pool *pool, struct sql_migration *migration,
                                 struct call *call);

/* Begins a transaction, during which on PostgreSQL other runs stay out of the schema. It fails
 * transiently if one is in. */
tally_status sql_migration_begin(struct sql_connection *connection);

#endif
