/* Turns the server's errors into statuses. Each sets the connection's `state` and `transient`. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_FAILURE_H
#define TALLY_ENGINES_POSTGRES_CLIENT_FAILURE_H

#include "engines/postgres/client/connection.h"

/* What a rival that creates the same thing at the same moment causes. */
#define SQL_CREATED_MEANWHILE "23505 42P06 42P07 42710"

#define SQL_LOCK_TIMED_OUT "55P03"

/* The server answered `step` with the error `result`. */
tally_status sql_fail_step(struct sql_connection *connection, const struct sql_step *step,
                           const PGresult *result);

/* libpq has lost the connection, or could not make it. These hang up. */
tally_status sql_fail_lost(struct sql_connection *connection);
tally_status sql_fail_dial(struct sql_connection *connection);

/* Whether the last failure was the loss of a race with another transaction. */
bool sql_lost_race(const struct sql_connection *connection);

/* Whether the last failure, as the answer to COMMIT, shows that nothing was committed. */
bool sql_surely_rolled_back(const struct sql_connection *connection);

/* Whether the last failure's SQLSTATE starts with one of `prefixes`, which spaces set apart. */
bool sql_state_in(const struct sql_connection *connection, const char *prefixes);

#endif
