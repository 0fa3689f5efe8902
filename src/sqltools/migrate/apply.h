/* Applies one file, from wherever an earlier run left off. */
#ifndef TALLY_SQLTOOLS_MIGRATE_APPLY_H
#define TALLY_SQLTOOLS_MIGRATE_APPLY_H

#include "engines/postgres/client/pool.h"
#include "sqltools/migrate/migration.h"

tally_status sql_migration_apply(struct sql_pool *pool, struct sql_migration *migration,
                                 struct call *call);

#endif
