/* Scratch memory that is freed all at once. What it hands out never moves. */
#ifndef TALLY_BASE_ARENA_H
#define TALLY_BASE_ARENA_H

#include "base/macros.h"

/* Starts zeroed. */
struct arena {
    struct arena_block *newest;
    size_t size; /* of all that was handed out */
};

/* All of these return NULL when memory runs out. */
void *arena_array(struct arena *arena, size_t count, size_t item_size); /* zeroed */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_text(struct arena *arena, const void *bytes, size_t size); /* adds a NUL */
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Takes everything back, keeping one block for the next use. */
void arena_clear(struct arena *arena);
void arena_free(struct arena *arena);

#endif
