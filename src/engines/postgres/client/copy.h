/* Sends rows by COPY, which costs the server far less than an INSERT of large arrays. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_COPY_H
#define TALLY_ENGINES_POSTGRES_CLIENT_COPY_H

#include "engines/postgres/client/connection.h"

/* Within a transaction, runs `copy`, which is a COPY FROM STDIN in the binary format. Its rows are
 * the elements of `count` arrays of one length. This returns once they are sent, while the server
 * is still at work. If that work fails, so does the connection's next run. */
tally_status sql_copy_start(struct sql_connection *connection, const char *copy,
                            const struct sql_value *columns, size_t count);

/* Waits for the end of that work. */
tally_status sql_copy_finish(struct sql_connection *connection);

#endif
