/* tally counter, and tally checkpoint */
#include <inttypes.h>

#include "cli/cli.h"
#include "json/writer.h"

static tally_status print_number(struct cli *cli, tally_status status, int64_t value)
{
    if (status == TALLY_OK) {
        buffer_printf(&cli->output.text, "%" PRId64 "\n", value);
    }
    return status;
}

tally_status run_counter_next(struct cli *cli)
{
    int64_t delta = cli_has(cli, OPTION_BY) ? cli_option(cli, OPTION_BY)->integer : 1;
    tally_counter_options options =
        TALLY_COUNTER_OPTIONS(.key = cli_option(cli, OPTION_KEY)->text,
                              .has_min = cli_has(cli, OPTION_MIN),
                              .min = cli_option(cli, OPTION_MIN)->integer,
                              .has_max = cli_has(cli, OPTION_MAX),
                              .max = cli_option(cli, OPTION_MAX)->integer);
    int64_t value = 0;
    tally_status status = cli_open(cli, OPEN_OR_CREATE);
    if (status == TALLY_OK) {
        status = tally_counter_add(cli->store, cli->arguments.operands[0], delta, &options, &value,
                                   &cli->library);
    }
    return print_number(cli, cli_wrote(cli, status), value);
}

tally_status run_counter_current(struct cli *cli)
{
    int64_t value = 0;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status =
            tally_counter_current(cli->store, cli->arguments.operands[0], &value, &cli->library);
    }
    return print_number(cli, status, value);
}

tally_status run_counter_reset(struct cli *cli)
{
    const char *text = cli->arguments.operands[1];
    int64_t value = 0;
    tally_status status =
        text == NULL ? TALLY_OK : argument_to_signed("VALUE", text, &value, &cli->own);
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_OR_CREATE);
    }
    if (status == TALLY_OK) {
        status = tally_counter_reset(cli->store, cli->arguments.operands[0], value, &cli->library);
    }
    return print_number(cli, cli_wrote(cli, status), value);
}

tally_status run_counter_delete(struct cli *cli)
{
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status = tally_counter_delete(cli->store, cli->arguments.operands[0], &cli->library);
    }
    return cli_wrote(cli, status);
}

static tally_status print_counter(void *context, const char *name, int64_t value)
{
    struct output *output = context;
    json_put_counter(&output->text, name, value);
    return output_end_line(output);
}

tally_status run_counter_list(struct cli *cli)
{
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status != TALLY_OK) {
        return status;
    }
    const char *prefix = cli_has(cli, OPTION_PREFIX) ? cli_option(cli, OPTION_PREFIX)->text : "";
    return tally_counter_list_prefix(cli->store, prefix, print_counter, &cli->output,
                                     &cli->library);
}

tally_status run_checkpoint_reset(struct cli *cli)
{
    const char *text = cli->arguments.operands[1];
    uint64_t position = 0;
    tally_status status =
        text == NULL ? TALLY_OK : argument_to_unsigned("POSITION", text, &position, &cli->own);
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_OR_CREATE);
    }
    if (status == TALLY_OK) {
        status =
            tally_checkpoint_reset(cli->store, cli->arguments.operands[0], position, &cli->library);
    }
    return print_number(cli, cli_wrote(cli, status), (int64_t)position);
}

tally_status run_checkpoint_delete(struct cli *cli)
{
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status = tally_checkpoint_delete(cli->store, cli->arguments.operands[0], &cli->library);
    }
    return cli_wrote(cli, status);
}

tally_status run_checkpoint_skip(struct cli *cli)
{
    uint64_t position = 0;
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status =
            tally_checkpoint_skip(cli->store, cli->arguments.operands[0], &position, &cli->library);
    }
    return print_number(cli, cli_wrote(cli, status), (int64_t)position);
}

tally_status run_checkpoint_wait(struct cli *cli)
{
    const char *name = cli->arguments.operands[0];
    uint64_t position = 0;
    tally_status status =
        argument_to_unsigned("POSITION", cli->arguments.operands[1], &position, &cli->own);
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_OR_CREATE);
    }
    if (status == TALLY_OK) {
        status = tally_checkpoint_wait(cli->store, name, position, &cli->library);
    }
    if (status == TALLY_OK) {
        status = tally_checkpoint_get(cli->store, name, &position, &cli->library);
    }
    return print_number(cli, status, (int64_t)position);
}

struct checkpoint_listing {
    struct output *output;
    uint64_t last_position;
};

static tally_status print_checkpoint(void *context, const tally_checkpoint *checkpoint)
{
    const struct checkpoint_listing *listing = context;
    json_put_listed_checkpoint(&listing->output->text, checkpoint, listing->last_position);
    return output_end_line(listing->output);
}

tally_status run_checkpoint_list(struct cli *cli)
{
    struct checkpoint_listing listing = {.output = &cli->output};
    tally_status status = cli_open(cli, OPEN_EXISTING);
    if (status == TALLY_OK) {
        status = tally_last_position(cli->store, &listing.last_position, &cli->library);
    }
    if (status != TALLY_OK) {
        return status;
    }
    return tally_checkpoint_survey(cli->store, NULL, print_checkpoint, &listing, &cli->library);
}
