/* One round trip: how steps, and the settings and preparations that they need, reach the server. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_EXCHANGE_H
#define TALLY_ENGINES_POSTGRES_CLIENT_EXCHANGE_H

#include "engines/postgres/client/connection.h"

enum sql_form {
    SQL_PIPELINE, /* a message for each statement, with binary values, and then Sync */
    SQL_WHOLE,    /* one message of text, which refers to a payload that was sent ahead */
    SQL_PINNED    /* a pipeline whose Sync is sent only once all has succeeded */
};

/* Sends the steps from `*done` up to `to`. `*done` counts on for each one that succeeds. If
 * `commits`, this sets `connection->committing` once anything may have been sent. */
tally_status sql_exchange(struct sql_connection *connection, enum sql_form form, bool commits,
                          struct sql_step *steps, size_t to, size_t *done);

#endif
