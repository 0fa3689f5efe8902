#include "sql/connection.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "sql/failure.h"

_Static_assert(SQL_STATEMENT_COUNT <= 64, "`prepared` has a bit for each statement");

#define LONGEST_ROLLBACK_US (2 * SECOND_US)

struct name {
    char text[sizeof "tally_64"];
};

static struct name name_of(enum sql_statement statement)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "tally_%u", statement % 64U);
    return name;
}

tally_status sql_wait(struct sql_connection *connection, short events, int64_t until_us,
                      bool *ready)
{
    struct call *call = connection->call;
    int64_t left_us = LESSER(until_us - call_now_us(call), CALL_POLL_US);
    struct pollfd socket = {PQsocket(connection->pg), events};
    *ready = poll(&socket, 1, left_us <= 0 ? 0 : (int)(left_us / MILLISECOND_US) + 1) > 0;
    if (*ready) {
        return TALLY_OK;
    }
    if (left_us <= 0) {
        return call_fail(call, TALLY_BUSY, "timed out after %" PRId64 " ms waiting for the server",
                         call->timeout_us / MILLISECOND_US);
    }
    return connection->committing ? TALLY_OK : call_check_cancelled(call);
}

/* TLS may hold the rest of a record that the socket no longer shows, so that is read twice. */
static bool consume(PGconn *pg)
{
    return PQconsumeInput(pg) && (!PQsslInUse(pg) || !PQisBusy(pg) || PQconsumeInput(pg));
}

/* A wait that is given up hangs up, which makes the server roll back. */
static tally_status next_result(struct sql_connection *connection, PGresult **result)
{
    int64_t until_us = call_deadline_us(connection->call);
    *result = NULL;
    while (PQisBusy(connection->pg)) {
        int unsent = PQflush(connection->pg);
        bool ready;
        tally_status status = TALLY_OK;
        if (unsent >= 0 && PQisBusy(connection->pg)) {
            status = sql_wait(connection, unsent ? POLLIN | POLLOUT : POLLIN, until_us, &ready);
        }
        if (status != TALLY_OK) {
            sql_hang_up(connection);
            return status;
        }
        if (unsent < 0 || !consume(connection->pg)) {
            return sql_fail_lost(connection);
        }
    }
    *result = PQgetResult(connection->pg);
    return TALLY_OK;
}

static tally_status judge(struct sql_connection *connection, const struct sql_step *step,
                          const PGresult *result)
{
    switch (PQresultStatus(result)) {
    case PGRES_FATAL_ERROR:
    case PGRES_BAD_RESPONSE:
        return sql_fail_step(connection, step, result);
    case PGRES_COPY_IN:
    case PGRES_COPY_OUT:
    case PGRES_COPY_BOTH:
        sql_hang_up(connection);
        return call_fail(connection->call, TALLY_INVALID,
                         "COPY has no input or output here; use INSERT or SELECT");
    default:
        return TALLY_OK;
    }
}

/* Reads all the results of one step, and leaves the last in `*kept`. */
static tally_status receive(struct sql_connection *connection, const struct sql_step *step,
                            PGresult **kept)
{
    tally_status status = TALLY_OK;
    while (connection->pg != NULL) {
        PGresult *result;
        tally_status waited = next_result(connection, &result);
        if (result == NULL) {
            return waited == TALLY_OK ? status : waited;
        }
        PQclear(*kept);
        *kept = result;
        status = status == TALLY_OK ? judge(connection, step, result) : status;
    }
    return status;
}

static tally_status prepare(struct sql_connection *connection, const struct sql_step *step)
{
    for (size_t i = 0; i < SQL_MAX_VALUES; i++) {
        if (step->values[i].kind == SQL_VALUE_NO_MEMORY) {
            return call_no_memory(connection->call);
        }
    }
    uint64_t bit = UINT64_C(1) << step->statement;
    if (step->statement == SQL_TEXT || (connection->prepared & bit) != 0) {
        return TALLY_OK;
    }
    if (!PQsendPrepare(connection->pg, name_of(step->statement).text,
                       sql_statements[step->statement], 0, NULL)) {
        return sql_fail_lost(connection);
    }
    PGresult *result = NULL;
    tally_status status = receive(connection, step, &result);
    PQclear(result);
    connection->prepared |= status == TALLY_OK ? bit : 0;
    return status;
}

static bool send_prepared(PGconn *pg, const struct sql_step *step)
{
    const char *values[SQL_MAX_VALUES];
    int sizes[SQL_MAX_VALUES];
    int formats[SQL_MAX_VALUES];
    int count = 0;
    for (; count < SQL_MAX_VALUES && step->values[count].kind != SQL_VALUE_NONE; count++) {
        const struct sql_value *value = &step->values[count];
        bool number = value->kind == SQL_VALUE_NUMBER;
        values[count] =
            number ? (const char *)&value->big_endian : (const char *)value->bytes.bytes;
        sizes[count] = (int)(number ? sizeof value->big_endian : value->bytes.size);
        formats[count] = 1;
    }
    return PQsendQueryPrepared(pg, name_of(step->statement).text, count, values, sizes, formats, 1);
}

static bool send_step(PGconn *pg, const struct sql_step *step)
{
    if (step->statement != SQL_TEXT) {
        return send_prepared(pg, step);
    }
    return step->several ? PQsendQuery(pg, step->text)
                         : PQsendQueryParams(pg, step->text, (int)step->parameter_count, NULL,
                                             step->parameters, NULL, NULL, 0);
}

