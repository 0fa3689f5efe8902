/* A handle's connections, and the one retry loop. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_POOL_H
#define TALLY_ENGINES_POSTGRES_CLIENT_POOL_H

#include "base/group.h"
#include "engines/postgres/client/run.h"

/* It must not be moved. */
struct sql_pool {
    struct sql_server server;
    struct group turns; /* a leader may take a connection */

    /* Users' transactions leave one connection for the calls that they make on the store. */
    struct group user_turns;

    struct sql_connection *connections;

    pthread_mutex_t mutex; /* guards the rest */
    size_t *idle;          /* a stack of indexes, so that few connections are ever made */
    size_t idle_count;
};

/* Connects to nothing yet. Whatever it returns, the close must follow. */
tally_status sql_pool_open(struct sql_pool *pool, const char *url, struct call *call);
void sql_pool_close(struct sql_pool *pool);

/* One attempt at something. A transaction that it leaves open is rolled back. */
typedef tally_status sql_attempt_fn(struct sql_connection *connection, void *context);

/* Lends `attempt` a connection, and again, with backoff until the deadline, for as long as it fails
 * with `connection->transient` set. */
tally_status sql_pool_run(struct sql_pool *pool, sql_attempt_fn *attempt, void *context,
                          struct call *call);

/* The same for a leader of `led`, which it leaves after the first try. So no call waits for
 * another's retries, and each learns for itself why the server fails. */
tally_status sql_pool_run_as_leader(struct sql_pool *pool, struct group *led,
                                    sql_attempt_fn *attempt, void *context, struct call *call);

/* The same for an attempt that starts with sql_begin_user_sql, which sets up the session itself. */
tally_status sql_pool_run_user_sql(struct sql_pool *pool, sql_attempt_fn *attempt, void *context,
                                   struct call *call);

#endif
