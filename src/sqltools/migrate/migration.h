/* One migration, from the folder to the database. */
#ifndef TALLY_SQLTOOLS_MIGRATE_MIGRATION_H
#define TALLY_SQLTOOLS_MIGRATE_MIGRATION_H

#include "sqltools/dsql_rules/script.h"
#include "sqltools/migrate/source.h"

enum sql_action {
    SQL_ACTION_SKIP,
    SQL_ACTION_ADOPT,    /* it is recorded without a checksum, and gets one */
    SQL_ACTION_BASELINE, /* it is recorded as it is now, without being run */
    SQL_ACTION_APPLY
};

/* For each statement, the indexes at which what it is part of ends. */
struct sql_bounds {
    size_t transaction_end;
    size_t
        scope_end; /* of SET LOCAL: the transaction as written, which may have to run as several */
};

struct sql_migration {
    /* From the folder. */
    const char *name; /* its path within the folder, by which it is recorded */
    const char *path;
    const char *key;     /* the name by which its tool sorts it */
    const char *version; /* or "" */
    size_t journal_index;
    enum sql_layout layout;
    bool repeatable;
    const char *fault; /* of its name or place: a reason why it must not run, or NULL */
    struct sql_source source;

    /* From the plan. */
    enum sql_action action;
    struct sql_script script;
    VECTOR(struct sql_bounds) bounds;

    /* From the run, also after a failure. */
    uint64_t statements; /* that this run applied */
    bool recorded;       /* by this run, rather than by a rival */
};

#endif
