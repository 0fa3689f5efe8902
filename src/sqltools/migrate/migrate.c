/* tally_sql_migrate: checks everything, and then takes the steps in order. */
#include <tally/sql.h>

#include "core/store.h"
#include "engines/postgres/schema.h"
#include "sqltools/migrate/apply.h"
#include "sqltools/migrate/plan.h"
#include "sqltools/migrate/role.h"

struct deployment {
    tally_sql_migrate_options options;
    tally_sql_migrate_report report;
    struct sql_pool pool;
    struct sql_folder folder;
    struct sql_history history;
};

static tally_status check_files(struct deployment *deployment, struct call *call)
{
    const tally_sql_migrate_options *options = &deployment->options;
    if (options->directory == NULL) {
        /* Only an administrator may read the history, so another role is told at once. */
        return options->baseline == NULL
                   ? sql_history_read(&deployment->history, &deployment->pool, call)
                   : call_fail(call, TALLY_INVALID, "a baseline needs a folder of migrations");
    }
    struct sql_refusals refusals = {.listener = options->refused, .context = options->context};
    struct sql_plan plan = {.folder = &deployment->folder,
                            .history = &deployment->history,
                            .config = &deployment->pool.server.config,
                            .baseline = options->baseline,
                            .refusals = &refusals};
    deployment->folder.listing.root = options->directory;
    tally_status status = sql_folder_read(&deployment->folder, &refusals, call);
    if (status != TALLY_OK ||
        (status = sql_history_read(&deployment->history, &deployment->pool, call)) != TALLY_OK ||
        (status = sql_plan_make(&plan, call)) != TALLY_OK) {
        return status;
    }
    return sql_refusals_status(&refusals, call);
}

static void count_file(struct deployment *deployment, const struct sql_migration *migration,
                       bool applied)
{
    deployment->report.applied += applied;
    deployment->report.skipped += !applied;
    if (applied && deployment->options.applied != NULL) {
        deployment->options.applied(deployment->options.context, migration->name);
    }
}

static tally_status attempt_record(struct sql_connection *connection, void *migration)
{
    tally_status status = sql_history_record(connection, "", migration, &(bool){false});
    connection->transient |= status == TALLY_OUTCOME_UNKNOWN; /* a repeat changes nothing */
    return status;
}

/* The files that do not run are recorded first, so that a failure leaves the baseline whole. */
static tally_status apply_files(struct deployment *deployment, struct call *call)
{
    struct sql_migration *migrations = deployment->folder.migrations.items;
    size_t count = deployment->folder.migrations.count;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        if (migrations[i].action == SQL_ACTION_ADOPT ||
            migrations[i].action == SQL_ACTION_BASELINE) {
            status = sql_pool_run(&deployment->pool, attempt_record, &migrations[i], call);
        }
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        if (migrations[i].action == SQL_ACTION_APPLY) {
            status = sql_migration_apply(&deployment->pool, &migrations[i], call);
            deployment->report.statements += migrations[i].statements;
        }
        if (status == TALLY_OK) {
            count_file(deployment, &migrations[i], migrations[i].recorded);
        }
    }
    return status;
}

static tally_status report_plan(struct deployment *deployment, struct call *call)
{
    tally_status status = sql_require_store(&deployment->pool, call);
    if (status != TALLY_OK && status != TALLY_NOT_READY) {
        return status;
    }
    for (size_t i = 0; i < deployment->folder.migrations.count; i++) {
        const struct sql_migration *migration = &deployment->folder.migrations.items[i];
        count_file(deployment, migration, migration->action == SQL_ACTION_APPLY);
    }
    return TALLY_OK;
}

static tally_status deploy(struct deployment *deployment, struct call *call)
{
    struct sql_pool *pool = &deployment->pool;
    struct sql_role role = {.name = deployment->options.app_role,
                            .iam_arn = deployment->options.iam_arn};
    tally_status status = sql_role_check(&role, call);
    if (status != TALLY_OK || (status = check_files(deployment, call)) != TALLY_OK) {
        return status;
    }
    if (deployment->options.dry_run) {
        return report_plan(deployment, call);
    }
    if ((status = sql_create_store(pool, call)) != TALLY_OK ||
        (status = sql_history_create_tables(pool, call)) != TALLY_OK ||
        (status = apply_files(deployment, call)) != TALLY_OK) {
        return status;
    }
    return sql_role_provide(pool, &role, call);
}

static void free_deployment(struct deployment *deployment)
{
    sql_folder_free(&deployment->folder);
    sql_history_free(&deployment->history);
    sql_pool_close(&deployment->pool);
}

tally_status tally_sql_migrate(const char *url, const tally_sql_migrate_options *options,
                               tally_sql_migrate_report *report, tally_call *caller)
{
    struct call call;
    struct deployment deployment = {0};
    call_init(&call, &host_system, TALLY_DEFAULT_TIMEOUT_MS * MILLISECOND_US);
    tally_status status = store_adopt_caller(&call, caller);
    if (status == TALLY_OK) {
        status = store_take_sized("tally_sql_migrate_options", options, &deployment.options,
                                  sizeof deployment.options, &call);
    }
    if (status == TALLY_OK) {
        status = sql_pool_open(&deployment.pool, url == NULL ? "" : url, &call);
        deployment.pool.server.for_scripts = true;
        status = status == TALLY_OK ? deploy(&deployment, &call) : status;
        free_deployment(&deployment);
    }
    if (report != NULL) {
        *report = deployment.report;
    }
    return store_leave(&call, status, caller);
}
