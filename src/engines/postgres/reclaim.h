/* Removes the rows above the head that a stager has left. stager.c has the invariants. */
#ifndef TALLY_ENGINES_POSTGRES_RECLAIM_H
#define TALLY_ENGINES_POSTGRES_RECLAIM_H

#include "engines/postgres/log.h"

/* Revokes the lease, and removes pages of rows from the bottom up, each in a transaction of its
 * own: one page at least, and all up to the position `through`. So a small append need not wait for
 * all that a large one has left. It first rolls back the connection's transaction, if any.
 * Errors: a transient TALLY_BUSY while a lease other than `own_id` runs. */
tally_status sql_reclaim(struct sql_connection *connection, uint64_t own_id, uint64_t through);

/* The same for an attempt that has found staged rows in its way. It then fails, transiently. */
tally_status sql_reclaim_and_retry(struct sql_connection *connection, uint64_t through);

/* Removes the lowest page above `head`, and commits the transaction, which has locked the head row.
 */
tally_status sql_reclaim_page(struct sql_connection *connection, uint64_t head);

#endif
