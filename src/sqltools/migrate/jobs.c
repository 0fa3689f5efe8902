#include "sqltools/migrate/jobs.h"

#include "engines/postgres/client/run.h"
#include "sqltools/dsql_rules/tokens.h"

#define PAUSE_US (100 * MILLISECOND_US)

/* sys.wait_for_job answers false both for a job that failed and when it tires of waiting. */
tally_status sql_job_await(struct sql_connection *connection, const char *job)
{
    struct call *call = connection->call;
    for (int64_t deadline_us = call_deadline_us(call); call_now_us(call) < deadline_us;) {
        PGresult *result;
        tally_status status = sql_query(connection, "CALL sys.wait_for_job($1)", &job, 1, &result);
        if (status != TALLY_OK || (PQntuples(result) == 1 && PQgetvalue(result, 0, 0)[0] == 't')) {
            return status;
        }
        status = sql_query(connection, "SELECT status, details FROM sys.jobs WHERE job_id = $1",
                           &job, 1, &result);
        if (status != TALLY_OK) {
            return status;
        }
        bool found = PQntuples(result) > 0;
        struct slice state = slice_of_text(found ? PQgetvalue(result, 0, 0) : "");
        if (sql_word_in(state, "completed")) {
            return TALLY_OK;
        }
        if (!sql_word_in(state, "submitted processing")) {
            return call_fail(call, TALLY_INVALID, "DSQL's job %s failed: %s", job,
                             found ? PQgetvalue(result, 0, 1) : "it is not in sys.jobs");
        }
        if ((status = call_sleep(call, PAUSE_US)) != TALLY_OK) {
            return status;
        }
    }
    return call_fail(call, TALLY_BUSY, "DSQL's job %s is still running; migrate again later", job);
}

tally_status sql_job_await_index(struct sql_connection *connection, const char *oid)
{
    tally_status status = sql_query(connection,
                                    "SELECT job_id FROM sys.jobs WHERE object_id::text = $1"
                                    " AND status IN ('submitted', 'processing')",
                                    &oid, 1, NULL);
    PGresult *jobs = sql_keep_result(connection);
    if (status == TALLY_OK && PQntuples(jobs) > 0) {
        status = sql_job_await(connection, PQgetvalue(jobs, 0, 0));
    }
    PQclear(jobs);
    return status;
}
