/* Holds a user's transaction on PostgreSQL to the limits that DSQL would enforce by itself. */
#ifndef TALLY_SQLTOOLS_TRANSACTION_BUDGET_H
#define TALLY_SQLTOOLS_TRANSACTION_BUDGET_H

#include "engines/postgres/client/run.h"
#include "sqltools/dsql_rules/script.h"

/* Starts zeroed but for `begun_us`. */
struct sql_budget {
    int64_t begun_us;
    uint64_t rows;
    uint64_t bytes_sent;
    uint64_t ddl_count;
    bool writes;
    bool computes;
    bool copies;
};

/* Whether PostgreSQL stands in for DSQL. If not, the functions below do nothing. */
static inline bool sql_emulates(const struct sql_connection *connection)
{
    return connection->server->config.dsql_rules && !connection->server->config.aurora;
}

/* Checks a command that is about to run against the rules that need the catalog.
 * Errors, here and below: TALLY_INVALID names the rule or limit. */
tally_status sql_budget_check_command(struct sql_connection *connection,
                                      const struct sql_command *command);

/* Counts a command that `step` has run. */
tally_status sql_budget_spend(struct sql_budget *budget, struct sql_connection *connection,
                              const struct sql_command *command, const struct sql_step *step);

/* Measures what was written, just before the commit. */
tally_status sql_budget_check_limits(const struct sql_budget *budget,
                                     struct sql_connection *connection);

#endif
