#include "engines/postgres/client/pool.h"

#include <inttypes.h>

#include "aws/aws.h"
#include "base/backoff.h"
#include "engines/postgres/client/dial.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/session.h"

#define FIRST_PAUSE_US MILLISECOND_US
#define LONGEST_PAUSE_US (200 * MILLISECOND_US)

tally_status sql_pool_open(struct sql_pool *pool, const char *url, struct call *call)
{
    *pool = (struct sql_pool){.server = {.stall_ms = "20000", .lease_ms = "10000"},
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    struct sql_config *config = &pool->server.config;
    tally_status status = sql_config_parse(url, config, call);
    group_init(&pool->turns, call->host, (unsigned)config->pool_size);
    group_init(&pool->user_turns, call->host, (unsigned)GREATER(config->pool_size, 2) - 1);
    if (status != TALLY_OK) {
        return status;
    }
    pool->connections = arena_array(&config->arena, config->pool_size, sizeof *pool->connections);
    pool->idle = arena_array(&config->arena, config->pool_size, sizeof *pool->idle);
    if (pool->connections == NULL || pool->idle == NULL) {
        return call_no_memory(call);
    }
    for (; pool->idle_count < config->pool_size; pool->idle_count++) {
        pool->connections[pool->idle_count].server = &pool->server;
        pool->idle[pool->idle_count] = pool->idle_count;
    }
    struct aws_options aws = {
        .service = "dsql", .region = config->region, .profile = config->profile};
    return config->aurora ? aws_open(&aws, &pool->server.aws, call) : TALLY_OK;
}

void sql_pool_close(struct sql_pool *pool)
{
    for (size_t i = 0; i < pool->idle_count; i++) {
        sql_hang_up(&pool->connections[pool->idle[i]]);
    }
    aws_close(pool->server.aws);
    sql_config_free(&pool->server.config);
    group_destroy(&pool->turns);
    group_destroy(&pool->user_turns);
    pthread_mutex_destroy(&pool->mutex);
}

static tally_status await_turn(const struct sql_pool *pool, struct group *turns, struct call *call)
{
    struct group_job turn;
    tally_status status = group_join(turns, &turn, call);
    if (status == TALLY_BUSY) {
        call_fail(call, status,
                  "timed out after %" PRId64 " ms with all %" PRIu64
                  " connections in use; see the URL's pool_size",
                  call->timeout_us / MILLISECOND_US, pool->server.config.pool_size);
    }
    return status;
}

static tally_status take(struct sql_pool *pool, struct sql_connection **connection,
                         struct call *call)
{
    tally_status status = await_turn(pool, &pool->turns, call);
    if (status == TALLY_OK) {
        pthread_mutex_lock(&pool->mutex);
        *connection = &pool->connections[pool->idle[--pool->idle_count]];
        pthread_mutex_unlock(&pool->mutex);
        (*connection)->call = call;
    }
    return status;
}

static void put_back(struct sql_pool *pool, struct sql_connection *connection)
{
    bool locked_out = sql_state_in(connection, SQL_LOCK_TIMED_OUT);
    sql_tidy(connection);
    if (locked_out) {
        sql_end_stalled_sessions(connection);
    }
    connection->state[0] = '\0';
    pthread_mutex_lock(&pool->mutex);
    pool->idle[pool->idle_count++] = (size_t)(connection - pool->connections);
    pthread_mutex_unlock(&pool->mutex);
    group_leave(&pool->turns);
}

/* A connection that died while idle needs no test: nothing commits in an attempt's first round
 * trip, so its failure is transient. Once one is found silently dropped, all older ones are
 * replaced. */
static tally_status make_ready(struct sql_connection *connection, bool user_sql)
{
    int64_t age_us = call_now_us(connection->call) - connection->opened_us;
    if (age_us / MILLISECOND_US >= (int64_t)connection->server->config.recycle_ms ||
        connection->opened_us < atomic_load(&connection->server->silent_us)) {
        sql_hang_up(connection);
    }
    connection->transient = false;
    if (connection->pg == NULL) {
        return sql_dial(connection);
    }
    connection->unproven = !connection->server->for_scripts;
    return connection->user_sql && !user_sql ? sql_set_up_session(connection) : TALLY_OK;
}

static tally_status run(struct sql_pool *pool, bool user_sql, struct group *led,
                        sql_attempt_fn *attempt, void *context, struct call *call)
{
    struct backoff backoff = backoff_start(call, FIRST_PAUSE_US, LONGEST_PAUSE_US);
    for (;;) {
        struct sql_connection *connection = NULL;
        tally_status status = take(pool, &connection, call);
        bool again = false;
        if (connection != NULL) {
            status = make_ready(connection, user_sql);
            if (status == TALLY_OK) {
                status = attempt(connection, context);
            }
            again = status != TALLY_OK && connection->transient;
            put_back(pool, connection);
        }
        if (led != NULL) {
            group_leave(led);
            led = NULL;
        }
        if (!again || (status = backoff_pause(&backoff, call)) != TALLY_OK) {
            return status;
        }
    }
}

tally_status sql_pool_run(struct sql_pool *pool, sql_attempt_fn *attempt, void *context,
                          struct call *call)
{
    return run(pool, false, NULL, attempt, context, call);
}

tally_status sql_pool_run_as_leader(struct sql_pool *pool, struct group *led,
                                    sql_attempt_fn *attempt, void *context, struct call *call)
{
    return run(pool, false, led, attempt, context, call);
}

tally_status sql_pool_run_user_sql(struct sql_pool *pool, sql_attempt_fn *attempt, void *context,
                                   struct call *call)
{
    tally_status status = await_turn(pool, &pool->user_turns, call);
    if (status == TALLY_OK) {
        status = run(pool, true, NULL, attempt, context, call);
        group_leave(&pool->user_turns);
    }
    return status;
}
