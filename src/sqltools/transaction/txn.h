/* One attempt at a user's transaction. */
#ifndef TALLY_SQLTOOLS_TRANSACTION_TXN_H
#define TALLY_SQLTOOLS_TRANSACTION_TXN_H

#include <tally/sql.h>

#include "base/arena.h"
#include "base/vector.h"
#include "sqltools/transaction/budget.h"

struct tally_sql_txn {
    struct sql_connection *connection;

    /* Of the first step that failed. After one, nothing runs or commits. */
    tally_status failure;
    char state[sizeof "40001"];
    bool transient;

    bool changed_session; /* so the connection is not to be used again */
    struct sql_budget budget;
    VECTOR(PGresult *) results; /* which are lent to the user */
    struct arena arena;
};

/* TALLY_OK if a step may run. */
static inline tally_status sql_txn_status(const tally_sql_txn *txn)
{
    return txn == NULL ? TALLY_INVALID : txn->failure;
}

/* Records the outcome of a step, and gives the status for its caller. */
tally_status sql_txn_record(tally_sql_txn *txn, tally_status status);

#endif
