#include "engines/postgres/client/run.h"

#include <stdio.h>

#include "engines/postgres/client/copy.h"
#include "engines/postgres/client/exchange.h"
#include "engines/postgres/client/failure.h"

#define LONGEST_ROLLBACK_US (2 * SECOND_US)
#define BRIEF_WAIT_US (100 * MILLISECOND_US)

static void forget_results(struct sql_connection *connection)
{
    for (size_t i = 0; i < SQL_MAX_STEPS; i++) {
        PQclear(connection->results[i]);
        connection->results[i] = NULL;
    }
}

/* The last of `count` steps was COMMIT, and `done` of them succeeded. */
static tally_status commit_outcome(struct sql_connection *connection, tally_status status,
                                   size_t done, size_t count)
{
    if (done == count) {
        if (status != TALLY_OK) {
            sql_hang_up(connection); /* the epilogue may not have run */
        }
        return TALLY_OK;
    }
    /* An error on an earlier step proves nothing by itself: it may be a pooler's, which has lost
     * the server. A transaction that is still there, and has failed, does; but DSQL does not
     * promise that of an error on COMMIT itself. */
    bool skipped = (done < count - 1 || !connection->server->config.aurora) &&
                   PQtransactionStatus(connection->pg) == PQTRANS_INERROR;
    if (skipped || sql_surely_rolled_back(connection)) {
        /* Steps come along with COMMIT only in the engine's own transactions. */
        connection->transient |= count > 1 && sql_state_in(connection, SQL_LOCK_TIMED_OUT);
        return status;
    }
    connection->transient = false;
    return call_wrap(connection->call, TALLY_OUTCOME_UNKNOWN,
                     "the commit may or may not have happened");
}

/* The server shows the text of a statement to those who watch it, and logs it if it fails. So the
 * payload of a whole message goes ahead of it, as a parameter. */
static tally_status send_payload(struct sql_connection *connection, const struct sql_step *steps,
                                 size_t count)
{
    struct sql_step step = {.statement = SQL_SET_PAYLOAD};
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < SQL_MAX_VALUES; j++) {
            if (steps[i].values[j].payload && !steps[i].values[j].sent) {
                assert(!step.values[0].payload);
                step.values[0] = steps[i].values[j];
            }
        }
    }
    if (!step.values[0].payload) {
        return TALLY_OK;
    }
    assert(PQtransactionStatus(connection->pg) != PQTRANS_IDLE);
    return sql_exchange(connection, SQL_PIPELINE, false, &step, 1, &(size_t){0});
}

static tally_status run_steps(struct sql_connection *connection, enum sql_form form,
                              struct sql_step *steps, size_t count, bool commits)
{
    assert(count <= SQL_MAX_STEPS);
    forget_results(connection);
    connection->state[0] = '\0';
    connection->transient = connection->pg == NULL;
    if (connection->pg == NULL) { /* since a commit that succeeded */
        return call_fail(connection->call, TALLY_IO, "the connection was lost");
    }
    connection->cancelled_us = 0;
    for (size_t i = 0; i < count; i++) {
        steps[i].result = NULL;
        form = form == SQL_WHOLE && steps[i].parameter_count > 0 ? SQL_PIPELINE : form;
    }
    bool apart = connection->server->config.dsql_rules && form != SQL_PINNED;
    tally_status status = sql_copy_finish(connection);
    if (status == TALLY_OK && form == SQL_WHOLE && !apart) {
        status = send_payload(connection, steps, count);
    }
    size_t done = 0;
    while (done < count && status == TALLY_OK) {
        size_t to = apart ? done + 1 : count;
        while (to < count && steps[to].joined) {
            to++;
        }
        if (apart) {
            form = to - done > 1 ? SQL_WHOLE : SQL_PIPELINE;
        }
        status = sql_exchange(connection, form, commits && to == count, steps, to, &done);
    }
    if (connection->committing) {
        connection->committing = false;
        return commit_outcome(connection, status, done, count);
    }
    return status;
}

tally_status sql_run(struct sql_connection *connection, struct sql_step *steps, size_t count)
{
    return run_steps(connection, SQL_PIPELINE, steps, count, false);
}

tally_status sql_run_whole(struct sql_connection *connection, struct sql_step *steps, size_t count)
{
    return run_steps(connection, SQL_WHOLE, steps, count, false);
}

tally_status sql_run_pinned(struct sql_connection *connection, struct sql_step *steps, size_t count)
{
    assert(count > 1);
    return run_steps(connection, SQL_PINNED, steps, count, false);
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
    bool conflicts = take_simulated_conflict(connection->server);
    steps[count] = (struct sql_step){.text = conflicts ? "ROLLBACK" : "COMMIT",
                                     .user_sql = true,
                                     .ends = true,
                                     .joined = count > 0 && steps[count - 1].joined};
    tally_status status = run_steps(connection, SQL_WHOLE, steps, count + 1, !conflicts);
    if (status != TALLY_OK || !conflicts) {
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
    tally_status status = sql_run(connection, &step, 1);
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
                                         : "BEGIN ISOLATION LEVEL READ COMMITTED",
                             .begins = true};
}

struct sql_step sql_brief_wait_step(const struct sql_connection *connection)
{
    int64_t wait_us = LESSER(connection->call->timeout_us / 4, BRIEF_WAIT_US);
    return (struct sql_step){
        .statement = SQL_LIMIT_WAIT,
        .values = {sql_number((uint64_t)GREATER(wait_us / MILLISECOND_US, 1))}};
}

tally_status sql_await_row(struct sql_connection *connection, struct sql_step lock)
{
    struct sql_step steps[] = {sql_begin_step(connection), lock, {.text = "ROLLBACK"}};
    return sql_run_whole(connection, steps, COUNT_OF(steps));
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
        if (sql_run(connection, &(struct sql_step){.text = "ROLLBACK", .ends = true}, 1) !=
            TALLY_OK) {
            sql_hang_up(connection);
        }
        cost_add(&call->cost, &cleanup.cost);
        connection->call = call;
    }
    connection->unproven = connection->uses_uploads = false;
    connection->epilogue = NULL;
    connection->group = NULL;
    forget_results(connection);
}
