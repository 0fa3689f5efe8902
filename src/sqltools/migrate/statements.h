/* Reads a migration's statements, checks them, and groups them into transactions. */
#ifndef TALLY_SQLTOOLS_MIGRATE_STATEMENTS_H
#define TALLY_SQLTOOLS_MIGRATE_STATEMENTS_H

#include "sqltools/migrate/history.h"
#include "sqltools/migrate/refusals.h"

/* Fills in the migration's `script` and `bounds`. Faults are refusals, and not failures. */
tally_status sql_statements_read(struct sql_migration *migration, const struct sql_config *config,
                                 const struct sql_history *history, struct sql_refusals *refusals,
                                 struct call *call);

#endif
