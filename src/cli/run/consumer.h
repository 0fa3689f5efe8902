/* The command of `read --exec`, which is run once for each batch of events.
 *
 * A batch gathers in a temporary file, which becomes the command's input. So the command never sees
 * half a batch, even if this process is killed. */
#ifndef TALLY_CLI_RUN_CONSUMER_H
#define TALLY_CLI_RUN_CONSUMER_H

#include <stdio.h>

#include "base/buffer.h"
#include "base/call.h"

/* Starts zeroed but for `command`. */
struct consumer {
    const char *command; /* for the shell */
    struct buffer lines; /* the end of the batch, which is not in the file yet */
    FILE *batch;
};

tally_status consumer_add(struct consumer *consumer, const tally_event *event, struct call *call);

/* Runs the command on the events added since the last run, if any. TALLY_IO unless it exits with 0.
 */
tally_status consumer_run(struct consumer *consumer, struct call *call);

void consumer_free(struct consumer *consumer);

#endif
