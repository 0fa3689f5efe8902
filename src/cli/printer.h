/* Prints the events of a read in the format that --format or the kind of output asks for. */
#ifndef TALLY_CLI_PRINTER_H
#define TALLY_CLI_PRINTER_H

#include "cli/cli.h"
#include "cli/table.h"

enum format { FORMAT_TABLE, FORMAT_JSONL, FORMAT_JSON };

struct printer {
    struct output *output;
    enum format format;
    uint64_t count;
    struct table table;
};

struct printer printer_start(struct cli *cli);

/* These fail as output_flush does; printer_add also gives TALLY_CANCELLED after a signal. */
tally_status printer_add(struct printer *printer, const tally_event *event);
tally_status printer_flush(struct printer *printer);

/* Ends a whole read. A read that failed is left unended, so that it does not parse as JSON. */
void printer_end(struct printer *printer, uint64_t head);

void printer_free(struct printer *printer);

#endif
