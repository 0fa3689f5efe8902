/* The changes that are more than one upsert: increments with a key or bounds, and deletions.
 *
 * A key's row is written only in a transaction that also writes its counter's row. So
 * whoever holds that row, or will conflict on it, knows all the counter's keys. */
#ifndef TALLY_ENGINES_POSTGRES_REGISTERS_COUNTERS_H
#define TALLY_ENGINES_POSTGRES_REGISTERS_COUNTERS_H

#include "core/register.h"
#include "engines/postgres/client/connection.h"

/* Makes an increment in a transaction under snapshot isolation, such as a user's. */
tally_status sql_counter_add_within(struct sql_connection *connection,
                                    const struct register_change *change, int64_t *value);

/* Makes an increment or a deletion in the transaction that sql_begin_step began, and commits.
 * Sets `*partly_done` once a deletion has committed the removal of some keys by itself. */
tally_status sql_counter_change_and_commit(struct sql_connection *connection,
                                           const struct register_change *change, int64_t *value,
                                           bool *partly_done);

/* The failure of a statement on registers that gave no row: an import, or a newer format. */
tally_status sql_register_refuse(struct sql_connection *connection);

#endif
