/* One run of the command: what its parts share. */
#ifndef TALLY_CLI_CLI_H
#define TALLY_CLI_CLI_H

#include "cli/arguments.h"
#include "cli/output.h"
#include "json/drafts.h"

/* How much of a command's work is in the store. The exit status must not deny it. */
enum written { WRITTEN_NOTHING, WRITTEN_PART, WRITTEN_ALL };

struct cli {
    struct arguments arguments;
    struct output output;
    tally_store *store;
    struct query_draft query;

    /* A failure's message is in `own` if that has one, and else in `library`. */
    struct call own;
    tally_call library;

    enum written written;
    bool output_must_be_whole; /* so a closed pipe is no success */
};

static inline bool cli_has(const struct cli *cli, enum option_id id)
{
    return arguments_have(&cli->arguments, id);
}

static inline const struct option_values *cli_option(const struct cli *cli, enum option_id id)
{
    return &cli->arguments.options[id];
}

/* --store, else TALLY_STORE, else the default. */
const char *cli_store_url(const struct cli *cli);

enum opening { OPEN_OR_CREATE, OPEN_EXISTING, OPEN_AND_INITIALIZE };

/* Sets `cli->store`, which is closed when the command ends. */
tally_status cli_open(struct cli *cli, enum opening opening);

/* Sets `cli->query.query` from an option that was given. */
tally_status cli_parse_query(struct cli *cli, enum option_id id);

/* Gives the query of --query, or else of --type and --tag, which then points to `item`. */
tally_status cli_selection(struct cli *cli, tally_query_item *item, tally_query *query);

/* Notes the status of the command's write, and returns it. */
tally_status cli_wrote(struct cli *cli, tally_status status);

/* Prints "tally: " and a line, made printable, on standard error. */
void cli_say(const char *format, ...) PRINTF_LIKE(1);

#endif
