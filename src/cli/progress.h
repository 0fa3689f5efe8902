/* A line on standard error that tells how far a long job has come. It shows only on a terminal. */
#ifndef TALLY_CLI_PROGRESS_H
#define TALLY_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    uint64_t total_bytes; /* 0 if unknown */
    uint64_t bytes;
    int64_t due_us;
    bool shown;
};

struct progress progress_start(uint64_t total_bytes);

/* Redraws the line a few times a second. `note` follows the figures. */
void progress_show(struct progress *progress, uint64_t events, const char *note);

/* Wipes the line. */
void progress_end(struct progress *progress);

#endif
