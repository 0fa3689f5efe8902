/* tally export, and tally import */
#include "cli/input.h"
#include "json/writer.h"

struct exporting {
    struct output *output;
    struct progress progress;
    tally_totals totals;
};

static tally_status write_piece(void *context, const void *bytes, size_t size)
{
    struct exporting *exporting = context;
    exporting->progress.bytes += size;
    if (!exporting->output->terminal) {
        progress_show(&exporting->progress, exporting->totals.events, "");
    }
    buffer_put(&exporting->output->text, bytes, size);
    return output_flush(exporting->output);
}

tally_status run_export(struct cli *cli)
{
    cli->output_must_be_whole = true;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status != TALLY_OK) {
        return status;
    }
    struct exporting exporting = {&cli->output, progress_start(0)};

    /* To the library 0 means no bound; on the command line it means what it says. */
    uint64_t before = cli_option(cli, OPTION_BEFORE)->number;
    tally_export_options options =
        TALLY_EXPORT_OPTIONS(.has_after = cli_has(cli, OPTION_AFTER),
                             .after = cli_option(cli, OPTION_AFTER)->number,
                             .before = cli_has(cli, OPTION_BEFORE) ? GREATER(before, 1) : 0);
    status = tally_export_part(cli->store, &options, write_piece, &exporting, &exporting.totals,
                               &cli->library);
    progress_end(&exporting.progress);
    return status == TALLY_OK ? output_sync(&cli->output) : status;
}

struct importing {
    struct input input;
    tally_totals totals;
};

static tally_status read_piece(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct importing *importing = context;
    progress_show(&importing->input.progress, importing->totals.events, "");
    return input_read(&importing->input, bytes, capacity, size);
}

tally_status run_import(struct cli *cli)
{
    struct importing importing = {0};
    tally_status status = input_open(&importing.input, cli);
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_OR_CREATE);
    }
    if (status == TALLY_OK) {
        status = (cli_has(cli, OPTION_EVENTS) ? tally_import_events : tally_import)(
            cli->store, read_piece, &importing, &importing.totals, &cli->library);
    }
    if (cli_wrote(cli, input_close(&importing.input, status)) != TALLY_OK) {
        return status;
    }
    json_put_totals(&cli->output.text, &importing.totals);
    return output_end_line(&cli->output);
}
