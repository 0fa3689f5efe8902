/* tally read and tally stats */
#include "cli/run/follow.h"
#include "json/writer.h"

/* To the library 0 means no bound and no limit; on the command line it means what it says. */
static tally_read_options read_options(const struct cli *cli)
{
    uint64_t before = cli_option(cli, OPTION_BEFORE)->number;
    uint64_t limit = cli_option(cli, OPTION_LIMIT)->number;
    return TALLY_READ_OPTIONS(.after = cli_option(cli, OPTION_AFTER)->number,
                              .before = cli_has(cli, OPTION_BEFORE) ? GREATER(before, 1) : 0,
                              .limit = limit, .head_only = cli_has(cli, OPTION_LIMIT) && limit == 0,
                              .backwards = cli_has(cli, OPTION_BACKWARDS),
                              .no_wait = cli_has(cli, OPTION_NO_WAIT),
                              .since = cli_option(cli, OPTION_SINCE)->text,
                              .until = cli_option(cli, OPTION_UNTIL)->text);
}

static tally_status read_once(struct cli *cli, const tally_query *query, struct printer *printer)
{
    tally_cursor *cursor = NULL;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        tally_read_options options = read_options(cli);
        status = tally_read(cli->store, query, &options, &cursor, &cli->library);
    }
    while (status == TALLY_OK) {
        const tally_event *event = NULL;
        status = tally_cursor_next(cursor, &event, &cli->library);
        if (event == NULL) {
            break;
        }
        status = printer_add(printer, event);
    }
    if (status == TALLY_OK) {
        printer_end(printer, tally_cursor_head(cursor));
    }
    tally_cursor_close(cursor);
    return status;
}

static tally_status count(struct cli *cli, const tally_query *query)
{
    uint64_t events = 0;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        tally_read_options options = read_options(cli);
        status = tally_count(cli->store, query, &options, &events, &cli->library);
    }
    if (status == TALLY_OK) {
        json_put_unsigned(&cli->output.text, events);
        status = output_end_line(&cli->output);
    }
    return status;
}

tally_status run_read(struct cli *cli)
{
    tally_query_item item;
    tally_query query;
    tally_status status = cli_selection(cli, &item, &query);
    if (status != TALLY_OK) {
        return status;
    }
    if (cli_has(cli, OPTION_COUNT_ONLY)) {
        return count(cli, &query);
    }
    struct printer printer = printer_start(cli);
    status = cli_has(cli, OPTION_FOLLOW) ? follow(cli, &query, &printer)
                                         : read_once(cli, &query, &printer);

    /* What was read before a failure is sound, so it is printed too. */
    tally_status tabled = table_flush(&printer.table, &cli->output);
    printer_free(&printer);
    return status == TALLY_OK ? tabled : status;
}

tally_status run_stats(struct cli *cli)
{
    tally_stats_options options =
        TALLY_STATS_OPTIONS(.limit = cli_option(cli, OPTION_LIMIT)->number,
                            .no_wait = cli_has(cli, OPTION_NO_WAIT));
    if (cli_has(cli, OPTION_LIMIT) && options.limit == 0) {
        return call_fail(&cli->own, TALLY_INVALID, "--limit must be at least 1");
    }
    tally_summary *summary = NULL;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status = tally_stats(cli->store, &options, &summary, &cli->library);
    }
    if (status == TALLY_OK) {
        json_put_summary(&cli->output.text, summary);
        status = output_end_line(&cli->output);
    }
    tally_summary_free(summary);
    return status;
}
