/* tally read */
#include "cli/run/follow.h"

/* To the library 0 means no bound and no limit; on the command line it means what it says. */
static tally_read_options read_options(const struct cli *cli)
{
    uint64_t before = cli_option(cli, OPTION_BEFORE)->number;
    uint64_t limit = cli_option(cli, OPTION_LIMIT)->number;
    return TALLY_READ_OPTIONS(.after = cli_option(cli, OPTION_AFTER)->number,
                              .before = cli_has(cli, OPTION_BEFORE) ? GREATER(before, 1) : 0,
                              .limit = limit, .head_only = cli_has(cli, OPTION_LIMIT) && limit == 0,
                              .backwards = cli_has(cli, OPTION_BACKWARDS),
                              .no_wait = cli_has(cli, OPTION_NO_WAIT));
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

tally_status run_read(struct cli *cli)
{
    tally_query_item item;
    tally_query query;
    tally_status status = cli_selection(cli, &item, &query);
    if (status != TALLY_OK) {
        return status;
    }
    struct printer printer = printer_start(cli);
    status = cli_has(cli, OPTION_FOLLOW) ? follow(cli, &query, &printer)
                                         : read_once(cli, &query, &printer);

    /* What was read before a failure is sound, so it is printed too. */
    tally_status tabled = table_flush(&printer.table, &cli->output);
    printer_free(&printer);
    return status == TALLY_OK ? tabled : status;
}
