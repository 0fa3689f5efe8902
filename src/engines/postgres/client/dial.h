/* Makes a connection. libpq leaves timeouts, and so a silent host, to the caller that polls it. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_DIAL_H
#define TALLY_ENGINES_POSTGRES_CLIENT_DIAL_H

#include "engines/postgres/client/connection.h"

/* Connects a closed connection, in one attempt at each host. */
tally_status sql_dial(struct sql_connection *connection);

#endif
