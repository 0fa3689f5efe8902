/* Standard output, buffered. It remembers a failure, which the command's end reports. */
#ifndef TALLY_CLI_OUTPUT_H
#define TALLY_CLI_OUTPUT_H

#include <tally/tally.h>

#include "base/buffer.h"

struct output {
    struct buffer text; /* add to this, then call one of the functions */
    bool terminal;      /* then what a terminal would obey is escaped */
    int error;          /* an errno; EPIPE once the reader has gone */
    struct buffer escaped;
};

/* These give TALLY_IO with `error` set, or TALLY_CANCELLED if a signal ended a wait for the reader.
 * They set no message. */
tally_status output_flush(struct output *output);
tally_status output_flush_if_full(struct output *output);
tally_status output_end_line(struct output *output); /* and flushes if full */
tally_status output_sync(struct output *output);     /* flushes, and makes a file durable */

/* Whether it is a pipe or a socket, whose reader may die with what was written still unread. */
bool output_is_a_pipe(void);

/* Finds out without writing whether a pipe has lost its reader, and then sets `error`. */
bool output_is_abandoned(struct output *output);

void output_free(struct output *output);

#endif
