/* tally append */
#include "cli/input.h"
#include "internal/json_append.h"
#include "json/writer.h"

#define READ_BYTES (64 * KIB)

static tally_status append_from_options(struct cli *cli, const tally_append_options *options,
                                        tally_receipt *receipt)
{
    if (cli->arguments.operand_count > 0) {
        return call_fail(&cli->own, TALLY_INVALID, "give FILE or --type, not both");
    }
    const char *data = cli_option(cli, OPTION_DATA)->text;
    const char *metadata = cli_option(cli, OPTION_METADATA)->text;
    tally_event event = {
        .type = cli_option(cli, OPTION_TYPE)->text,
        .tags = cli_option(cli, OPTION_TAG)->all,
        .tag_count = cli_option(cli, OPTION_TAG)->count,
        .data = data,
        .data_size = data == NULL ? 0 : strlen(data),
        .metadata = metadata,
        .metadata_size = metadata == NULL ? 0 : strlen(metadata),
    };
    tally_status status = cli_open(cli, OPEN_OR_CREATE);
    if (status != TALLY_OK) {
        return status;
    }
    return tally_append(cli->store, &(tally_command){&event, 1}, 1, options, receipt,
                        &cli->library);
}

static tally_status stream_in(struct input *input, struct json_append *append,
                              tally_receipt *receipt)
{
    uint8_t piece[READ_BYTES];
    for (;;) {
        size_t size = 0;
        tally_status status = input_read(input, piece, sizeof piece, &size);
        if (status == TALLY_OK && size == 0) {
            progress_show(&input->progress, json_append_events(append), "; committing");
            return json_append_commit(append, receipt);
        }
        if (status == TALLY_OK) {
            status = json_append_feed(append, (struct slice){piece, size});
        }
        if (status != TALLY_OK) {
            return status;
        }
        progress_show(&input->progress, json_append_events(append), "");
    }
}

static tally_status append_from_input(struct cli *cli, const tally_append_options *options,
                                      tally_receipt *receipt)
{
    struct input input;
    struct json_append *append = NULL;
    tally_status status = input_open(&input, cli);
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_OR_CREATE);
    }
    if (status == TALLY_OK) {
        status = json_append_begin(cli->store, options, &append, &cli->library);
    }
    if (status == TALLY_OK) {
        status = stream_in(&input, append, receipt);
    }
    json_append_close(append);
    return input_close(&input, status);
}

tally_status run_append(struct cli *cli)
{
    bool guarded = cli_has(cli, OPTION_FAIL_IF);
    tally_status status = guarded ? cli_parse_query(cli, OPTION_FAIL_IF) : TALLY_OK;
    if (status != TALLY_OK) {
        return status;
    }
    tally_condition condition = {cli->query.query, cli_option(cli, OPTION_AFTER)->number};
    tally_append_options options =
        TALLY_APPEND_OPTIONS(.key = cli_option(cli, OPTION_KEY)->text,
                             .condition = guarded ? &condition : NULL,
                             .ignore_own_events = cli_has(cli, OPTION_IGNORE_OWN_EVENTS));
    tally_receipt receipt = {0};
    status = cli_has(cli, OPTION_TYPE) ? append_from_options(cli, &options, &receipt)
                                       : append_from_input(cli, &options, &receipt);
    if (cli_wrote(cli, status) != TALLY_OK) {
        return status;
    }
    json_put_receipt(&cli->output.text, &receipt);
    return output_end_line(&cli->output);
}
