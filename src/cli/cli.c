#include "cli/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define DEFAULT_STORE "tally.db"

const char *cli_store_url(const struct cli *cli)
{
    if (cli_has(cli, OPTION_STORE)) {
        return cli_option(cli, OPTION_STORE)->text;
    }
    const char *url = getenv("TALLY_STORE");
    return url != NULL && url[0] != '\0' ? url : DEFAULT_STORE;
}

tally_status cli_open(struct cli *cli, enum opening opening)
{
    tally_open_options options =
        TALLY_OPEN_OPTIONS(.timeout_ms = cli->library.timeout_ms,
                           .initialize = opening == OPEN_AND_INITIALIZE,
                           .must_exist = opening == OPEN_EXISTING,
                           .accept_loss = cli_has(cli, OPTION_ACCEPT_LOSS));
    return tally_open(cli_store_url(cli), &options, &cli->store, &cli->library);
}

tally_status cli_parse_query(struct cli *cli, enum option_id id)
{
    struct slice text = slice_of_text(cli_option(cli, id)->text);
    tally_status status = json_parse(text, &json_query, &cli->query, &cli->own);
    return call_wrap(&cli->own, status, "%s", option_specs[id].name);
}

tally_status cli_selection(struct cli *cli, tally_query_item *item, tally_query *query)
{
    const struct option_values *types = cli_option(cli, OPTION_TYPE);
    const struct option_values *tags = cli_option(cli, OPTION_TAG);
    *item = (tally_query_item){.types = types->all,
                               .type_count = types->count,
                               .tags = tags->all,
                               .tag_count = tags->count};
    *query = (tally_query){item, 1};
    if (!cli_has(cli, OPTION_QUERY)) {
        return TALLY_OK;
    }
    tally_status status = cli_parse_query(cli, OPTION_QUERY);
    *query = cli->query.query;
    return status;
}

tally_status cli_wrote(struct cli *cli, tally_status status)
{
    if (status == TALLY_OK) {
        cli->written = WRITTEN_ALL;
    }
    return status;
}

void cli_say(const char *format, ...)
{
    char line[2 * TALLY_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    fprintf(stderr, "tally: %s\n", line);
}
