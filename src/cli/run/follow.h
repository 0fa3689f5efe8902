/* tally read --follow */
#ifndef TALLY_CLI_RUN_FOLLOW_H
#define TALLY_CLI_RUN_FOLLOW_H

#include "cli/printer.h"

/* Prints matching events until a signal, --limit or the loss of the reader ends it. */
tally_status follow(struct cli *cli, const tally_query *query, struct printer *printer);

#endif
