/* Connections that threads take turns with. They are opened as they are needed. */
#ifndef TALLY_ENGINES_EMBEDDED_POOL_H
#define TALLY_ENGINES_EMBEDDED_POOL_H

#include "base/group.h"
#include "engines/embedded/connection.h"

struct pool {
    struct group turns; /* a semaphore, with a place for each connection */
    const struct location *location;
    struct cache *cache;
    pthread_mutex_t mutex;
    struct connection *idle; /* the last one used comes first, as it has least to catch up on */
};

void pool_init(struct pool *pool, const struct host *host, unsigned size, struct cache *cache);
void pool_destroy(struct pool *pool);

/* Adds a connection that was opened elsewhere. */
void pool_adopt(struct pool *pool, struct connection *connection);

/* Waits for a connection. `*connection` is NULL on failure. */
tally_status pool_take(struct pool *pool, struct connection **connection, struct call *call);

/* Neither waits nor opens: NULL unless a connection is free. */
struct connection *pool_try_take(struct pool *pool, struct call *call);

void pool_return(struct pool *pool, struct connection *connection);

#endif
