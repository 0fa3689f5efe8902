#include "engines/embedded/pool.h"

void pool_init(struct pool *pool, const struct host *host, unsigned size, struct cache *cache)
{
    *pool = (struct pool){.cache = cache, .mutex = PTHREAD_MUTEX_INITIALIZER};
    group_init(&pool->turns, host, size);
}

void pool_destroy(struct pool *pool)
{
    while (pool->idle != NULL) {
        struct connection *connection = pool->idle;
        pool->idle = connection->next;
        connection_close(connection);
    }
    pthread_mutex_destroy(&pool->mutex);
    group_destroy(&pool->turns);
}

void pool_adopt(struct pool *pool, struct connection *connection)
{
    connection->db.call = NULL;
    pthread_mutex_lock(&pool->mutex);
    connection->next = pool->idle;
    pool->idle = connection;
    pthread_mutex_unlock(&pool->mutex);
}

static struct connection *take_idle(struct pool *pool, struct call *call)
{
    pthread_mutex_lock(&pool->mutex);
    struct connection *connection = pool->idle;
    if (connection != NULL) {
        pool->idle = connection->next;
        connection->db.call = call;
    }
    pthread_mutex_unlock(&pool->mutex);
    return connection;
}

struct connection *pool_try_take(struct pool *pool, struct call *call)
{
    if (!group_try_lead(&pool->turns)) {
        return NULL;
    }
    struct connection *connection = take_idle(pool, call);
    if (connection == NULL) {
        group_leave(&pool->turns);
    }
    return connection;
}

tally_status pool_take(struct pool *pool, struct connection **connection, struct call *call)
{
    *connection = NULL;
    struct group_job turn;
    tally_status status = group_join(&pool->turns, &turn, call);
    if (status != TALLY_OK) {
        return status;
    }
    *connection = take_idle(pool, call);
    if (*connection == NULL) {
        status = connection_open(pool->location, pool->cache, connection, call);
    }
    if (status != TALLY_OK) {
        if (*connection != NULL) {
            connection_close(*connection);
        }
        *connection = NULL;
        group_leave(&pool->turns);
    }
    return status;
}

void pool_return(struct pool *pool, struct connection *connection)
{
    pool_adopt(pool, connection);
    group_leave(&pool->turns);
}
