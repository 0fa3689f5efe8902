/* What write.c, which commits groups, has in common with bulk.c and registers.c. */
#ifndef TALLY_ENGINES_POSTGRES_WRITE_H
#define TALLY_ENGINES_POSTGRES_WRITE_H

#include "engines/postgres/conditions.h"
#include "engines/postgres/pack.h"
#include "engines/postgres/postgres.h"

/* One attempt at a group of changes to one register. With `locked_out`, the last attempt gave up
 * waiting for a lock. For `partly_done`, see sql_counter_change_and_commit. */
tally_status sql_commit_changes(struct sql_connection *connection, struct commit_group *group,
                                bool locked_out, bool *partly_done);

/* conditions_presearch, as an sql_attempt_fn whose context is the write. */
tally_status sql_write_presearch(struct sql_connection *connection, void *write);

/* Stores the pack's rows in a transaction that has locked the head row. With `commit` it also moves
 * the head row and commits. */
tally_status sql_write_store_locked(struct sql_connection *connection, struct sql_pack *pack,
                                    bool commit);

/* One attempt at a whole append with the head row locked first, after a presearch. */
tally_status sql_write_locked(struct sql_connection *connection, struct write *write);

/* On PostgreSQL, appends a stream, or a batch that is too large to share a commit. */
tally_status sql_write_bulk(struct sql_pool *pool, struct write *write);

#endif
