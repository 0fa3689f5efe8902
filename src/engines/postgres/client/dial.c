#include "engines/postgres/client/dial.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "aws/aws.h"
#include "base/text.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/session.h"
#include "engines/postgres/client/wait.h"

/* Without connect_timeout. It doubles after each miss, so a server that is slow to wake gets in. */
#define LOGIN_US (3 * SECOND_US)
#define MOST_DOUBLINGS 6

/* The settings that have an entry for each host. */
static const char *const lists[] = {"host", "hostaddr", "port"};

struct login {
    struct sql_connection *connection;
    int64_t deadline_us;
    struct arena arena;
    uint64_t generation; /* of the AWS credentials that made the token, if there is one */
    bool silent;         /* the host did not answer in time */
};

static void ignore_notice(void *context, const char *notice)
{
}

/* `list` from its entry `first` on, and then the entries before that. */
static const char *rotate(const char *list, size_t first, struct arena *arena)
{
    const char *at = list;
    for (size_t i = 0; i < first; i++) {
        const char *comma = strchr(at, ',');
        at = comma == NULL ? list : comma + 1;
    }
    return at == list ? list : arena_printf(arena, "%s,%.*s", at, (int)(at - list - 1), list);
}

static size_t host_count(const struct sql_config *config)
{
    size_t most = 1;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t count = 1;
        for (const char *at = sql_config_get(config, lists[i]); at != NULL && *at != '\0'; at++) {
            count += *at == ',';
        }
        most = GREATER(most, count);
    }
    return most;
}

/* libpq skips a NULL value, such as `password` and `roots` may be. */
static PGconn *start(const struct sql_config *config, size_t first_host, const char *password,
                     const char *roots, struct arena *arena)
{
    size_t count = config->keywords.count;
    const char **keywords = arena_array(arena, count + COUNT_OF(lists) + 3, sizeof *keywords);
    const char **values = arena_array(arena, count + COUNT_OF(lists) + 3, sizeof *values);
    if (keywords == NULL || values == NULL) {
        return NULL;
    }
    memcpy(keywords, config->keywords.items, count * sizeof *keywords);
    memcpy(values, config->values.items, count * sizeof *values);
    for (size_t i = 0; i < COUNT_OF(lists) && first_host > 0; i++) {
        const char *list = sql_config_get(config, lists[i]);
        keywords[count] = lists[i];
        values[count] = list == NULL ? NULL : rotate(list, first_host, arena);
        if (list != NULL && values[count++] == NULL) {
            return NULL;
        }
    }
    keywords[count] = "password";
    values[count++] = password;
    keywords[count] = "sslrootcert";
    values[count] = roots;
    return PQconnectStartParams(keywords, values, 0);
}

/* The user's connect_timeout, or 0. */
static int64_t given_timeout_us(const struct sql_config *config)
{
    const char *text = sql_config_get(config, "connect_timeout");
    int64_t seconds = 0;
    return text != NULL && text_to_i64(text, &seconds) && seconds > 0 && seconds <= INT32_MAX
               ? seconds * SECOND_US
               : 0;
}

static int64_t login_timeout_us(const struct sql_connection *connection)
{
    const struct sql_config *config = &connection->server->config;
    int64_t given_us = given_timeout_us(config);
    int64_t share_us = connection->call->timeout_us / (int64_t)host_count(config);
    int64_t usual_us = LOGIN_US << LESSER(connection->slow_logins, MOST_DOUBLINGS);
    return given_us > 0 ? given_us : LESSER(usual_us, share_us);
}

static tally_status fail_silent(struct login *login, int64_t waited_us)
{
    struct sql_connection *connection = login->connection;
    struct sql_server *server = connection->server;
    login->silent = true;
    connection->slow_logins++;
    connection->transient = atomic_load(&server->reached) || given_timeout_us(&server->config) == 0;
    call_fail(connection->call, TALLY_IO,
              "cannot connect: %s, port %s, did not answer within %" PRId64 " ms",
              PQhost(connection->pg), PQport(connection->pg), waited_us / MILLISECOND_US);
    sql_hang_up(connection);
    return TALLY_IO;
}

