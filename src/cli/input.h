/* The FILE operand of a command, or standard input. */
#ifndef TALLY_CLI_INPUT_H
#define TALLY_CLI_INPUT_H

#include "cli/cli.h"
#include "cli/progress.h"

struct input {
    struct cli *cli;
    int fd;
    struct shown name;
    struct progress progress;
    bool started;
};

/* Close it whatever the result. */
tally_status input_open(struct input *input, struct cli *cli);

/* As tally_read_fn. After a signal it gives TALLY_CANCELLED, and never the end: Ctrl-C also kills
 * the other programs of a pipeline, and what they had written so far must not pass for the whole.
 */
tally_status input_read(struct input *input, void *bytes, size_t capacity, size_t *size);

/* Returns `status`, with the input's name before the library's message if it may be to blame. */
tally_status input_close(struct input *input, tally_status status);

#endif
