/* Waiting for the server, and when to give that up. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_WAIT_H
#define TALLY_ENGINES_POSTGRES_CLIENT_WAIT_H

#include "engines/postgres/client/connection.h"

/* Sleeps until the socket is ready, or for CALL_POLL_US at most, and sets `*ready` to which.
 * Errors: TALLY_CANCELLED; TALLY_BUSY once `until_us` has passed. */
tally_status sql_wait(struct sql_connection *connection, short events, int64_t until_us,
                      bool *ready);

/* Waits for what PQgetResult gives next. A failure hangs up, which makes the server roll back. */
tally_status sql_next_result(struct sql_connection *connection, PGresult **result);

/* Waits until all that libpq holds has been sent. It hangs up if it fails. */
tally_status sql_flush(struct sql_connection *connection);

#endif
