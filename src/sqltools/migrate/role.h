/* The application's role. */
#ifndef TALLY_SQLTOOLS_MIGRATE_ROLE_H
#define TALLY_SQLTOOLS_MIGRATE_ROLE_H

#include "engines/postgres/client/pool.h"

struct sql_role {
    const char *name;    /* or NULL for none */
    const char *iam_arn; /* or NULL */
};

tally_status sql_role_check(const struct sql_role *role, struct call *call);

/* Creates, maps and grants whatever the role still lacks. */
tally_status sql_role_provide(struct sql_pool *pool, struct sql_role *role, struct call *call);

#endif
