/* Appends that need more than one of DSQL's transactions. */
#ifndef TALLY_ENGINES_POSTGRES_STAGER_H
#define TALLY_ENGINES_POSTGRES_STAGER_H

#include "core/commit.h"
#include "engines/postgres/client/pool.h"

/* Appends the whole write or none of it, on a store of format 2. TALLY_BUSY means that nothing was
 * appended, and that another try may work. */
tally_status sql_append_staged(struct sql_pool *pool, struct write *write, struct call *call);

#endif
