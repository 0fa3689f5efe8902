#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Blocks double between these sizes. The first is small enough for malloc's fastest path. */
#define FIRST_BLOCK_BYTES ((size_t)960)
#define LARGEST_BLOCK_BYTES (256 * KIB)

struct arena_block {
    struct arena_block *older;
    size_t capacity;
    size_t used;
    alignas(max_align_t) uint8_t bytes[];
};

static void *allocate(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4) {
        return NULL;
    }
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = arena->newest;
    if (block == NULL || size > block->capacity - block->used) {
        size_t capacity =
            block == NULL ? FIRST_BLOCK_BYTES : LESSER(block->capacity * 2, LARGEST_BLOCK_BYTES);
        capacity = GREATER(capacity, size);
        block = malloc(sizeof *block + capacity);
        if (block == NULL) {
            return NULL;
        }
        *block = (struct arena_block){.older = arena->newest, .capacity = capacity};
        arena->newest = block;
    }
    block->used += size;
    arena->size += size;
    return block->bytes + block->used - size;
}

void *arena_array(struct arena *arena, size_t count, size_t item_size)
{
    size_t size;
    void *array = __builtin_mul_overflow(count, item_size, &size) ? NULL : allocate(arena, size);
    return array == NULL ? NULL : memset(array, 0, size);
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = allocate(arena, size);
    return copy == NULL || size == 0 ? copy : memcpy(copy, bytes, size);
}

char *arena_text(struct arena *arena, const void *bytes, size_t size)
{
    char *text = allocate(arena, size + 1);
    if (text == NULL) {
        return NULL;
    }
    text[size] = '\0';
    return size == 0 ? text : memcpy(text, bytes, size);
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = size < 0 ? NULL : allocate(arena, (size_t)size + 1);
    if (text != NULL) {
        va_start(arguments, format);
        vsnprintf(text, (size_t)size + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

static void free_blocks(struct arena_block *block)
{
    while (block != NULL) {
        struct arena_block *older = block->older;
        free(block);
        block = older;
    }
}

void arena_clear(struct arena *arena)
{
    if (arena->newest != NULL) {
        free_blocks(arena->newest->older);
        arena->newest->older = NULL;
        arena->newest->used = 0;
    }
    arena->size = 0;
}

void arena_free(struct arena *arena)
{
    free_blocks(arena->newest);
    *arena = (struct arena){0};
}
