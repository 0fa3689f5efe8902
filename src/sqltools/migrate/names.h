/* What a file's name and its neighbours' say about it. */
#ifndef TALLY_SQLTOOLS_MIGRATE_NAMES_H
#define TALLY_SQLTOOLS_MIGRATE_NAMES_H

#include "base/buffer.h"
#include "sqltools/migrate/layout.h"
#include "sqltools/migrate/listing.h"

struct sql_name {
    enum {
        SQL_NAME_OTHER, /* no migration */
        SQL_NAME_UNDO,
        SQL_NAME_MIGRATION
    } kind;
    enum sql_layout layout;
    struct slice key;     /* by which its tool sorts it */
    struct slice version; /* may be empty */
    bool repeatable;
    const char *fault; /* a reason why it must not run, or NULL */
};

struct sql_name sql_name_read(const struct sql_listing *listing, const char *name);

#endif
