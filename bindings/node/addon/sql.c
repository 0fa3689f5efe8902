/* Users' SQL transactions, and migrations. lib/sql.js and lib/migrate.js are the other half. */
#include "operations.h"

#ifdef TALLY_WITH_SQL

#include <tally/sql.h>

/* ---- Transactions ----
 *
 * The library drives the attempts. Each question is an enum report, and its answer an enum step.
 *
 *     REPORT_RESULT   what the last step gave
 *     REPORT_FAILURE  its status, message and SQLSTATE
 *     rows            list of (name, type), list of (optional text for each column), rows changed
 */

enum report { REPORT_BEGUN = 0, REPORT_RESULT = 1, REPORT_FAILURE = 2 };

enum step {
    STEP_COMMIT = 0,
    STEP_ROLLBACK = 1,
    STEP_EXECUTE = 2, /* statement, list of optional text -> rows */
    STEP_ADD = 3,     /* name, increment -> value */
    STEP_CURRENT = 4, /* name -> value */
    STEP_DELETE = 5,  /* name */
    STEP_LIST = 6,    /* prefix -> rows */
};

static void put_rows(struct buffer *out, const tally_sql_txn *txn, const tally_sql_result *result)
{
    buffer_put_varint(out, result->column_count);
    for (size_t i = 0; i < result->column_count; i++) {
        buffer_put_string(out, result->columns[i]);
        buffer_put_varint(out, tally_sql_column_type(txn, i));
    }
    buffer_put_varint(out, result->row_count);
    for (size_t i = 0; i < result->row_count * result->column_count; i++) {
        buffer_put_varint(out, result->values[i] != NULL);
        if (result->values[i] != NULL) {
            buffer_put_string(out, result->values[i]);
        }
    }
    buffer_put_varint(out, result->rows_changed);
}

static tally_status execute(tally_sql_txn *txn, const char *statement, struct request *request,
                            tally_sql_result *result)
{
    size_t count;
    const char **values = wire_list(request, sizeof *values, &count);
    for (size_t i = 0; i < count; i++) {
        values[i] = wire_optional_string(request);
    }
    return request->decoder.failed ? TALLY_NO_MEMORY
                                   : tally_sql_execute(txn, statement, values, count, result);
}

static tally_status run_step(tally_sql_txn *txn, uint64_t step, struct request *request,
                             struct buffer *out)
{
    const char *text = wire_string(request);
    if (step == STEP_EXECUTE || step == STEP_LIST) {
        tally_sql_result result = {0};
        tally_status status = step == STEP_LIST ? tally_sql_counter_list(txn, text, &result)
                                                : execute(txn, text, request, &result);
        put_rows(out, txn, &result);
        return status;
    }
    if (step == STEP_DELETE) {
        return tally_sql_counter_delete(txn, text);
    }
    int64_t value = 0;
    tally_status status;
    if (step == STEP_ADD) {
        int64_t delta;
        tally_counter_options options = wire_increment(request, &delta);
        status = tally_sql_counter_add(txn, text, delta, &options, &value);
    } else {
        assert(step == STEP_CURRENT);
        status = tally_sql_counter_current(txn, text, &value);
    }
    buffer_put_u64(out, (uint64_t)value);
    return status;
}

static tally_status serve_steps(void *context, tally_sql_txn *txn)
{
    struct job *job = context;
    struct buffer *out = &job->output;
    buffer_clear(out);
    buffer_put_varint(out, REPORT_BEGUN);
    for (;;) {
        tally_status status = job_ask(job);
        if (status != TALLY_OK) {
            return status;
        }
        struct request request = {.decoder = job->request.decoder};
        uint64_t step = wire_number(&request);
        if (step == STEP_COMMIT || step == STEP_ROLLBACK) {
            return step == STEP_COMMIT ? TALLY_OK : TALLY_DECLINED;
        }
        buffer_put_varint(out, REPORT_RESULT);
        status = run_step(txn, step, &request, out);
        arena_free(&request.arena);
        if (status == TALLY_NO_MEMORY || status == TALLY_CANCELLED) {
            return status;
        }
        if (status != TALLY_OK) {
            buffer_clear(out);
            buffer_put_varint(out, REPORT_FAILURE);
            buffer_put_string(out, tally_status_name(status));
            buffer_put_string(out, tally_sql_message(txn));
            buffer_put_string(out, tally_sql_state(txn));
        }
    }
}

/* retry, max_attempts -> SQLSTATE */
static tally_status transact(struct job *job)
{
    char state[sizeof "40001"] = "";
    tally_sql_options options = TALLY_SQL_OPTIONS(.state = &state);
    options.retry = wire_flag(&job->request);
    options.max_attempts = wire_number(&job->request);
    tally_status status =
        tally_sql_transact(job->target->object, serve_steps, job, &options, &job->call);
    buffer_clear(&job->output);
    buffer_put_string(&job->output, state);
    return status;
}

static tally_status simulate_conflict(struct job *job)
{
    return tally_sql_simulate_conflict(job->target->object, &job->call);
}

/* ---- Migrations ---- */

enum line { LINE_END = 0, LINE_APPLIED = 1, LINE_REFUSED = 2 };

static void put_applied(void *out, const char *file_name)
{
    buffer_put_varint(out, LINE_APPLIED);
    buffer_put_string(out, file_name);
}

static void put_refused(void *out, const char *cause)
{
    buffer_put_varint(out, LINE_REFUSED);
    buffer_put_string(out, cause);
}

/* URL; optional directory, app_role, iam_arn and baseline; dry_run
 * -> (enum line, text) up to LINE_END, skipped, statements */
static tally_status migrate(struct job *job)
{
    struct request *request = &job->request;
    const char *url = wire_string(request);
    tally_sql_migrate_options options =
        TALLY_SQL_MIGRATE_OPTIONS(.applied = put_applied, .refused = put_refused,
                                  .context = &job->output);
    options.directory = wire_optional_string(request);
    options.app_role = wire_optional_string(request);
    options.iam_arn = wire_optional_string(request);
    options.baseline = wire_optional_string(request);
    options.dry_run = wire_flag(request);
    tally_sql_migrate_report report = {0};
    tally_status status = tally_sql_migrate(url, &options, &report, &job->call);
    buffer_put_varint(&job->output, LINE_END);
    buffer_put_varint(&job->output, report.skipped);
    buffer_put_varint(&job->output, report.statements);
    return status;
}

#endif

const struct operation sql_operations[] = {
#ifdef TALLY_WITH_SQL
    {"sqlTransact", transact},
    {"sqlSimulateConflict", simulate_conflict},
    {"sqlMigrate", migrate},
#endif
    {NULL, NULL},
};