static tally_status end_pipeline(struct sql_connection *connection)
{
    PGresult *sync;
    tally_status status = next_result(connection, &sync);
    PQclear(sync);
    if (status == TALLY_OK && !PQexitPipelineMode(connection->pg)) {
        return sql_fail_lost(connection);
    }
    return status;
}

/* Sends steps [from, to) together. `*done` counts on for each one that succeeds. */
static tally_status exchange(struct sql_connection *connection, struct sql_step *steps, size_t to,
                             size_t *done)
{
    size_t from = *done;
    bool pipeline = to - from > 1;
    bool sent = !pipeline || PQenterPipelineMode(connection->pg);
    for (size_t i = from; i < to && sent; i++) {
        sent = send_step(connection->pg, &steps[i]);
    }
    if (!sent || (pipeline && !PQpipelineSync(connection->pg))) {
        return sql_fail_lost(connection);
    }
    connection->call->cost.requests++;
    tally_status status = TALLY_OK;
    for (size_t i = from; i < to && connection->pg != NULL; i++) {
        tally_status received = receive(connection, &steps[i], &connection->results[i]);
        steps[i].result = connection->results[i];
        status = received == TALLY_OK ? status : received;
        *done += status == TALLY_OK;
    }
    tally_status ended = pipeline && connection->pg != NULL ? end_pipeline(connection) : TALLY_OK;
    return ended == TALLY_OK ? status : ended;
}

static void forget_results(struct sql_connection *connection)
{
    for (size_t i = 0; i < SQL_MAX_STEPS; i++) {
        PQclear(connection->results[i]);
        connection->results[i] = NULL;
    }
}

/* The last of `count` steps was COMMIT, and `done` of them succeeded. */
static tally_status judge_commit(struct sql_connection *connection, tally_status status,
                                 size_t done, size_t count)
{
    if (done == count) {
        return TALLY_OK;
    }
    /* An error on an earlier step proves nothing by itself: it may be a pooler's, which has lost
     * the server. A transaction that is still there, and has failed, does. */
    bool skipped = done < count - 1 && PQtransactionStatus(connection->pg) == PQTRANS_INERROR;
    if (skipped || sql_surely_rolled_back(connection)) {
        return status;
    }
    connection->transient = false;
    return call_wrap(connection->call, TALLY_OUTCOME_UNKNOWN,
                     "the commit may or may not have happened");
}

static tally_status run_steps(struct sql_connection *connection, struct sql_step *steps,
                              size_t count, bool commits)
{
    assert(count <= SQL_MAX_STEPS);
    assert(connection->pg != NULL);
    forget_results(connection);
    connection->state[0] = '\0';
    connection->transient = false;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = prepare(connection, &steps[i]);
    }
    size_t done = 0;
    while (done < count && status == TALLY_OK) {
        size_t to = connection->server->config.dsql_rules ? done + 1 : count;
        connection->committing = commits && to == count;
        status = exchange(connection, steps, to, &done);
    }
    if (connection->committing) {
        connection->committing = false;
        return judge_commit(connection, status, done, count);
    }
    return status;
}

tally_status sql_run(struct sql_connection *connection, struct sql_step *steps, size_t count)
{
    return run_steps(connection, steps, count, false);
}

static bool take_simulated_conflict(struct sql_server *server)
{
    uint64_t left = atomic_load(&server->conflicts_to_simulate);
    while (left > 0 &&
           !atomic_compare_exchange_weak(&server->conflicts_to_simulate, &left, left - 1)) {
    }
    return left > 0;
}

tally_status sql_commit(struct sql_connection *connection, struct sql_step *steps, size_t count)
{
    bool spoiled = take_simulated_conflict(connection->server);
    steps[count] = (struct sql_step){.text = spoiled ? "ROLLBACK" : "COMMIT", .foreign = true};
    tally_status status = run_steps(connection, steps, count + 1, !spoiled);
    if (status != TALLY_OK || !spoiled) {
        return status;
    }
    snprintf(connection->state, sizeof connection->state, "40001");
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY,
                     "simulated conflict with another transaction (SQLSTATE 40001)");
}

tally_status sql_query(struct sql_connection *connection, const char *text,
                       const char *const *parameters, size_t parameter_count, PGresult **result)
{
    struct sql_step step = {
        .text = text, .parameters = parameters, .parameter_count = parameter_count};
    tally_status status =
        text == NULL ? call_no_memory(connection->call) : sql_run(connection, &step, 1);
    if (result != NULL) {
        *result = step.result;
    }
    return status;
}

/* On PostgreSQL rivals wait for a row and then see it as it is, so that none need start again. */
struct sql_step sql_begin_step(const struct sql_connection *connection)
{
    return (struct sql_step){.text = connection->server->config.dsql_rules
                                         ? SQL_BEGIN_SNAPSHOT
                                         : "BEGIN ISOLATION LEVEL READ COMMITTED"};
}

PGresult *sql_keep_result(struct sql_connection *connection)
{
    PGresult *result = connection->results[0];
    connection->results[0] = NULL;
    return result;
}

void sql_tidy(struct sql_connection *connection)
{
    if (connection->pg != NULL && PQtransactionStatus(connection->pg) != PQTRANS_IDLE) {
        struct call *call = connection->call;
        struct call cleanup;
        call_init(&cleanup, call->host, LESSER(call->timeout_us, LONGEST_ROLLBACK_US));
        connection->call = &cleanup;
        if (sql_query(connection, "ROLLBACK", NULL, 0, NULL) != TALLY_OK) {
            sql_hang_up(connection);
        }
        cost_add(&call->cost, &cleanup.cost);
        connection->call = call;
    }
    forget_results(connection);
}
