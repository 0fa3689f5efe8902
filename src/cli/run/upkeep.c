/* tally init, check, recover, snapshot and migrate */
#include <inttypes.h>
#include <stdio.h>
#include <tally/sql.h>

#include "cli/cli.h"

tally_status run_init(struct cli *cli)
{
    tally_status status = cli_wrote(cli, cli_open(cli, OPEN_AND_INITIALIZE));
    if (status == TALLY_OK && cli->output.terminal) {
        cli_say("the store is ready");
    }
    return status;
}

static void say_problem(void *context, const char *description)
{
    cli_say("%s", description);
}

tally_status run_check(struct cli *cli)
{
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status != TALLY_OK) {
        return status;
    }
    tally_check_options options =
        TALLY_CHECK_OPTIONS(.problem = say_problem,
                            .rebuild_index = cli_has(cli, OPTION_REBUILD_INDEX));
    tally_check_report report = {0};
    status = tally_check(cli->store, &options, &report, &cli->library);
    if (status == TALLY_OK || report.problems > 0) {
        buffer_printf(&cli->output.text,
                      "{\"events\":%" PRIu64 ",\"head\":%" PRIu64 ",\"problems\":%" PRIu64 "}\n",
                      report.events, report.head, report.problems);
    }
    if (status == TALLY_DAMAGED && report.problems > 0) {
        /* The library's message would repeat the first problem. */
        return call_fail(&cli->own, status, "the store is damaged");
    }
    return status;
}

tally_status run_recover(struct cli *cli)
{
    tally_recovery recovery = {0};
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status = cli_wrote(cli, tally_recover(cli->store, &recovery, &cli->library));
    }
    if (status == TALLY_OK) {
        buffer_printf(&cli->output.text,
                      "{\"appends_settled\":%" PRIu64 ",\"transactions_cleaned\":%" PRIu64
                      ",\"items_removed\":%" PRIu64 ",\"locks_released\":%" PRIu64 "}\n",
                      recovery.appends_settled, recovery.transactions_cleaned,
                      recovery.items_removed, recovery.locks_released);
    }
    return status;
}

tally_status run_snapshot_clear(struct cli *cli)
{
    uint64_t removed = 0;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status = cli_wrote(cli, tally_snapshot_clear(cli->store, &removed, &cli->library));
    }
    if (status == TALLY_OK) {
        buffer_printf(&cli->output.text, "%" PRIu64 "\n", removed);
    }
    return status;
}

#ifdef TALLY_WITH_SQL

struct migration_log {
    bool dry_run;
    size_t causes;
    char first_cause[TALLY_MESSAGE_BYTES];
};

static void say_applied(void *context, const char *file_name)
{
    const struct migration_log *log = context;
    cli_say("%s %s", log->dry_run ? "would apply" : "applied", file_name);
}

/* A lone cause is the failure's own message, so the first is held back until a second comes. */
static void say_refused(void *context, const char *cause)
{
    struct migration_log *log = context;
    if (++log->causes == 1) {
        snprintf(log->first_cause, sizeof log->first_cause, "%s", cause);
        return;
    }
    if (log->causes == 2) {
        cli_say("%s", log->first_cause);
    }
    cli_say("%s", cause);
}

tally_status run_migrate(struct cli *cli)
{
    struct migration_log log = {.dry_run = cli_has(cli, OPTION_DRY_RUN)};
    tally_sql_migrate_options options =
        TALLY_SQL_MIGRATE_OPTIONS(.directory = cli->arguments.operands[0],
                                  .app_role = cli_option(cli, OPTION_APP_ROLE)->text,
                                  .iam_arn = cli_option(cli, OPTION_IAM_ARN)->text,
                                  .applied = say_applied, .context = &log, .dry_run = log.dry_run,
                                  .baseline = cli_option(cli, OPTION_BASELINE)->text,
                                  .refused = say_refused);
    if (options.directory != NULL && strstr(options.directory, "://") != NULL) {
        return call_fail(&cli->own, TALLY_INVALID, "DIR is a folder; give a URL with --store");
    }
    tally_sql_migrate_report report = {0};
    tally_status status = tally_sql_migrate(cli_store_url(cli), &options, &report, &cli->library);
    if (status == TALLY_INVALID && log.causes > 1) {
        return call_fail(&cli->own, status, "the migrations are refused for these %zu causes",
                         log.causes);
    }
    if (!log.dry_run) {
        cli->written = report.applied + report.statements > 0 ? WRITTEN_PART : WRITTEN_NOTHING;
        cli_wrote(cli, status);
    }
    if (status == TALLY_OK) {
        buffer_printf(&cli->output.text, "{\"%s\":%" PRIu64 ",\"skipped\":%" PRIu64 "}\n",
                      log.dry_run ? "pending" : "applied", report.applied, report.skipped);
    }
    return status;
}

#else

tally_status run_migrate(struct cli *cli)
{
    return call_fail(&cli->own, TALLY_UNSUPPORTED,
                     "migrate needs the SQL engine, which was left out of this build");
}

#endif
