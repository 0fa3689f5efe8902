/* Where a search gets its pages: from a transaction's connection, or from any of the pool's. There,
 * reads that wait to begin share one statement. */
#ifndef TALLY_ENGINES_POSTGRES_SOURCE_H
#define TALLY_ENGINES_POSTGRES_SOURCE_H

#include "engines/postgres/client/pool.h"
#include "engines/postgres/log.h"

/* Of a statement that prefetches chunks, shared or not. */
#define SQL_MOST_TERMS_WITH_PREFETCH 8

/* What the reads of a handle share. */
struct sql_readers {
    struct sql_pool *pool;
    struct group queue; /* a leader may prefetch */
};

struct sql_source {
    struct call *call;
    struct sql_connection *connection; /* or NULL, for... */
    struct sql_readers *readers;       /* ...these */
};

/* The pool has just been used, if it could be. The close must follow. */
void sql_readers_open(struct sql_readers *readers, struct sql_pool *pool, const struct host *host);
void sql_readers_close(struct sql_readers *readers);

static inline const struct sql_server *sql_source_server(const struct sql_source *source)
{
    return source->connection != NULL ? source->connection->server : &source->readers->pool->server;
}

/* sql_page_fetch, from a snapshot that is taken after this is called. */
tally_status sql_source_fetch(const struct sql_source *source, struct sql_page *page,
                              struct sql_step step);

#endif
