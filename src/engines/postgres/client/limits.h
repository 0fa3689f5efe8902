/* What one transaction of DSQL's may do. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_LIMITS_H
#define TALLY_ENGINES_POSTGRES_CLIENT_LIMITS_H

#include "base/call.h"

#define DSQL_MAX_ROWS 3000
#define DSQL_MAX_BYTES (10 * MIB)
#define DSQL_MAX_ROW_BYTES (2 * MIB)
#define DSQL_MAX_COLUMN_BYTES MIB
#define DSQL_MAX_TRANSACTION_US (300 * SECOND_US)

static inline bool dsql_fits(uint64_t rows, uint64_t bytes)
{
    return rows <= DSQL_MAX_ROWS && bytes <= DSQL_MAX_BYTES;
}

/* TALLY_INVALID, naming the limit, unless it fits. */
static inline tally_status dsql_require_fit(const char *what, uint64_t rows, uint64_t bytes,
                                            struct call *call)
{
    if (dsql_fits(rows, bytes)) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_INVALID,
                     "the %s is beyond DSQL's limit of %s a transaction; split it", what,
                     bytes > DSQL_MAX_BYTES ? "10 MiB written in" : "3000 rows changed in");
}

#endif