static tally_status shake_hands(struct login *login)
{
    struct sql_connection *connection = login->connection;
    struct call *call = connection->call;
    PGconn *pg = connection->pg;
    PQsetNoticeProcessor(pg, ignore_notice, NULL);
    PQsetErrorVerbosity(pg, PQERRORS_VERBOSE);
    int64_t allowed_us = login_timeout_us(connection);
    int64_t until_us = call_now_us(call) + allowed_us;
    bool cut_short = false;
    PostgresPollingStatusType wants =
        PQstatus(pg) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (wants == PGRES_POLLING_READING || wants == PGRES_POLLING_WRITING) {
        bool ready;
        tally_status status =
            sql_wait(connection, wants == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                     LESSER(until_us, login->deadline_us), &ready);
        if (status == TALLY_CANCELLED ||
            (status != TALLY_OK && call_now_us(call) >= login->deadline_us)) {
            return call_wrap(call, status, "cannot connect");
        }
        if (status != TALLY_OK) {
            /* When its connect fails, libpq goes on to the name's next address. */
            if (PQstatus(pg) != CONNECTION_STARTED || shutdown(PQsocket(pg), SHUT_RDWR) != 0) {
                return fail_silent(login, allowed_us);
            }
            cut_short = true;
            until_us = call_now_us(call) + allowed_us;
        }
        wants = ready ? PQconnectPoll(pg) : wants;
    }
    if (wants == PGRES_POLLING_OK && PQsetnonblocking(pg, 1) == 0) {
        login->silent = cut_short;
        connection->slow_logins = 0;
        return TALLY_OK;
    }
    return cut_short && strstr(PQerrorMessage(pg), "FATAL") == NULL ? fail_silent(login, allowed_us)
                                                                    : sql_fail_dial(connection);
}

static tally_status log_in(struct login *login, size_t first_host)
{
    struct sql_connection *connection = login->connection;
    struct sql_server *server = connection->server;
    const char *token = NULL;
    const char *roots = NULL;
    tally_status status = TALLY_OK;
    connection->state[0] = '\0';
    connection->transient = login->silent = false;
    if (server->aws != NULL && sql_config_get(&server->config, "sslrootcert") == NULL &&
        (roots = aws_ca_bundle(server->aws)) == NULL) {
        return call_fail(connection->call, TALLY_IO,
                         "found no certificate authorities to verify the cluster by; set "
                         "AWS_CA_BUNDLE, or the URL's sslrootcert, to a PEM file");
    }
    if (server->aws != NULL) {
        status = aws_dsql_token(server->aws, server->config.hostname, server->config.role,
                                &login->arena, &token, &login->generation, connection->call);
    }
    if (status == TALLY_OK) {
        connection->pg = start(&server->config, first_host, token, roots, &login->arena);
        status = connection->pg == NULL ? call_no_memory(connection->call) : shake_hands(login);
    }
    return status;
}

/* The host after a silent one comes first from then on. */
static tally_status try_hosts(struct login *login)
{
    struct sql_server *server = login->connection->server;
    size_t count = host_count(&server->config);
    size_t first = atomic_load(&server->first_host);
    tally_status status;
    size_t tried = 0;
    do {
        status = log_in(login, (first + tried++) % count);
        if (login->silent) {
            atomic_store(&server->first_host, (first + tried) % count);
        }
    } while (status != TALLY_OK && login->silent && tried < count);
    return status;
}

tally_status sql_dial(struct sql_connection *connection)
{
    assert(connection->pg == NULL);
    struct sql_server *server = connection->server;
    struct login login = {.connection = connection,
                          .deadline_us = call_deadline_us(connection->call)};
    connection->opened_us = call_now_us(connection->call);
    tally_status status = try_hosts(&login);
    if (status != TALLY_OK && server->aws != NULL && !connection->transient &&
        sql_state_in(connection, "08006 28")) {
        /* The credentials may have been replaced before their time. */
        aws_reload_credentials(server->aws, login.generation);
        status = try_hosts(&login);
    }
    arena_free(&login.arena);
    if (status == TALLY_OK) {
        atomic_store(&server->reached, true);
        status = sql_set_up_session(connection);
    }
    if (status != TALLY_OK) {
        sql_hang_up(connection);
    }
    return status;
}
