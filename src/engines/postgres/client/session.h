/* The settings that the engine relies on, and how a user's are kept from outlasting their
 * transaction. PostgreSQL gets them for each transaction, and DSQL for each session. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_SESSION_H
#define TALLY_ENGINES_POSTGRES_CLIENT_SESSION_H

#include "engines/postgres/client/run.h"

#define SQL_RESET_SETTINGS                                                                         \
    "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; SET client_encoding TO 'UTF8'"

/* An epilogue for all else that a user's statements can leave in a session, but prepared ones. */
#define SQL_RESET_SESSION                                                                          \
    SQL_RESET_SETTINGS "; CLOSE ALL; UNLISTEN *; DISCARD TEMP; SELECT pg_advisory_unlock_all()"

/* Readies a new session, or one on DSQL that has run a user's statements. */
tally_status sql_set_up_session(struct sql_connection *connection);

/* Begins a transaction for a user's statements: one snapshot, and the server's own settings. */
tally_status sql_begin_user_sql(struct sql_connection *connection);

/* After a wait for a lock has timed out: ends the sessions that have a row of Tally's locked and
 * have stalled where the server's own timeout does not reach. It may lack the right to. */
void sql_end_stalled_sessions(struct sql_connection *connection);

#endif
