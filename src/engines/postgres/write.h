/* What write.c, which has the appends that can share a commit, and bulk.c have in common. */
#ifndef TALLY_ENGINES_POSTGRES_WRITE_H
#define TALLY_ENGINES_POSTGRES_WRITE_H

#include "engines/postgres/conditions.h"
#include "engines/postgres/pack.h"
#include "engines/postgres/postgres.h"

/* One caller's append. */
struct sql_write {
    const struct batch *batch; /* or NULL, for a stream */
    struct stream *stream;
    struct outcome *outcome;
    uint64_t searched; /* no stored event at or below this position fails a condition */
    unsigned losses;   /* commits that found the head moved */
};

/* Gives the outcome its conflict, if the verdict has one, and returns TALLY_CONFLICT then. */
tally_status sql_write_report(struct sql_write *write, const struct batch *batch,
                              struct sql_verdict verdict);

/* Judges the guards by the log up to its head, holding nothing, and moves `searched` there. */
tally_status sql_write_search_ahead(struct sql_pool *pool, struct sql_write *write,
                                    struct call *call);

/* Stores the pack's rows in a transaction that has locked the head row. With `commit` it also moves
 * the head row and commits. */
tally_status sql_write_store_locked(struct sql_connection *connection, struct sql_pack *pack,
                                    bool commit);

/* One attempt at a whole append with the head row locked first, after a search ahead. */
tally_status sql_write_locked(struct sql_connection *connection, struct sql_write *write);

/* On PostgreSQL, appends a stream, or a batch that is too large to share a commit. */
tally_status sql_write_bulk(struct sql_pool *pool, struct sql_write *write, struct call *call);

#endif
