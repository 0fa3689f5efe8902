/* The command of `read --exec`, which is run once for each batch of events.
 *
 * A batch is written to a temporary file, which becomes the command's input. So the command never
 * sees half a batch, even if this process is killed. */
#ifndef TALLY_CLI_RUN_CONSUMER_H
#define TALLY_CLI_RUN_CONSUMER_H

#include "base/call.h"

/* Runs `command` in the shell, with `token` in TALLY_FENCING_TOKEN. TALLY_IO unless it exits with
 * 0. */
tally_status consumer_run(const char *command, uint64_t token, const tally_event *const *events,
                          size_t count, struct call *call);

#endif
