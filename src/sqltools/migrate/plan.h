/* Decides from the folder and the history what is to become of each migration. */
#ifndef TALLY_SQLTOOLS_MIGRATE_PLAN_H
#define TALLY_SQLTOOLS_MIGRATE_PLAN_H

#include "sqltools/migrate/folder.h"
#include "sqltools/migrate/history.h"

struct sql_plan {
    struct sql_folder *folder;
    struct sql_history *history;
    const struct sql_config *config;
    const char *baseline; /* or NULL */
    struct sql_refusals *refusals;
};

/* Sets each migration's action, and reads those that are to be applied. What is not sure is a
 * refusal, and not a failure. */
tally_status sql_plan_make(const struct sql_plan *plan, struct call *call);

#endif
