/* Turns consecutive reads of neighbouring pages into one. SQLite asks the kernel for every page by
 * itself, which is most of what a replay would cost. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_READAHEAD_H
#define TALLY_ENGINES_EMBEDDED_VFS_READAHEAD_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. Its owner frees `window`. */
struct readahead {
    bool enabled;
    int64_t next_offset; /* where the last read ended */
    int64_t window_start;
    int64_t window_end;
    char *window;
};

/* As the file's xRead. */
int readahead_read(struct readahead *ahead, sqlite3_file *file, void *bytes, int size,
                   int64_t offset);

#endif
