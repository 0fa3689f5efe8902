/* --help, from the tables of commands.h. */
#ifndef TALLY_CLI_HELP_H
#define TALLY_CLI_HELP_H

#include "base/buffer.h"
#include "cli/commands.h"

void help_put(struct buffer *out, const struct command *command);

/* "tally append [FILE] [OPTION]..." */
void help_put_synopsis(struct buffer *out, const struct command *command);

/* "--tag TAG...", with the dots if it can be repeated. */
struct option_label {
    char text[48];
};

struct option_label help_option_label(const struct option_use *use);

#endif
