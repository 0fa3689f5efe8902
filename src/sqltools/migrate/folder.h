/* The migrations of a folder, in the order that their tool gives them. Undo files are left out. */
#ifndef TALLY_SQLTOOLS_MIGRATE_FOLDER_H
#define TALLY_SQLTOOLS_MIGRATE_FOLDER_H

#include "sqltools/migrate/listing.h"
#include "sqltools/migrate/migration.h"
#include "sqltools/migrate/refusals.h"

/* Starts zeroed but for the listing's root. */
struct sql_folder {
    struct sql_listing listing;
    VECTOR(struct sql_migration) migrations;
    enum sql_layout layout; /* of the last migration that is not plain */
};

/* Refuses what is wrong whichever files are applied already. The free follows in any case. */
tally_status sql_folder_read(struct sql_folder *folder, struct sql_refusals *refusals,
                             struct call *call);
void sql_folder_free(struct sql_folder *folder);

#endif
