/* Neighbouring writes to a file, held back so that they reach it as one. SQLite writes each page by
 * itself, and each frame in two parts. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_GATHER_H
#define TALLY_ENGINES_EMBEDDED_VFS_GATHER_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The system's VFS cannot write 128 KiB at once. */
#define GATHER_BYTES ((size_t)127 << 10)

/* Starts zeroed. Its owner frees `bytes`, and drops what is held by setting `size` to 0. */
struct gather {
    uint8_t *bytes;
    size_t size;
    int64_t offset;
};

/* Whether a write can be added without a flush. */
bool gather_has_room(const struct gather *gather, size_t size, int64_t offset);

/* Adds a write that there is room for, and gives its copy. NULL when memory runs out. */
uint8_t *gather_add(struct gather *gather, const void *bytes, size_t size, int64_t offset);

/* Writes to the lower VFS's file, and gives SQLite's code. After a failure it still holds all. */
int gather_flush(struct gather *gather, sqlite3_file *file);

#endif
