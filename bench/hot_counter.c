/* One counter that 25 threads increment: through Tally, and by the plain upsert, each thread on a
 * connection of its own and retrying every conflict at once.
 *
 *     hot_counter URL [SECONDS]
 *
 * URL is a postgres:// one, with dialect=dsql for a like comparison: the plain upsert runs under
 * snapshot isolation, as it would on DSQL. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "base/text.h"
#include "engines/postgres/client/dial.h"
#include "engines/postgres/client/pool.h"
#include "support/measure.h"

#define THREADS 25
#define MOST_ATTEMPTS 1000

struct client {
    bool (*increment)(struct client *client, int64_t *value);
    tally_store *store;
    PGconn *pg;
    int64_t until_ns;
    struct latencies latencies;
    struct buffer values;
    uint64_t failed;
};

static bool by_tally(struct client *client, int64_t *value)
{
    return tally_counter_next(client->store, "tally", 1, value, NULL) == TALLY_OK;
}

/* At its fastest: prepared, and committed in the same round trip. */
static bool by_upsert(struct client *client, int64_t *value)
{
    bool done = false;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && !done; attempt++) {
        PGresult *result = PQexecPrepared(client->pg, "next", 0, NULL, NULL, NULL, 0);
        const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        done = PQresultStatus(result) == PGRES_TUPLES_OK;
        REQUIRE(done ? text_to_i64(PQgetvalue(result, 0, 0), value)
                     : state != NULL && strcmp(state, "40001") == 0);
        PQclear(result);
    }
    return done;
}

static void require_done(PGresult *result)
{
    if (PQresultStatus(result) != PGRES_COMMAND_OK) {
        fail("%s", PQresultErrorMessage(result));
    }
    PQclear(result);
}

/* Tally only makes the connection, since it knows the URL's schema. */
static PGconn *connect_plainly(const char *url)
{
    struct call call;
    struct sql_pool pool;
    struct sql_connection connection = {&pool.server, &call};
    call_init(&call, &host_system, TALLY_DEFAULT_TIMEOUT_MS * MILLISECOND_US);
    tally_status status = sql_pool_open(&pool, url, &call);
    pool.server.for_scripts = true;
    if (status != TALLY_OK || sql_dial(&connection) != TALLY_OK) {
        fail("%s", call.message);
    }
    sql_tidy(&connection);
    const char *path = pool.server.config.search_path;
    struct buffer settings = {0};
    buffer_printf(&settings,
                  "SET search_path TO %s; SET default_transaction_isolation TO 'repeatable read'",
                  path == NULL ? "DEFAULT" : path);
    sql_pool_close(&pool);
    PQsetnonblocking(connection.pg, 0);
    require_done(PQexec(connection.pg, buffer_text(&settings)));
    buffer_free(&settings);
    require_done(PQprepare(connection.pg, "next",
                           "INSERT INTO _blocks_counters AS c VALUES ('upsert', 1) ON CONFLICT "
                           "(name) DO UPDATE SET value = c.value + 1 RETURNING value",
                           0, NULL));
    return connection.pg;
}

static void *work(void *context)
{
    struct client *client = context;
    for (int64_t began_ns = now_ns(); began_ns < client->until_ns; began_ns = now_ns()) {
        int64_t value = 0;
        if (client->increment(client, &value)) {
            buffer_put(&client->values, &value, sizeof value);
        } else {
            client->failed++;
        }
        latencies_add(&client->latencies, now_ns() - began_ns);
    }
    return NULL;
}

/* The numbers handed out must be exactly 1 to `count`. */
static void verify(const struct client *clients, int64_t count)
{
    bool *seen = calloc((size_t)count + 1, sizeof *seen);
    int64_t seen_count = 0;
    REQUIRE(seen != NULL);
    for (size_t i = 0; i < THREADS; i++) {
        const int64_t *values = (const void *)clients[i].values.bytes;
        for (size_t j = 0; j < clients[i].values.size / sizeof *values; j++, seen_count++) {
            REQUIRE(values[j] >= 1 && values[j] <= count && !seen[values[j]]);
            seen[values[j]] = true;
        }
    }
    REQUIRE(seen_count == count);
    free(seen);
}

/* Runs the clients on the counter `name`, and frees what they have. */
static void measure(const char *name, struct client *clients, tally_store *store, uint64_t seconds)
{
    tally_call call = TALLY_CALL();
    require_ok(tally_counter_reset(store, name, 0, &call), &call);
    pthread_t threads[THREADS];
    int64_t began_ns = now_ns();
    for (size_t i = 0; i < THREADS; i++) {
        clients[i].until_ns = began_ns + (int64_t)seconds * 1000 * SECOND_US;
        REQUIRE(pthread_create(&threads[i], NULL, work, &clients[i]) == 0);
    }
    struct latencies latencies = {0};
    uint64_t failed = 0;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        latencies_merge(&latencies, &clients[i].latencies);
        failed += clients[i].failed;
    }
    double elapsed_s = (double)(now_ns() - began_ns) / 1e9;
    int64_t count = 0;
    require_ok(tally_counter_current(store, name, &count, &call), &call);
    verify(clients, count);
    printf("{\"name\":\"%s\",\"rate\":%.1f,\"p50_us\":%.1f,\"p99_us\":%.1f,\"failed\":%" PRIu64
           "}\n",
           name, (double)count / elapsed_s, latencies_percentile_us(&latencies, 50),
           latencies_percentile_us(&latencies, 99), failed);
    for (size_t i = 0; i < THREADS; i++) {
        buffer_free(&clients[i].values);
        PQfinish(clients[i].pg);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fail("usage: hot_counter URL [SECONDS]");
    }
    uint64_t seconds = argc == 3 ? number_argument(argv[2]) : 2;
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    require_ok(tally_open(argv[1], &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call), &call);

    static struct client clients[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        clients[i] = (struct client){by_tally, .store = store};
    }
    measure("tally", clients, store, seconds);
    for (size_t i = 0; i < THREADS; i++) {
        clients[i] = (struct client){by_upsert, .pg = connect_plainly(argv[1])};
    }
    measure("upsert", clients, store, seconds);
    tally_close(store);
    return 0;
}
